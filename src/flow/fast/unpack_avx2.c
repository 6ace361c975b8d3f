/*
 * Unpacks 32 bytes at a time, with no branch on a packet's type. Every byte is sized as if a packet started
 * there; pointer doubling then finds those at which one really does. The work is done in passes over a batch
 * of vectors, because short chains of dependent instructions overlap far better than one long one.
 */
#include "flow/fast/unpack.h"

#include <immintrin.h>

#define VECTOR __attribute__((target("avx2,bmi,bmi2,popcnt")))

enum {
    VECTOR_SIZE = 32,
    BATCH = 32,
    /* Indexes carry this, so that one past its half has the top bit, for which a shuffle gives zero. */
    BIAS = 0x70,
};

/* clang-format off */
#define HALVES(...) { __VA_ARGS__, __VA_ARGS__ }
#define ALL(b) HALVES(b, b, b, b, b, b, b, b, b, b, b, b, b, b, b, b)
typedef uint8_t bytes32 __attribute__((vector_size(32)));

static const struct constants {
    bytes32 one, two, three, four, nibble, sixteen, low_seven, ip_mask, tip, mtc, overflow;
    bytes32 size_by_low, size_by_high, indexes, skip[4], unbias;
    bytes32 reversed_low, reversed_high, count_by_low, count_by_high;
} constants = {
    ALL(1), ALL(2), ALL(3), ALL(4), ALL(15), ALL(16), ALL(0x7f),
    ALL(RT_OP_IP_MASK), ALL(RT_OP_TIP), ALL(RT_OP_MTC), ALL(RT_EXT_OVF),
    /* ANDed, these leave a TIP's size, or bit 4 for an MTC. */
    .size_by_low = HALVES(0, 0, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 15, 0, 0),
    .size_by_high = HALVES(0, 0, 3, 0, 5, 16, 7, 0, 7, 0, 0, 0, 9, 0, 0, 0),
    .indexes = HALVES(BIAS, BIAS + 1, BIAS + 2, BIAS + 3, BIAS + 4, BIAS + 5, BIAS + 6, BIAS + 7, BIAS + 8,
                      BIAS + 9, BIAS + 10, BIAS + 11, BIAS + 12, BIAS + 13, BIAS + 14, BIAS + 15),
    /* Packet n takes the hop of 2^k packets if bit k of n is set. */
    .skip = { HALVES(128, 0, 128, 0, 128, 0, 128, 0, 128, 0, 128, 0, 128, 0, 128, 0),
              HALVES(128, 128, 0, 0, 128, 128, 0, 0, 128, 128, 0, 0, 128, 128, 0, 0),
              HALVES(128, 128, 128, 128, 0, 0, 0, 0, 128, 128, 128, 128, 0, 0, 0, 0),
              HALVES(128, 128, 128, 128, 128, 128, 128, 128, 0, 0, 0, 0, 0, 0, 0, 0) },
    .unbias = ALL(BIAS),
    .reversed_low = HALVES(0, 128, 64, 192, 32, 160, 96, 224, 16, 144, 80, 208, 48, 176, 112, 240),
    .reversed_high = HALVES(0, 8, 4, 12, 2, 10, 6, 14, 1, 9, 5, 13, 3, 11, 7, 15),
    .count_by_low = HALVES(0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2),
    .count_by_high = HALVES(0, 3, 4, 4, 5, 5, 5, 5, 6, 6, 6, 6, 6, 6, 6, 6),
};
/* clang-format on */

/* What a vector holds, by packet: those of each half are followed by padding, up to 16. */
struct vector {
    bytes32 opcodes;
    bytes32 starts;     /* within the half */
    bytes32 tnt_so_far; /* within the half */
    bytes32 reversed, masks;
};

bool rt_unpack_avx2_pays(void)
{
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
           !__builtin_cpu_is("amdfam15h") && !__builtin_cpu_is("amdfam17h");
}

/* Hides their values, or the compiler builds each one anew in the loop instead of loading it. */
RT_INLINE const struct constants *opaque_constants(void)
{
    const struct constants *k = &constants;
    __asm__("" : "+r"(k));
    return k;
}

VECTOR RT_INLINE bytes32 load(const uint8_t *at)
{
    return (bytes32)_mm256_loadu_si256((const __m256i *)at);
}

