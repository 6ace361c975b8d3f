/*
 * Unpacks 32 bytes at a time, with no branch on a packet's type. Every byte is sized as if a packet started
 * there; pointer doubling then finds those at which one really does.
 */
#include "flow/unpack.h"

#include <immintrin.h>

#define VECTOR __attribute__((target("avx2,bmi,bmi2,popcnt")))
#define TABLE(...) _mm256_setr_epi8(__VA_ARGS__, __VA_ARGS__)
#define ALL(byte) _mm256_set1_epi8((char)(byte))

enum {
    CHUNK = 32,
    LONGEST_PACKET = 9,
    /* Indexes carry this, so that one past its half has the top bit, for which a shuffle gives zero. */
    BIAS = 0x70,
};

bool rt_unpack_avx2_pays(void)
{
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
           !__builtin_cpu_is("amdfam15h") && !__builtin_cpu_is("amdfam17h");
}

VECTOR RT_INLINE __m256i load(const uint8_t *at)
{
    return _mm256_loadu_si256((const __m256i *)at);
}

VECTOR RT_INLINE __m256i low_nibbles(__m256i bytes)
{
    return bytes & ALL(15);
}

VECTOR RT_INLINE __m256i high_nibbles(__m256i bytes)
{
    return _mm256_srli_epi16(bytes, 4) & ALL(15);
}

VECTOR RT_INLINE __m256i has_bits(__m256i bytes, uint8_t mask, uint8_t value)
{
    return _mm256_cmpeq_epi8(bytes & ALL(mask), ALL(value));
}

/* The size of the packet that would start at each byte; 0 for one that the portable code must look at. */
VECTOR RT_INLINE __m256i packet_sizes(const uint8_t *at, __m256i bytes, bool with_cyc)
{
    __m256i low = low_nibbles(bytes), high = high_nibbles(bytes);
    /* Bits 0 to 3 are the size of a TIP; bit 4 stands for an MTC. */
    __m256i odd = _mm256_shuffle_epi8(TABLE(0, 0, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 15, 0, 0), low) &
                  _mm256_shuffle_epi8(TABLE(0, 0, 3, 0, 5, 16, 7, 0, 7, 0, 0, 0, 9, 0, 0, 0), high);
    __m256i even = _mm256_andnot_si256(bytes | _mm256_cmpeq_epi8(bytes, ALL(RT_OP_EXTENDED)), ALL(1));
    __m256i sizes = even | low_nibbles(odd) | (_mm256_srli_epi16(odd, 3) & ALL(2));
    if (!with_cyc)
        return sizes;

    __m256i second = load(at + 1), third = load(at + 2);
    __m256i two = has_bits(bytes, 4, 4), three = two & has_bits(second, 1, 1);
    __m256i odd_one =
        (three & has_bits(third, 1, 1)) |
        (two & _mm256_cmpeq_epi8(second, ALL(RT_OP_EXTENDED)) & _mm256_cmpeq_epi8(third, ALL(RT_EXT_OVF)));
    __m256i cyc = _mm256_sub_epi8(_mm256_sub_epi8(ALL(1), two), three);
    return sizes | (_mm256_andnot_si256(odd_one, cyc) & has_bits(bytes, 3, 3));
}

/* Follows `jumps` from each of `from`; an index that has left its half stays as it is. */
VECTOR RT_INLINE __m256i hop(__m256i jumps, __m256i from, __m256i unless)
{
    return _mm256_max_epu8(from, _mm256_shuffle_epi8(jumps, from | unless));
}

/*
 * The starts of the packets in each half, in order. `entry` is the first, in every byte, and becomes that of
 * the next chunk. A packet of size 0 repeats to the end of its half.
 */
