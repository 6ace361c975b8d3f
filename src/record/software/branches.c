/*
 * The converter's inner loop, which has to keep up with the program.
 *
 * It branches on each raw byte. Those branches are as predictable as the program's own, so the processor runs
 * far ahead, where code without branches would wait for the size of each record. Only runs of
 * conditional branches are merged, up to eight bytes at a time.
 */
#include "record/software/converter.h"

#define EACH_BYTE(value) (0x0101010101010101ULL * (value))

#define FOR_4(make, n) make(n), make((n) + 1), make((n) + 2), make((n) + 3)
#define FOR_16(make, n) FOR_4(make, n), FOR_4(make, (n) + 4), FOR_4(make, (n) + 8), FOR_4(make, (n) + 12)
#define FOR_64(make, n)                                                                                      \
    FOR_16(make, n), FOR_16(make, (n) + 16), FOR_16(make, (n) + 32), FOR_16(make, (n) + 48)

enum {
    /* This many may be pending before a branch record adds its own. */
    ROOMY_OUTCOMES = RT_MOST_PENDING_OUTCOMES - RT_RAW_NOT_TAKEN_MASK - 1,
    /* With so many more, they still fit in eight packets and a rest. */
    MOST_MERGED_OUTCOMES = 8 * 6 + 5 - ROOMY_OUTCOMES,
    /* When a decoder's return stack is full, so many of its oldest calls are given up at once. */
    FORGOTTEN_CALLS = 8,
};

/* Pending outcomes as TNT.8 packets, by their number: see rt_put_outcomes(). */
#define PACKET_COUNT(count) ((RT_MIN(count, 48) + 5) / 6)
#define STOP_BITS(count)                                                                                     \
    (EACH_BYTE(0x80) >> (32 - RT_MIN(count, 48) / 6 * 4) >> (32 - RT_MIN(count, 48) / 6 * 4))
#define ALIGNMENT(count) (-8 * PACKET_COUNT(count) & 63)
/* A TIP, by the highest bit in which its address differs from the last. */
#define COMPRESSION(bit)                                                                                     \
    ((bit) < 16 ? 1 : (bit) < 32 ? 2 : (bit) < 47 ? RETREAD_IP_SIGNED48 : RETREAD_IP_FULL)
#define TIP_OPCODE(bit) (RT_OP_TIP | COMPRESSION(bit) << 5)
#define TIP_SIZE(bit) (1 + RT_MIN(2 * COMPRESSION(bit), 8))
/* The outcomes in a raw byte. */
#define OUTCOME_COUNT(byte) ((byte) < 2 ? 0 : __builtin_popcount(((byte)&0x7e) - 1))
#define LAST_OUTCOME(byte) ((byte) < 2 ? 0 : (byte)&1)

/* One struct, so that one register finds them all. */
static const struct {
    uint64_t stop_bits[64], packet_count[64], tip_size[64];
    uint8_t alignment[64], tip_opcode[64], outcome_count[128], last_outcome[128];
    uint64_t tags, outcome_bits, low_bits;
} tables = {
    { FOR_64(STOP_BITS, 0) },
    { FOR_64(PACKET_COUNT, 0) },
    { FOR_64(TIP_SIZE, 0) },
    { FOR_64(ALIGNMENT, 0) },
    { FOR_64(TIP_OPCODE, 0) },
    { FOR_64(OUTCOME_COUNT, 0), FOR_64(OUTCOME_COUNT, 64) },
    { FOR_64(LAST_OUTCOME, 0), FOR_64(LAST_OUTCOME, 64) },
    EACH_BYTE(0x80),
    EACH_BYTE(0x7e),
    EACH_BYTE(0x01),
};

/* What the loop keeps in registers. */
struct state {
    uint8_t *out;
    uint64_t outcomes, last_ip; /* as in the encoder */
    struct rt_call_window calls;
    struct rt_converter *converter;
    __typeof__(tables) *tables;
    bool has_bmi2; /* a constant */
};

/* The first two generations of AMD's Zen have PEXT and PDEP, but take hundreds of cycles over them. */
bool rt_has_fast_bit_instructions(void)
{
    return __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("bmi") &&
           __builtin_cpu_supports("avx2") && !__builtin_cpu_is("amdfam17h") && !__builtin_cpu_is("amdfam15h");
}

/* BSR, which is what a compiler would use, is slow on AMD's processors. */
RT_INLINE uint64_t highest_bit(const struct state *state, uint64_t value)
{
    uint64_t zeros;

    if (!state->has_bmi2)
        return 63 - __builtin_clzll(value);
    __asm__("lzcnt %1, %0" : "=r"(zeros) : "r"(value) : "cc");
    return zeros ^ 63;
}

RT_INLINE void put_outcomes(struct state *state, uint64_t outcomes, uint64_t count)
{
    uint64_t packets;

    if (state->has_bmi2)
        __asm__("pdep %2, %1, %0" : "=r"(packets) : "r"(outcomes), "m"(state->tables->outcome_bits));
    else
        packets = rt_spread_outcomes(outcomes);
    packets =
        __builtin_bswap64((packets | state->tables->stop_bits[count]) << state->tables->alignment[count]);
    memcpy(state->out, &packets, sizeof packets);
    state->out += state->tables->packet_count[count];
}