VECTOR RT_INLINE bytes32 look_up(bytes32 table, bytes32 indexes)
{
    return (bytes32)_mm256_shuffle_epi8((__m256i)table, (__m256i)indexes);
}

VECTOR RT_INLINE bytes32 larger(bytes32 a, bytes32 b)
{
    return (bytes32)_mm256_max_epu8((__m256i)a, (__m256i)b);
}

VECTOR RT_INLINE uint32_t top_bits(bytes32 bytes)
{
    return _mm256_movemask_epi8((__m256i)bytes);
}

#define EQUAL(a, b) ((bytes32)((a) == (b)))
#define SHIFTED_DOWN(bytes, bits) ((bytes32)_mm256_srli_epi16((__m256i)(bytes), bits))
#define MOVED_UP(bytes, places) ((bytes32)_mm256_slli_si256((__m256i)(bytes), places))

/* The size of the packet that would start at each byte; 0 for one that the portable code must look at. */
VECTOR RT_INLINE bytes32 packet_sizes(const struct constants *k, const uint8_t *at, bool with_cyc)
{
    bytes32 bytes = load(at);
    bytes32 odd = look_up(k->size_by_low, bytes & k->nibble) &
                  look_up(k->size_by_high, SHIFTED_DOWN(bytes, 4) & k->nibble);
    bytes32 even = ~(bytes | EQUAL(bytes, k->two)) & k->one;
    bytes32 sizes = even | (odd & k->nibble) | (SHIFTED_DOWN(odd, 3) & k->two);
    if (!with_cyc)
        return sizes;

    bytes32 second = load(at + 1), third = load(at + 2);
    bytes32 two = EQUAL(bytes & k->four, k->four), three = two & EQUAL(second & k->one, k->one);
    bytes32 unusual =
        (three & EQUAL(third & k->one, k->one)) | (two & EQUAL(second, k->two) & EQUAL(third, k->overflow));
    return sizes | (~unusual & (k->one - two - three) & EQUAL(bytes & k->three, k->three));
}

/* Follows `jumps`; an index that has left its half stays as it is. */
VECTOR RT_INLINE bytes32 hop(bytes32 jumps, bytes32 from)
{
    return larger(from, look_up(jumps, from));
}

/*
 * Finds the packets of up to `most` vectors, and returns how many hold nothing unusual. entries[n] is the
 * start of the first packet in vector n.
 */
VECTOR RT_INLINE size_t find_packets(struct vector *vectors, uint8_t *entries, const uint8_t *at, size_t most,
                                     bool with_cyc)
{
    const struct constants *k = opaque_constants();
    __m128i entry = _mm_set1_epi8((char)(BIAS + entries[0]));

    for (size_t n = 0; n < most; n++, at += VECTOR_SIZE) {
        bytes32 sizes = packet_sizes(k, at, with_cyc), jumps[4] = { sizes + k->indexes };
        jumps[1] = hop(jumps[0], jumps[0]);
        jumps[2] = hop(jumps[1], jumps[1]);
        jumps[3] = hop(jumps[2], jumps[2]);
        __m256i exits = (__m256i)(hop(jumps[3], jumps[3]) - k->sixteen);
        __m128i middle = _mm_shuffle_epi8(_mm256_castsi256_si128(exits), entry);
        bytes32 starts = (bytes32)_mm256_set_m128i(middle, entry);
        entry = _mm_shuffle_epi8(_mm256_extracti128_si256(exits, 1), middle);

#pragma GCC unroll 4
        for (size_t i = 0; i < 4; i++)
            starts = larger(starts, look_up(jumps[i], starts | k->skip[i]));
        /* A packet of size 0 repeats to the end of its half. */
        if (RT_UNLIKELY(top_bits(look_up(EQUAL(sizes, (bytes32){ 0 }), starts))))
            return n;
        vectors[n].opcodes = look_up(load(at), starts);
        vectors[n].starts = starts - k->unbias;
        entries[n + 1] = _mm_cvtsi128_si32(entry) - BIAS;
    }
    return most;
}