VECTOR RT_INLINE __m256i packet_starts(__m256i sizes, __m128i *entry)
{
    const __m256i none = _mm256_setzero_si256();
    __m256i one = _mm256_add_epi8(
        sizes, _mm256_add_epi8(TABLE(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15), ALL(BIAS)));
    __m256i two = hop(one, one, none), four = hop(two, two, none), eight = hop(four, four, none);
    __m256i exits = _mm256_sub_epi8(hop(eight, eight, none), ALL(16));

    __m128i middle = _mm_shuffle_epi8(_mm256_castsi256_si128(exits), *entry);
    __m256i starts = _mm256_set_m128i(middle, *entry);
    *entry = _mm_shuffle_epi8(_mm256_extracti128_si256(exits, 1), middle);

    starts = hop(one, starts, _mm256_set1_epi16(0x0080));
    starts = hop(two, starts, _mm256_set1_epi32(0x00008080));
    starts = hop(four, starts, _mm256_set1_epi64x(0x80808080));
    return hop(eight, starts, _mm256_setr_epi64x(0x8080808080808080, 0, 0x8080808080808080, 0));
}

struct bit_writer {
    uint8_t *byte;
    uint64_t word;
    unsigned filled;
};

VECTOR RT_INLINE void append(struct bit_writer *writer, uint64_t bits, uint64_t mask)
{
    writer->word |= _pext_u64(bits, mask) << writer->filled;
    memcpy(writer->byte, &writer->word, sizeof writer->word);
    writer->filled += _mm_popcnt_u64(mask);
    writer->byte += writer->filled / 8;
    writer->word >>= writer->filled & ~7U;
    writer->filled %= 8;
}

/* What a chunk holds, by packet: the 16 of each half are followed by padding. */
struct chunk {
    uint8_t starts[CHUNK];
    uint8_t outcomes_before[CHUNK];
    uint64_t reversed[4], masks[4];
};

/* Returns the number of outcomes. */
VECTOR RT_INLINE unsigned describe_outcomes(struct chunk *chunk, __m256i opcodes)
{
    __m256i tnt = opcodes & has_bits(opcodes, 1, 0), low = low_nibbles(tnt), high = high_nibbles(tnt);
    __m256i reversed =
        _mm256_shuffle_epi8(TABLE(0, -128, 64, -64, 32, -96, 96, -32, 16, -112, 80, -48, 48, -80, 112, -16),
                            low) |
        _mm256_shuffle_epi8(TABLE(0, 8, 4, 12, 2, 10, 6, 14, 1, 9, 5, 13, 3, 11, 7, 15), high);
    /* The stop bit is now the lowest, and the outcomes lie above it. */
    __m256i masks = _mm256_andnot_si256(reversed ^ _mm256_sub_epi8(reversed, ALL(1)), ALL(0x7f));
    __m256i counts =
        _mm256_max_epu8(_mm256_shuffle_epi8(TABLE(0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2), low),
                        _mm256_shuffle_epi8(TABLE(0, 3, 4, 4, 5, 5, 5, 5, 6, 6, 6, 6, 6, 6, 6, 6), high));

    counts = _mm256_add_epi8(counts, _mm256_slli_si256(counts, 1));
    counts = _mm256_add_epi8(counts, _mm256_slli_si256(counts, 2));
    counts = _mm256_add_epi8(counts, _mm256_slli_si256(counts, 4));
    counts = _mm256_add_epi8(counts, _mm256_slli_si256(counts, 8));
    __m256i totals = _mm256_shuffle_epi8(counts, ALL(15));
    counts = _mm256_add_epi8(counts, _mm256_permute2x128_si256(totals, totals, 0x08));

    memcpy(chunk->outcomes_before, &counts, CHUNK);
    memcpy(chunk->reversed, &reversed, CHUNK);
    memcpy(chunk->masks, &masks, CHUNK);
    /* From memory, each word costs one load instead of a shuffle and a move. */
    __asm__("" : "+m"(*chunk));
    return chunk->outcomes_before[CHUNK - 1];
}

/* All of the chunk's MTCs, or none. */
static bool take_mtcs(struct rt_unpacker *unpacker, const uint8_t *at, const uint8_t *starts, uint32_t which)
{
    struct rt_clock before = *unpacker->clock;

    for (; which; which &= which - 1) {
        if (!rt_unpack_mtc(unpacker, at[starts[__builtin_ctz(which)] + 1])) {
            *unpacker->clock = before;
            return false;
        }
    }
    return true;
}