RT_INLINE void put_full_packets(struct state *state)
{
    uint64_t count = highest_bit(state, state->outcomes), full = 6 * rt_divide_by_six(count),
             rest = count - full;

    put_outcomes(state, state->outcomes >> rest, full);
    state->outcomes = 1ULL << rest | (state->outcomes & ((1ULL << rest) - 1));
}

RT_INLINE void make_room(struct state *state)
{
    if (RT_UNLIKELY(state->outcomes >> (ROOMY_OUTCOMES + 1)))
        put_full_packets(state);
}

RT_INLINE void take_byte(struct state *state, uint64_t byte)
{
    state->outcomes =
        state->outcomes << state->tables->outcome_count[byte] | state->tables->last_outcome[byte];
    make_room(state);
}

/* Outcomes without a stop bit, and with anything above them. */
struct pending {
    uint64_t bits, count;
};

/* Adds up to 24 outcomes to fewer than 36, and writes six packets if there are enough. */
RT_INLINE void add_to_run(struct state *state, struct pending *pending, uint64_t bits, uint64_t count)
{
    enum { BATCH = 36 };

    pending->bits = pending->bits << count | bits;
    pending->count += count;
    if (pending->count >= BATCH) {
        pending->count -= BATCH;
        put_outcomes(state, pending->bits >> pending->count, BATCH);
    }
}

/* The outcomes in eight raw bytes, and their number. */
RT_INLINE uint64_t merge_outcomes(const struct state *state, uint64_t bytes, uint64_t *count)
{
    bytes = __builtin_bswap64(bytes);
    uint64_t stops = bytes & state->tables->outcome_bits, bits;
    uint64_t below_stops = stops - ((stops + state->tables->outcome_bits) >> 7 & state->tables->low_bits);

    __asm__("pext %2, %1, %0" : "=r"(bits) : "r"(bytes & state->tables->low_bits), "r"(below_stops));
    *count = __builtin_popcountll(below_stops);
    return bits;
}

/* Whether the eight bytes at `raw` come twice more. */
RT_INLINE bool repeats(const uint8_t *raw, uint64_t bytes)
{
    return !((rt_load(raw + 8, 8) ^ bytes) | (rt_load(raw + 16, 8) ^ bytes));
}

/* Takes eight raw bytes at a time for as long as all are conditional branches. Needs BMI2. */
RT_INLINE const uint8_t *take_run(struct state *state, const uint8_t *raw, const uint8_t *end)
{
    enum { HALF = 24 };
    struct pending pending = { state->outcomes, highest_bit(state, state->outcomes) };
    uint64_t bytes = rt_load(raw, 8);

    add_to_run(state, &pending, 0, 0);
    do {
        uint64_t count, bits = merge_outcomes(state, bytes, &count);

        if (RT_UNLIKELY(count > HALF)) {
            add_to_run(state, &pending, bits >> HALF, count - HALF);
            add_to_run(state, &pending, bits & ((1 << HALF) - 1), HALF);
            raw += sizeof bytes;
        } else if (3 * count <= HALF && repeats(raw, bytes)) {
            /* A loop with one branch, which is where the program is fastest. */
            bits = (bits << count | bits) << count | bits;
            do {
                add_to_run(state, &pending, bits, 3 * count);
                raw += 3 * sizeof bytes;
            } while (raw < end && rt_load(raw, 8) == bytes && repeats(raw, bytes));
        } else {
            add_to_run(state, &pending, bits, count);
            raw += sizeof bytes;
        }
    } while (raw < end && !((bytes = rt_load(raw, 8)) & state->tables->tags));
    state->outcomes = 1ULL << pending.count | (pending.bits & ((1ULL << pending.count) - 1));
    return raw;
}

/* Takes at least one byte. Several are merged, which spares the mispredicted end of a loop over them. */
RT_INLINE const uint8_t *take_conditionals(struct state *state, const uint8_t *raw, const uint8_t *end)
{
    uint64_t bytes = rt_load(raw, 8), tags = bytes & state->tables->tags;

    if (state->has_bmi2 && !(bytes & RT_RAW_CALL << 8)) {
        if (RT_UNLIKELY(!tags))
            return take_run(state, raw, end);
        uint64_t count, bits = merge_outcomes(state, bytes & (tags ^ (tags - 1)) >> 8, &count);
        if (RT_LIKELY(count <= MOST_MERGED_OUTCOMES)) {
            state->outcomes = state->outcomes << count | bits;
            make_room(state);
            return raw + __builtin_ctzll(tags) / 8;
        }
    }
    take_byte(state, bytes & INT8_MAX);
    return raw + 1;
}

