/* The converter's inner loop, which has to keep up with the program. */
#include "record/software/converter.h"

#define EACH_BYTE(value) (0x0101010101010101ULL * (value))

enum {
    TAG_KIND_MASK = 0xff & ~RT_RAW_NOT_TAKEN_MASK,
    /* This many may be pending before a branch record adds its own. */
    ROOMY_OUTCOMES = RT_MOST_PENDING_OUTCOMES - RT_RAW_NOT_TAKEN_MASK - 1,
};

/* What the loop keeps in registers. */
struct state {
    uint8_t *out, *last_tip;
    uint64_t outcomes, count; /* as in the encoder, and their number */
    uint64_t last_ip;
    struct rt_shadow_frame *last_call, *last_place;
    uint64_t compressible, calls_without_packet;
    bool has_bmi2; /* a constant */
};

/* The first two generations of AMD's Zen have PEXT and PDEP, but take hundreds of cycles over them. */
bool rt_has_fast_bit_instructions(void)
{
    return __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("bmi") &&
           !__builtin_cpu_is("amdfam17h") && !__builtin_cpu_is("amdfam15h");
}

/* The outcomes in up to eight raw bytes, of which the lowest is the oldest. A zero byte has none. */
RT_INLINE uint64_t merge_outcomes(const struct state *state, uint64_t bytes, uint64_t *count)
{
    uint64_t bits = 0;

    if (state->has_bmi2) {
        bytes = __builtin_bswap64(bytes);
        uint64_t below_stop = bytes >> 1 & EACH_BYTE(0x3f);
        below_stop |= below_stop >> 1 & EACH_BYTE(0x1f);
        below_stop |= below_stop >> 2 & EACH_BYTE(0x0f);
        below_stop |= below_stop >> 4 & EACH_BYTE(0x03);
        __asm__("pext %2, %1, %0" : "=r"(bits) : "r"(bytes), "r"(below_stop));
        *count = __builtin_popcountll(below_stop);
        return bits;
    }
    for (*count = 0; bytes; bytes >>= 8) {
        unsigned size = 31 - __builtin_clz((uint8_t)bytes | 1);
        bits = bits << size | (bytes & ((1U << size) - 1));
        *count += size;
    }
    return bits;
}

RT_INLINE void put_outcomes(struct state *state, uint64_t outcomes, uint64_t count)
{
    uint64_t spread;

    if (state->has_bmi2)
        __asm__("pdep %2, %1, %0" : "=r"(spread) : "r"(outcomes), "r"(EACH_BYTE(0x7e)));
    else
        spread = rt_spread_outcomes(outcomes);
    state->out = rt_put_outcomes(state->out, spread, count);
}

RT_INLINE void put_full_packets(struct state *state)
{
    uint64_t full = 6 * rt_divide_by_six(state->count), rest = state->count - full;

    put_outcomes(state, state->outcomes >> rest, full);
    state->outcomes = 1ULL << rest | (state->outcomes & ((1ULL << rest) - 1));
    state->count = rest;
}

RT_INLINE void add_outcomes(struct state *state, uint64_t bits, uint64_t count)
{
    state->outcomes = state->outcomes << count | bits;
    state->count += count;
}

RT_INLINE void take_run(struct state *state, uint64_t bytes)
{
    uint64_t count, bits = merge_outcomes(state, bytes, &count);

    state->calls_without_packet &= (uint64_t) !!count - 1;
    if (RT_LIKELY(state->count + count <= ROOMY_OUTCOMES)) {
        add_outcomes(state, bits, count);
        return;
    }
    put_full_packets(state);
    add_outcomes(state, bits, count);
    if (RT_UNLIKELY(state->count > ROOMY_OUTCOMES))
        put_full_packets(state);
}

RT_INLINE void put_tip(struct state *state, uint64_t target)
{
    put_outcomes(state, state->outcomes, state->count);
    state->outcomes = RT_NO_OUTCOMES;
    state->count = state->calls_without_packet = 0;
    state->last_tip = state->out;
    state->out = rt_put_address(state->out, RT_OP_TIP, target, state->last_ip);
    state->last_ip = target;
}

RT_INLINE void load_callers(struct state *state, const struct rt_shadow_stack *callers)
{
    state->last_call = callers->calls.items + callers->calls.count - 1;
    state->last_place = callers->calls.items + callers->calls.capacity - 1;
    state->compressible = callers->compressible;
}