VECTOR RT_INLINE uint64_t expand(const uint8_t *tip, uint64_t last_ip)
{
    static const struct {
        uint64_t replaced, extension;
    } forms[8] = {
        [RETREAD_IP_LOW16] = { 0xffff },       [RETREAD_IP_LOW32] = { 0xffffffff },
        [RETREAD_IP_SIGNED48] = { ~0ULL, 16 }, [RETREAD_IP_LOW48] = { 0xffffffffffff },
        [RETREAD_IP_FULL] = { ~0ULL },
    };
    __auto_type form = &forms[*tip >> 5];
    uint64_t bits = (int64_t)(rt_load(tip + 1, 8) << form->extension) >> form->extension;
    return (bits & form->replaced) | (last_ip & ~form->replaced);
}

/* Reads whole chunks, up to one that holds anything unusual. */
VECTOR RT_INLINE void unpack_chunks(struct rt_unpacker *unpacker, bool with_cyc)
{
    const uint8_t *at = unpacker->at,
                  *limit = RT_MIN(unpacker->limit, unpacker->seam - LONGEST_PACKET) - CHUNK;
    struct rt_translation *translation = unpacker->translation;
    const uint8_t *hints = translation->states->hints;
    struct rt_target *target = unpacker->targets;
    uint64_t last_ip = unpacker->last_ip;
    uint32_t position = unpacker->outcome_count;
    struct bit_writer writer = { unpacker->outcomes + position / 8, .filled = position % 8 };
    __m128i entry = _mm_set1_epi8(BIAS);

    writer.word = _bzhi_u64(*writer.byte, writer.filled);
    for (; at <= limit; at += CHUNK) {
        struct chunk chunk;
        __m128i next_entry = entry;
        __m256i bytes = load(at), sizes = packet_sizes(at, bytes, with_cyc);
        __m256i starts = packet_starts(sizes, &next_entry);
        __m256i unusual = _mm256_cmpeq_epi8(sizes, _mm256_setzero_si256());
        if (RT_UNLIKELY(_mm256_movemask_epi8(_mm256_shuffle_epi8(unusual, starts))))
            break;

        __m256i opcodes = _mm256_shuffle_epi8(bytes, starts);
        starts = _mm256_sub_epi8(starts, _mm256_set_m128i(_mm_set1_epi8(BIAS - 16), _mm_set1_epi8(BIAS)));
        memcpy(chunk.starts, &starts, CHUNK);
        if (unpacker->clock) {
            uint32_t mtcs = _mm256_movemask_epi8(_mm256_cmpeq_epi8(opcodes, ALL(RT_OP_MTC)));
            if (mtcs && !take_mtcs(unpacker, at, chunk.starts, mtcs))
                break;
        }
        entry = next_entry;

        unsigned outcomes = describe_outcomes(&chunk, opcodes);
#pragma GCC unroll 4
        for (size_t i = 0; i < 4; i++)
            append(&writer, chunk.reversed[i], chunk.masks[i]);
        for (uint32_t tips = _mm256_movemask_epi8(has_bits(opcodes, RT_OP_IP_MASK, RT_OP_TIP)); tips;
             tips = _blsr_u32(tips)) {
            size_t i = _tzcnt_u32(tips);
            last_ip = expand(at + chunk.starts[i], last_ip);
            target->position = position + chunk.outcomes_before[i];
            target++->state = rt_state_of(translation, hints, last_ip);
        }
        position += outcomes;
    }
    unpacker->at = at + (uint8_t)(_mm_cvtsi128_si32(entry) - BIAS);
    unpacker->targets = target;
    unpacker->last_ip = last_ip;
    unpacker->outcome_count = position;
}

VECTOR void rt_unpack_avx2(struct rt_unpacker *unpacker)
{
    /* Most traces have no CYC. One that does shows it by stopping the version that does not expect any. */
    if (unpacker->limit - unpacker->at > CHUNK + LONGEST_PACKET)
        unpack_chunks(unpacker, false);
    while (rt_unpack_some(unpacker, unpacker->at + CHUNK))
        if (unpacker->limit - unpacker->at > CHUNK + LONGEST_PACKET)
            unpack_chunks(unpacker, true);
}
