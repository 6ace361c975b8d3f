/*
 * Unpacks 64 bytes at a time, by the method of unpack_avx2.c. Byte permutes reach across the whole vector
 * here, and the addresses of sixteen TIPs are expanded and turned into code ids at once.
 */
#include "flow/fast/unpack.h"

#include <immintrin.h>

#define VECTOR                                                                                               \
    __attribute__((target("avx512f,avx512bw,avx512vl,avx512dq,avx512vbmi,avx512vbmi2,avx512vpopcntdq,gfni,"  \
                          "bmi,bmi2,popcnt")))

enum { VECTOR_SIZE = 64, BATCH = 32, DOUBLINGS = 6, TIPS_AT_ONCE = 16, MOST_TIPS = 22, TICKS_AT_ONCE = 4 };

typedef uint8_t bytes64 __attribute__((vector_size(64)));
typedef uint32_t words16 __attribute__((vector_size(64)));

/* clang-format off */
#define EIGHT(n) (n), (n) + 1, (n) + 2, (n) + 3, (n) + 4, (n) + 5, (n) + 6, (n) + 7
#define FOUR_TIMES(...) __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__
#define SIXTEEN_TIMES(n) FOUR_TIMES(FOUR_TIMES(n))
#define TIP_AND_MTC(tip, mtc) 0, 0, 0, 0, 0, 0, tip, 0, 0, 0, 0, 0, mtc, 0, 0, 0

static const bytes64 INDEXES = { EIGHT(0), EIGHT(8), EIGHT(16), EIGHT(24), EIGHT(32), EIGHT(40), EIGHT(48), EIGHT(56) };
static const words16 WORD_INDEXES = { EIGHT(0), EIGHT(8) };
/* By half of an odd opcode: the size of a TIP with an address or of an MTC, else 0. */
static const bytes64 ODD_SIZES[2] = {
    { TIP_AND_MTC(0, 0), TIP_AND_MTC(3, 0), TIP_AND_MTC(5, 2), TIP_AND_MTC(7, 0) },
    { TIP_AND_MTC(7, 0), TIP_AND_MTC(0, 0), TIP_AND_MTC(9, 0), TIP_AND_MTC(0, 0) },
};
/* By a quarter of a TNT.8 packet: how many bits it holds. */
static const bytes64 TNT_COUNTS = { 0, 1, 2, 2, FOUR_TIMES(3), FOUR_TIMES(4, 4), SIXTEEN_TIMES(5), SIXTEEN_TIMES(6),
                                    SIXTEEN_TIMES(6) };
/* clang-format on */

/* What a vector holds, by packet. The packets are followed by padding. */
struct vector {
    bytes64 opcodes, starts;
};

/* What the packets of some vectors hold, with room for stray stores. */
struct batch {
    struct vector vectors[BATCH];
    uint8_t entries[BATCH + 1]; /* where each vector's first packet starts */
    uint8_t tnt_packets[(BATCH + 1) * VECTOR_SIZE];
    /* By TIP: its opcode in the low byte, and then its payload. */
    uint32_t tip_bytes[2][BATCH * MOST_TIPS + 2 * TIPS_AT_ONCE];
    size_t tnt_packet_count;
};

bool rt_unpack_avx512_pays(void)
{
    return __builtin_cpu_supports("avx512vbmi2") && __builtin_cpu_supports("avx512vbmi") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vpopcntdq") &&
           __builtin_cpu_supports("gfni") && __builtin_cpu_supports("bmi2");
}

#define BYTES(value) _mm512_set1_epi8((char)(value))
#define WORDS(value) _mm512_set1_epi32((int)(value))

VECTOR RT_INLINE __mmask64 has_bits(__m512i bytes, uint8_t bits)
{
    return _mm512_test_epi8_mask(bytes, BYTES(bits));
}

VECTOR RT_INLINE __mmask64 matches(__m512i bytes, uint8_t mask, uint8_t value)
{
    return _mm512_cmpeq_epi8_mask(bytes & BYTES(mask), BYTES(value));
}