RT_INLINE void store_callers(const struct state *state, struct rt_shadow_stack *callers)
{
    callers->calls.count = state->last_call - callers->calls.items + 1;
    callers->compressible = state->compressible;
}

RT_INLINE void take_call(struct state *state, struct rt_shadow_stack *callers, const uint8_t *raw)
{
    enum { ADDRESS_SIZE = sizeof(((struct rt_raw_call *)0)->return_address) };

    if (RT_UNLIKELY(state->last_call == state->last_place)) {
        store_callers(state, callers);
        rt_shadow_stack_make_room(callers);
        load_callers(state, callers);
    }
    *++state->last_call = (struct rt_shadow_frame){
        rt_load(raw + offsetof(struct rt_raw_call, return_address), 8) & ((1ULL << 8 * ADDRESS_SIZE) - 1),
        ((const struct rt_raw_call *)raw)->stack,
    };
    state->compressible += state->compressible < RT_COMPRESSIBLE_RETURNS;
}

RT_INLINE void take_return(struct state *state, struct rt_shadow_stack *callers, uint64_t target)
{
    if (RT_LIKELY(state->last_call->return_address == target && state->compressible)) {
        state->last_call--;
        state->compressible--;
        state->calls_without_packet = 0;
        add_outcomes(state, 1, 1);
        return;
    }
    /* Decoders differ on whether this return pops their stack, so no later one may rely on what is left. */
    put_tip(state, target);
    state->compressible = 0;
    if (state->last_call->return_address == target && state->last_call > callers->calls.items) {
        state->last_call--;
        return;
    }
    store_callers(state, callers);
    rt_shadow_stack_return_elsewhere(callers, target);
    load_callers(state, callers);
}

RT_INLINE const uint8_t *take_records(struct state *state, struct rt_shadow_stack *callers,
                                      const uint8_t *raw, const uint8_t *end)
{
    while (raw < end) {
        uint64_t bytes = rt_load(raw, 8), tags = bytes & EACH_BYTE(0x80);
        if (!tags) {
            take_run(state, bytes);
            raw += sizeof bytes;
            continue;
        }
        uint64_t run_bits = __builtin_ctzll(tags) - 7, tag = bytes >> run_bits, kind = tag & TAG_KIND_MASK;
        uint64_t not_taken = tag & RT_RAW_NOT_TAKEN_MASK;

        take_run(state, bytes & ((1ULL << run_bits) - 1));
        raw += run_bits / 8;
        if (kind == RT_RAW_CALL) {
            add_outcomes(state, 0, not_taken);
            take_call(state, callers, raw);
            state->calls_without_packet = (state->calls_without_packet & ((uint64_t) !!not_taken - 1)) + 1;
            raw += sizeof(struct rt_raw_call);
        } else if (kind == RT_RAW_RETURN) {
            add_outcomes(state, 0, not_taken);
            take_return(state, callers, ((const struct rt_raw_branch *)raw)->target);
            raw += sizeof(struct rt_raw_branch);
        } else if (kind == RT_RAW_INDIRECT_JUMP) {
            add_outcomes(state, 0, not_taken);
            put_tip(state, ((const struct rt_raw_branch *)raw)->target);
            raw += sizeof(struct rt_raw_branch);
        } else if (kind == RT_RAW_INDIRECT_CALL) {
            add_outcomes(state, 0, not_taken);
            take_call(state, callers, raw);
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
    struct state state = {
        .out = encoder->out,
        .outcomes = encoder->outcomes,
        .count = 63 - __builtin_clzll(encoder->outcomes),
        .last_ip = encoder->last_ip,
        .calls_without_packet = converter->calls_without_packet,
        .has_bmi2 = has_bmi2,
    };

    load_callers(&state, &converter->callers);
    raw = take_records(&state, &converter->callers, raw, end);
    store_callers(&state, &converter->callers);
    encoder->out = state.out;
    encoder->outcomes = state.outcomes;
    encoder->last_ip = state.last_ip;
    converter->calls_without_packet = state.calls_without_packet;

    bool ends_in_tip = state.last_tip && state.out == state.last_tip + 1 + rt_ip_bytes(*state.last_tip >> 5);
    converter->last_tip = ends_in_tip ? state.last_tip : NULL;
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