RT_INLINE void put_tip(struct state *state, uint64_t target)
{
    uint64_t bit = highest_bit(state, (target ^ state->last_ip) | 1);

    put_outcomes(state, state->outcomes, highest_bit(state, state->outcomes));
    state->outcomes = RT_NO_OUTCOMES;
    state->converter->last_tip = state->out;
    *state->out = state->tables->tip_opcode[bit];
    memcpy(state->out + 1, &target, sizeof target);
    state->out += state->tables->tip_size[bit];
    state->last_ip = target;
}

RT_INLINE void load_callers(struct state *state)
{
    state->calls = rt_shadow_stack_window(&state->converter->callers);
}

RT_INLINE void store_callers(const struct state *state)
{
    rt_shadow_stack_close_window(&state->converter->callers, &state->calls);
}

static __attribute__((noinline)) void make_room_for_call(struct rt_shadow_stack *callers)
{
    rt_shadow_stack_make_room(callers);
    callers->compressible = RT_MIN(callers->compressible, RT_COMPRESSIBLE_RETURNS - FORGOTTEN_CALLS);
}

RT_INLINE void take_call(struct state *state, const uint8_t *raw)
{
    if (RT_UNLIKELY(state->calls.last >= state->calls.ceiling)) {
        store_callers(state);
        make_room_for_call(&state->converter->callers);
        load_callers(state);
    }
    state->calls.last++;
    state->calls.last->return_address = rt_raw_return_address(raw);
    state->calls.last->stack = ((const struct rt_raw_call *)raw)->stack;
}

static __attribute__((noinline)) void return_uncompressed(struct rt_shadow_stack *callers, uint64_t target)
{
    rt_shadow_frames *calls = &callers->calls;

    /* Decoders differ on whether this return pops their stack, so no later one may rely on what is left. */
    callers->compressible = 0;
    if (calls->items[calls->count - 1].return_address == target && calls->count > 1)
        calls->count--;
    else
        rt_shadow_stack_return_elsewhere(callers, target);
}

RT_INLINE void take_return(struct state *state, uint64_t target)
{
    if (RT_LIKELY(state->calls.last->return_address == target) &&
        RT_LIKELY(state->calls.last > state->calls.floor)) {
        state->calls.last--;
        state->outcomes = 2 * state->outcomes + 1;
        make_room(state);
        return;
    }
    put_tip(state, target);
    store_callers(state);
    return_uncompressed(&state->converter->callers, target);
    load_callers(state);
}

RT_INLINE const uint8_t *take_records(struct state *state, const uint8_t *raw, const uint8_t *end)
{
    while (raw < end) {
        uint64_t tag = *raw;
        if (tag < RT_RAW_CALL) {
            raw = take_conditionals(state, raw, end);
            continue;
        }
        __builtin_prefetch(raw + RT_RAW_READ_AHEAD);
        uint64_t outcomes = state->outcomes << (tag & RT_RAW_NOT_TAKEN_MASK);
        if (tag < RT_RAW_INDIRECT_JUMP) {
            state->outcomes = outcomes;
            if (tag < RT_RAW_RETURN) {
                take_call(state, raw);
                make_room(state);
                raw += sizeof(struct rt_raw_call);
            } else {
                take_return(state, ((const struct rt_raw_branch *)raw)->target);
                raw += sizeof(struct rt_raw_branch);
            }
        } else if (tag < RT_RAW_INDIRECT_CALL) {
            state->outcomes = outcomes;
            put_tip(state, ((const struct rt_raw_branch *)raw)->target);
            raw += sizeof(struct rt_raw_branch);
        } else if (RT_LIKELY(tag <= (RT_RAW_INDIRECT_CALL | RT_RAW_NOT_TAKEN_MASK))) {
            state->outcomes = outcomes;
            take_call(state, raw);
            put_tip(state, ((const struct rt_raw_indirect_call *)raw)->target);
            raw += sizeof(struct rt_raw_indirect_call);
        } else {
            break;
        }
    }
    return raw;
}

RT_INLINE const uint8_t *convert(struct rt_converter *converter, const uint8_t *raw, const uint8_t *end,
                                 bool has_bmi2)
{
    struct rt_pt_encoder *encoder = &converter->encoder;
    struct state state = { encoder->out,           encoder->outcomes, encoder->last_ip,
                           .converter = converter, .tables = &tables, .has_bmi2 = has_bmi2 };

    __asm__("" : "+r"(state.tables)); /* or the compiler would spend a register on each constant */
    converter->last_tip = NULL;
    load_callers(&state);
    make_room(&state);
    raw = take_records(&state, raw, end);
    make_room(&state);
    store_callers(&state);
    encoder->out = state.out;
    encoder->outcomes = state.outcomes;
    encoder->last_ip = state.last_ip;
    return raw;
}

__attribute__((target("bmi,bmi2,popcnt"))) static const uint8_t *
convert_with_bmi2(struct rt_converter *converter, const uint8_t *raw, const uint8_t *end)
{
    return convert(converter, raw, end, true);
}

const uint8_t *rt_convert_branches(struct rt_converter *converter, const uint8_t *raw, const uint8_t *end)
{
    return converter->options.is_portable ? convert(converter, raw, end, false)
                                          : convert_with_bmi2(converter, raw, end);
}