/* The size of the packet that would start at each byte; 0 for one that the portable code must look at. */
VECTOR RT_INLINE __m512i packet_sizes(const uint8_t *at, bool with_cyc)
{
    __m512i bytes = _mm512_loadu_si512(at);
    __m512i odd =
        _mm512_permutex2var_epi8((__m512i)ODD_SIZES[0], _mm512_srli_epi16(bytes, 1), (__m512i)ODD_SIZES[1]);
    __m512i even = _mm512_min_epu8(bytes ^ BYTES(RT_OP_EXTENDED), BYTES(1));
    __m512i sizes = _mm512_mask_mov_epi8(even, has_bits(bytes, 1), odd);
    if (!with_cyc)
        return sizes;

    __m512i second = _mm512_loadu_si512(at + 1), third = _mm512_loadu_si512(at + 2);
    __mmask64 one = matches(bytes, 3, 3), two = matches(bytes, 7, 7), three = two & has_bits(second, 1);
    __mmask64 unusual = (three & has_bits(third, 1)) |
                        (two & matches(second, 0xff, RT_OP_EXTENDED) & matches(third, 0xff, RT_EXT_OVF));
    sizes = _mm512_mask_mov_epi8(_mm512_mask_mov_epi8(sizes, one, BYTES(1)), two, BYTES(2));
    return _mm512_maskz_mov_epi8(~unusual, _mm512_mask_mov_epi8(sizes, three, BYTES(3)));
}

/* Finds the packets of up to `most` vectors, and returns how many hold nothing unusual. */
VECTOR RT_INLINE size_t find_packets(struct batch *batch, const uint8_t *at, size_t most, bool with_cyc)
{
    /* Packet n takes the hop of 2^k packets if bit k of n is set. */
    static const uint64_t takes_hop[DOUBLINGS] = {
        0xaaaaaaaaaaaaaaaa, 0xcccccccccccccccc, 0xf0f0f0f0f0f0f0f0,
        0xff00ff00ff00ff00, 0xffff0000ffff0000, 0xffffffff00000000
    };
    /* As the second table of a permute, it leaves an index that is past the vector as it is. */
    const __m512i beyond = (__m512i)(INDEXES + VECTOR_SIZE);
    __m512i entry = BYTES(batch->entries[0]);

    for (size_t n = 0; n < most; n++, at += VECTOR_SIZE) {
        __m512i sizes = packet_sizes(at, with_cyc), starts = entry;
        __m512i jumps = _mm512_add_epi8(sizes, (__m512i)INDEXES);
#pragma GCC unroll 6
        for (size_t k = 0; k < DOUBLINGS; k++) {
            starts = _mm512_mask2_permutex2var_epi8(jumps, starts, takes_hop[k], beyond);
            jumps = _mm512_permutex2var_epi8(jumps, jumps, beyond);
        }
        entry = _mm512_permutexvar_epi8(entry, _mm512_sub_epi8(jumps, BYTES(VECTOR_SIZE)));
        /* A packet of size 0 is never left, so the next entry comes out negative. */
        batch->entries[n + 1] = _mm_cvtsi128_si32(_mm512_castsi512_si128(entry));
        if (RT_UNLIKELY((int8_t)batch->entries[n + 1] < 0))
            return n;
        batch->vectors[n].opcodes =
            (bytes64)_mm512_permutex2var_epi8(_mm512_loadu_si512(at), starts, _mm512_setzero_si512());
        batch->vectors[n].starts = (bytes64)starts;
    }
    return most;
}

/* How many TNT bits a vector holds up to each of its packets. */
struct tnt_sums {
    __m512i within_group; /* of eight packets: a byte for each packet */
    __m512i before_group; /* a quadword for each group, with the earlier vectors */
};

/* `total` has the number so far in each quadword, and moves on. */
VECTOR RT_INLINE struct tnt_sums sum_tnt_bits(__m512i opcodes, __mmask64 tnts, __m512i *total)
{
    const __m512i zero = _mm512_setzero_si512();
    __m512i counts = _mm512_maskz_permutexvar_epi8(tnts, _mm512_srli_epi16(opcodes, 2), (__m512i)TNT_COUNTS);
    __m512i within = _mm512_mullo_epi64(counts, BYTES(1));
    __m512i groups = _mm512_srli_epi64(within, 56), sums = groups;

    sums += _mm512_alignr_epi64(sums, zero, 7);
    sums += _mm512_alignr_epi64(sums, zero, 6);
    sums += _mm512_alignr_epi64(sums, zero, 4);
    struct tnt_sums result = { within, sums - groups + *total };
    *total += _mm512_permutexvar_epi64(_mm512_set1_epi64(7), sums);
    return result;
}

/* For a packet number in each word. */
VECTOR RT_INLINE __m512i byte_at(__m512i numbers, __m512i bytes)
{
    return _mm512_maskz_permutexvar_epi8(0x1111111111111111, numbers, bytes);
}