VECTOR RT_INLINE void describe_tnt_bits(struct vector *vectors, size_t count)
{
    const struct constants *k = opaque_constants();

    for (struct vector *vector = vectors; vector < vectors + count; vector++) {
        bytes32 tnt = vector->opcodes & EQUAL(vector->opcodes & k->one, (bytes32){ 0 });
        bytes32 low = tnt & k->nibble, high = SHIFTED_DOWN(tnt, 4) & k->nibble;
        bytes32 reversed = look_up(k->reversed_low, low) | look_up(k->reversed_high, high);
        bytes32 counts = larger(look_up(k->count_by_low, low), look_up(k->count_by_high, high));

        /* The stop bit is now the lowest, and the TNT bits lie above it. */
        vector->reversed = reversed;
        vector->masks = ~(reversed ^ (reversed - k->one)) & k->low_seven;
        counts += MOVED_UP(counts, 1);
        counts += MOVED_UP(counts, 2);
        counts += MOVED_UP(counts, 4);
        vector->tnt_so_far = counts + MOVED_UP(counts, 8);
    }
}

VECTOR static void list_ticks(struct rt_unpacker *unpacker, const struct vector *vectors, size_t count,
                              uint32_t offset)
{
    const struct constants *k = opaque_constants();
    uint32_t trace = rt_trace_amount(unpacker->tip_count, unpacker->tnt_count);
    uint32_t wanted_cycs = unpacker->lists_cyc ? UINT32_MAX : 0;
    struct rt_tick *tick = unpacker->ticks + unpacker->tick_count;

    for (const struct vector *vector = vectors; vector < vectors + count; vector++, offset += VECTOR_SIZE) {
        uint32_t tips = top_bits(EQUAL(vector->opcodes & k->ip_mask, k->tip));
        uint32_t times = top_bits(EQUAL(vector->opcodes, k->mtc)) |
                         (top_bits(EQUAL(vector->opcodes & k->three, k->three)) & wanted_cycs);
        uint32_t first_half = vector->tnt_so_far[15];

        for (; times; times &= times - 1, tick++) {
            unsigned i = __builtin_ctz(times);
            tick->trace_before = trace + rt_trace_amount(_mm_popcnt_u32(_bzhi_u32(tips, i)),
                                                         vector->tnt_so_far[i] + (i & 16 ? first_half : 0));
            tick->offset = offset + (i & 16) + vector->starts[i];
        }
        trace += rt_trace_amount(_mm_popcnt_u32(tips), first_half + vector->tnt_so_far[31]);
    }
    unpacker->tick_count = tick - unpacker->ticks;
}

VECTOR RT_INLINE void append_tnt_bits(struct rt_unpacker *unpacker, const struct vector *vectors,
                                      size_t count)
{
    uint8_t *tnt_bits = unpacker->tnt_bits;
    uint64_t position = unpacker->tnt_count;
    uint64_t unfinished = _bzhi_u64(tnt_bits[position / 8], position % 8);

    for (const struct vector *vector = vectors; vector < vectors + count; vector++) {
#pragma GCC unroll 4
        for (size_t at = 0; at < VECTOR_SIZE; at += 8) {
            uint64_t mask = rt_load((const uint8_t *)&vector->masks + at, 8), added = _mm_popcnt_u64(mask);
            uint64_t bits = _pext_u64(rt_load((const uint8_t *)&vector->reversed + at, 8), mask);
            uint64_t filled = position % 8, word = unfinished | bits << filled;
            memcpy(tnt_bits + position / 8, &word, sizeof word);
            unfinished = word >> ((filled + added) & 56);
            position += added;
        }
    }
    unpacker->tnt_count = position;
}