VECTOR RT_INLINE __m512i position_at(__m512i numbers, struct tnt_sums sums)
{
    return _mm512_add_epi32(
        byte_at(numbers, sums.within_group),
        _mm512_permutexvar_epi32(_mm512_srli_epi32(numbers, 2) & WORDS(14), sums.before_group));
}

/* Writes four ticks at a time, each as four words of which the last two are left to the lane. */
VECTOR RT_INLINE struct rt_tick *list_ticks(struct rt_tick *tick, const struct vector *vector,
                                            struct tnt_sums sums, uint64_t times, uint64_t tips,
                                            uint32_t tip_count, uint32_t offset)
{
    _Static_assert(sizeof *tick == 16 && offsetof(struct rt_tick, offset) == 4, "the words of a tick");
    struct rt_tick *end = tick + _mm_popcnt_u64(times);
    __m512i packets = _mm512_maskz_compress_epi8(times, (__m512i)INDEXES);
    /* A tick's place among the ticks and TIPs, less its place among the ticks. */
    __m512i earlier_tips = _mm512_sub_epi8(
        _mm512_maskz_compress_epi8(_pext_u64(times, times | tips), (__m512i)INDEXES), (__m512i)INDEXES);
    words16 which = WORD_INDEXES / 4;

    do {
        __m512i numbers = byte_at((__m512i)which, packets);
        words16 before = (((words16)byte_at((__m512i)which, earlier_tips) + tip_count) << RT_TIP_SHIFT) +
                         (words16)position_at(numbers, sums);
        _mm512_storeu_si512(tick,
                            _mm512_mask_add_epi32((__m512i)before, 0x2222,
                                                  byte_at(numbers, (__m512i)vector->starts), WORDS(offset)));
        which += TICKS_AT_ONCE;
    } while (RT_UNLIKELY((tick += TICKS_AT_ONCE) < end));
    return end;
}

/* Lists the packets by type, and returns the number of TIPs. */
VECTOR RT_INLINE size_t sort_packets(struct rt_unpacker *unpacker, struct batch *batch, const uint8_t *at,
                                     size_t count, bool lists_ticks)
{
    __m512i total = _mm512_set1_epi64(unpacker->tnt_count);
    uint32_t *first_tip = unpacker->tips + unpacker->tip_count, offset = at - unpacker->start;
    uint64_t wanted_cycs = unpacker->lists_cyc ? UINT64_MAX : 0;
    struct rt_tick *tick = unpacker->ticks + unpacker->tick_count;
    size_t tnt_count = 0, tip_count = 0;

    for (const struct vector *vector = batch->vectors; vector < batch->vectors + count;
         vector++, at += VECTOR_SIZE, offset += VECTOR_SIZE) {
        __m512i opcodes = (__m512i)vector->opcodes;
        __mmask64 tnts = _mm512_mask_testn_epi8_mask(has_bits(opcodes, 0xff), opcodes, BYTES(1));
        __mmask64 tips = matches(opcodes, RT_OP_IP_MASK, RT_OP_TIP);
        struct tnt_sums sums = sum_tnt_bits(opcodes, tnts, &total);

        _mm512_storeu_si512(batch->tnt_packets + tnt_count, _mm512_maskz_compress_epi8(tnts, opcodes));
        tnt_count += _mm_popcnt_u64(tnts);
        if (lists_ticks)
            tick = list_ticks(tick, vector, sums,
                              matches(opcodes, 0xff, RT_OP_MTC) | (matches(opcodes, 3, 3) & wanted_cycs),
                              tips, unpacker->tip_count + tip_count, offset);

        __m512i which = _mm512_maskz_compress_epi8(tips, (__m512i)INDEXES);
        __m512i bytes = _mm512_loadu_si512(at);
        __m512i next_bytes = _mm512_castsi128_si512(_mm_loadl_epi64((const __m128i *)(at + VECTOR_SIZE)));
        size_t tip = tip_count;
        tip_count += _mm_popcnt_u64(tips);
        do {
            __m512i numbers = _mm512_cvtepu8_epi32(_mm512_castsi512_si128(which));
            __m512i starts = byte_at(numbers, (__m512i)vector->starts);
            words16 places = (words16)starts * 0x01010101 + 0x03020100;
            _mm512_storeu_si512(first_tip + tip + RT_TIP_POSITION, position_at(numbers, sums));
            _mm512_storeu_si512(first_tip + tip + RT_TIP_OFFSET, (__m512i)((words16)starts + offset));
            _mm512_storeu_si512(batch->tip_bytes[0] + tip,
                                _mm512_permutex2var_epi8(bytes, (__m512i)places, next_bytes));
            _mm512_storeu_si512(batch->tip_bytes[1] + tip,
                                _mm512_permutex2var_epi8(bytes, (__m512i)(places + 0x04040404), next_bytes));
            which = _mm512_alignr_epi32(which, which, TIPS_AT_ONCE / 4);
        } while (RT_UNLIKELY((tip += TIPS_AT_ONCE) < tip_count));
    }
    _mm512_storeu_si512(batch->tnt_packets + tnt_count, _mm512_setzero_si512());
    batch->tnt_packet_count = tnt_count;
    unpacker->tick_count = tick - unpacker->ticks;
    return tip_count;
}

VECTOR RT_INLINE void append_tnt_bits(struct rt_unpacker *unpacker, const struct batch *batch)
{
    const __m512i reverse_bits = _mm512_set1_epi64((int64_t)0x8040201008040201);
    uint8_t *tnt_bits = unpacker->tnt_bits;
    uint64_t position = unpacker->tnt_count;
    uint64_t unfinished = _bzhi_u64(tnt_bits[position / 8], position % 8);

    for (size_t first = 0, count = batch->tnt_packet_count; first < count; first += VECTOR_SIZE) {
        /* The stop bit is now the lowest, and the TNT bits lie above it. */
        bytes64 reversed = (bytes64)_mm512_gf2p8affine_epi64_epi8(
            _mm512_loadu_si512(batch->tnt_packets + first), reverse_bits, 0);
        bytes64 masks = ~(reversed ^ (reversed - 1)) & 0x7f;
        __asm__("" : "+m"(reversed), "+m"(masks)); /* loading their words is faster than extracting them */
#pragma GCC unroll 8
        for (size_t at = 0; at < VECTOR_SIZE; at += 8) {
            uint64_t mask = rt_load((const uint8_t *)&masks + at, 8), added = _mm_popcnt_u64(mask);
            uint64_t bits = _pext_u64(rt_load((const uint8_t *)&reversed + at, 8), mask);
            uint64_t filled = position % 8, word = unfinished | bits << filled;
            memcpy(tnt_bits + position / 8, &word, sizeof word);
            unfinished = word >> ((filled + added) & 56);
            position += added;
        }
    }
    unpacker->tnt_count = position;
}

/* Each word takes the value of the last one up to it that is in `given`, or else the last of `before`. */
VECTOR RT_INLINE __m512i carry_on(__m512i values, __mmask16 given, __m512i before)
{
    __m512i so_far = _mm512_popcnt_epi32(WORDS(given) & (__m512i)(((words16)WORDS(2) << WORD_INDEXES) - 1));
    return _mm512_permutex2var_epi32(_mm512_maskz_compress_epi32(given, values),
                                     (__m512i)((words16)so_far - 1), before);
}

/* Returns the words that it has set: those whose addresses lie in a recent region. */
VECTOR RT_INLINE __mmask16 find_code_ids(const struct rt_translation *translation, __m512i low, __m512i high,
                                         __m512i *code_ids)
{
    __mmask16 found = 0;

#pragma GCC unroll 4
    for (size_t i = 0; i < RT_RECENT_WINDOWS; i++) {
        const struct rt_address_window *window = &translation->recent[i];
        __m512i within = _mm512_sub_epi32(low, WORDS(window->start));
        __mmask16 inside = _mm512_mask_cmplt_epu32_mask(
            _mm512_cmpeq_epi32_mask(high, WORDS(window->start >> 32)), within, WORDS(window->size));
        *code_ids = _mm512_mask_add_epi32(*code_ids, inside, within, WORDS(window->first));
        found |= inside;
    }
    return found;
}

VECTOR __attribute__((noinline)) static void resolve_other_tips(struct rt_unpacker *unpacker, size_t first,
                                                                unsigned others, words16 low, words16 high)
{
    struct rt_translation *translation = unpacker->translation;
    const uint8_t *hints = translation->translator->hints;
    uint64_t address;

    do {
        unsigned i = __builtin_ctz(others);
        address = (uint64_t)high[i] << 32 | low[i];
        rt_unpack_target(unpacker, translation, hints, first + i, address);
    } while (others &= others - 1);
    rt_translation_keep_recent(translation, address);
}