/* Stores each TIP's position and offset, and returns the end of the list. */
VECTOR RT_INLINE uint32_t *list_tips(const struct vector *vectors, size_t count, uint32_t *target,
                                     uint32_t position, uint32_t offset)
{
    const struct constants *k = opaque_constants();
    const __m256i last = _mm256_set1_epi32(0x8080800f), half_size = _mm256_set1_epi32(VECTOR_SIZE / 2);
    __m256i offsets = _mm256_set1_epi32((int)offset), positions = _mm256_set1_epi32((int)position);

    for (const struct vector *vector = vectors; vector < vectors + count; vector++) {
        uint32_t tips = top_bits(EQUAL(vector->opcodes & k->ip_mask, k->tip));
#pragma GCC unroll 2
        for (size_t half = 0; half < 2; half++, tips >>= 16) {
            /* A half holds at most six. Each one's index goes from a nibble to a byte, and then to a word. */
            uint64_t nibbles = _pext_u64(0xfedcba9876543210, _pdep_u64(tips, 0x1111111111111111) * 15);
            __m256i which =
                _mm256_cvtepu8_epi32(_mm_cvtsi64_si128((int64_t)_pdep_u64(nibbles, 0x0f0f0f0f0f0f0f0f))) |
                _mm256_set1_epi32(0x80808000);
            __m256i starts = _mm256_broadcastsi128_si256(((const __m128i *)&vector->starts)[half]);
            __m256i so_far = _mm256_broadcastsi128_si256(((const __m128i *)&vector->tnt_so_far)[half]);

            _mm256_storeu_si256((__m256i *)(target + RT_TIP_OFFSET),
                                _mm256_add_epi32(offsets, _mm256_shuffle_epi8(starts, which)));
            _mm256_storeu_si256((__m256i *)(target + RT_TIP_POSITION),
                                _mm256_add_epi32(positions, _mm256_shuffle_epi8(so_far, which)));
            target += _mm_popcnt_u32(tips & 0xffff);
            offsets = _mm256_add_epi32(offsets, half_size);
            positions = _mm256_add_epi32(positions, _mm256_shuffle_epi8(so_far, last));
        }
    }
    return target;
}

VECTOR RT_INLINE void resolve_tips(struct rt_unpacker *unpacker, size_t end)
{
    /* By the opcode over 16, so that indexing needs no mask. */
    static const uint64_t forms[16] = {
        [2 * RETREAD_IP_LOW16] = 0xffff,         [2 * RETREAD_IP_LOW32] = 0xffffffff,
        [2 * RETREAD_IP_SIGNED48] = ~0ULL,       [2 * RETREAD_IP_SIGNED48 + 1] = 16,
        [2 * RETREAD_IP_LOW48] = 0xffffffffffff, [2 * RETREAD_IP_FULL] = ~0ULL,
    };
    struct rt_translation *translation = unpacker->translation;
    const uint8_t *hints = translation->translator->hints, *start = unpacker->start;
    uint64_t last_ip = unpacker->last_ip;

    for (size_t i = unpacker->tip_count; i < end; i++) {
        const uint8_t *tip = start + unpacker->tips[i + RT_TIP_OFFSET];
        size_t form = (size_t)*tip >> 4;
        uint64_t replaced = forms[form], extension = forms[form + 1];
        uint64_t bits = (int64_t)(rt_load(tip + 1, 8) << extension) >> extension;
        last_ip = (bits & replaced) | (last_ip & ~replaced);
        rt_unpack_target(unpacker, translation, hints, i, last_ip);
    }
    unpacker->last_ip = last_ip;
    unpacker->tip_count = end;
}

/* Reads whole vectors, up to one that holds anything unusual. */
VECTOR static void unpack_vectors(struct rt_unpacker *unpacker, bool with_cyc)
{
    const uint8_t *at = unpacker->at;
    ptrdiff_t left =
        RT_MIN(unpacker->limit - at, unpacker->boundary - at - RT_LONGEST_PLAIN_PACKET) / VECTOR_SIZE;
    struct vector vectors[BATCH];
    uint8_t entries[BATCH + 1] = { 0 };

    for (size_t count = BATCH; count == BATCH && left > 0; left -= BATCH, at += count * VECTOR_SIZE) {
        size_t most = RT_MIN(left, BATCH);
        count = with_cyc ? find_packets(vectors, entries, at, most, true)
                         : find_packets(vectors, entries, at, most, false);
        describe_tnt_bits(vectors, count);
        if (unpacker->lists_mtc)
            list_ticks(unpacker, vectors, count, at - unpacker->start);
        uint32_t *end = list_tips(vectors, count, unpacker->tips + unpacker->tip_count, unpacker->tnt_count,
                                  at - unpacker->start);
        append_tnt_bits(unpacker, vectors, count);
        resolve_tips(unpacker, end - unpacker->tips);
        entries[0] = entries[count];
    }
    unpacker->at = at + entries[0];
}

void rt_unpack_avx2(struct rt_unpacker *unpacker)
{
    /* Most traces have no CYC. One that does shows it by stopping the version that does not expect any. */
    unpack_vectors(unpacker, false);
    while (rt_unpack_some(unpacker, unpacker->at + VECTOR_SIZE))
        unpack_vectors(unpacker, true);
}