VECTOR RT_INLINE void resolve_tips(struct rt_unpacker *unpacker, const struct batch *batch, size_t count)
{
    __m512i low = WORDS(unpacker->last_ip), high = WORDS(unpacker->last_ip >> 32);
    const __m512i upper_half = WORDS(0xffff0000);

    for (size_t i = 0; i < count; i += TIPS_AT_ONCE) {
        size_t tip = unpacker->tip_count + i;
        __mmask16 valid = _bzhi_u32(UINT16_MAX, RT_MIN(count - i, (size_t)TIPS_AT_ONCE));
        __m512i first = _mm512_loadu_si512(batch->tip_bytes[0] + i),
                second = _mm512_loadu_si512(batch->tip_bytes[1] + i);
        __m512i form = _mm512_maskz_srli_epi32(valid, first, 5) & WORDS(7);
        __m512i own_low = _mm512_shrdi_epi32(first, second, 8);
        __m512i own_high = _mm512_srai_epi32(_mm512_slli_epi32(second, 8), 16);

        /* The forms that only kernel code and odd encoders use are expanded one at a time. */
        for (unsigned rare = _mm512_cmpgt_epu32_mask(form, WORDS(RETREAD_IP_SIGNED48)); RT_UNLIKELY(rare);
             rare &= rare - 1) {
            unsigned k = __builtin_ctz(rare);
            const uint8_t *packet = unpacker->start + unpacker->tips[tip + k + RT_TIP_OFFSET];
            __mmask16 earlier = _mm512_cmpge_epu32_mask(form, WORDS(RETREAD_IP_SIGNED48)) & ((1U << k) - 1);
            uint64_t before =
                earlier ? ((words16)own_high)[31 - __builtin_clz(earlier)] : ((words16)high)[15];
            uint64_t address = rt_ip_expand(rt_load(packet + 1, 8), *packet >> 5, before << 32);
            own_high = _mm512_mask_mov_epi32(own_high, 1U << k, WORDS(address >> 32));
        }
        high = carry_on(own_high, _mm512_cmpge_epu32_mask(form, WORDS(RETREAD_IP_SIGNED48)), high);
        low = carry_on(own_low, _mm512_cmpge_epu32_mask(form, WORDS(RETREAD_IP_LOW32)), low);
        low = (low & upper_half) | (own_low & ~upper_half);

        __m512i code_ids = low;
        unsigned others = valid & ~find_code_ids(unpacker->translation, low, high, &code_ids);
        _mm512_storeu_si512(unpacker->tips + tip + RT_TIP_CODE_ID, code_ids);
        if (RT_UNLIKELY(others))
            resolve_other_tips(unpacker, tip, others, (words16)low, (words16)high);
    }
    if (count)
        unpacker->last_ip = (uint64_t)((words16)high)[15] << 32 | ((words16)low)[(count - 1) % TIPS_AT_ONCE];
    unpacker->tip_count += count;
}

/* Reads whole vectors, up to one that holds anything unusual. */
VECTOR static void unpack_vectors(struct rt_unpacker *unpacker, bool with_cyc)
{
    const uint8_t *at = unpacker->at;
    ptrdiff_t left =
        RT_MIN(unpacker->limit - at, unpacker->boundary - at - RT_LONGEST_PLAIN_PACKET) / VECTOR_SIZE;
    struct batch batch;

    batch.entries[0] = 0;
    for (size_t count = BATCH; count == BATCH && left > 0; left -= BATCH, at += count * VECTOR_SIZE) {
        size_t most = RT_MIN(left, BATCH);
        count = with_cyc ? find_packets(&batch, at, most, true) : find_packets(&batch, at, most, false);
        size_t tips = unpacker->lists_mtc ? sort_packets(unpacker, &batch, at, count, true)
                                          : sort_packets(unpacker, &batch, at, count, false);
        append_tnt_bits(unpacker, &batch);
        resolve_tips(unpacker, &batch, tips);
        batch.entries[0] = batch.entries[count];
    }
    unpacker->at = at + batch.entries[0];
}

void rt_unpack_avx512(struct rt_unpacker *unpacker)
{
    /* Most traces have no CYC. One that does shows it by stopping the version that does not expect any. */
    unpack_vectors(unpacker, false);
    while (rt_unpack_some(unpacker, unpacker->at + VECTOR_SIZE))
        unpack_vectors(unpacker, true);
}
