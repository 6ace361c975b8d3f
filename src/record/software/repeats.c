#include "record/software/repeats.h"

#include <immintrin.h>
#include <stdlib.h>

#define WITH_AVX2 __attribute__((target("avx2")))

enum {
    VECTOR = sizeof(__m256i),
    WINDOW = 4 * VECTOR, /* a segment is the records that start within so many bytes */
    LONGEST_SEGMENT = WINDOW + VECTOR,
    MOST_PACKET_BYTES = 3 * VECTOR,
    MOST_FRAMES = 6,
    SEGMENT_BITS = 10,
    SIGHTING_BITS = 12,
};

/*
 * A search of the table costs about as much time as replaying SEARCH_COST bytes saves. The credit is what has
 * been saved lately. When it runs out, the trace is converted without searches for a while: a rest. All are
 * in bytes of raw trace.
 */
enum { SEARCH_COST = 192, MOST_CREDIT = 128 << 10, SHORTEST_REST = 256 << 10, LONGEST_REST = 16 << 20 };

/* Some branch records, and all that they do to an encoder that is in one state. */
struct segment {
    uint8_t raw[LONGEST_SEGMENT];
    uint8_t packets[MOST_PACKET_BYTES];
    struct {
        uint64_t outcomes, last_ip;
    } before, after;
    struct segment *next; /* what followed it last */
    uint16_t raw_size, packet_size;
    uint8_t return_count, call_count;
    uint8_t rise;                              /* the most by which it deepens the stack on the way */
    uint64_t returns[MOST_FRAMES];             /* from the calls that were open before it, innermost first */
    struct rt_shadow_frame calls[MOST_FRAMES]; /* that it leaves open */
} __attribute__((aligned(64)));

struct rt_repeats {
    struct segment segments[1 << SEGMENT_BITS];
    uint16_t sightings[1 << SIGHTING_BITS]; /* a segment is kept only when its hash comes a second time */
    uint64_t replayed;
    int64_t credit;
    int64_t rest_left, last_rest;
};

struct rt_repeats *rt_repeats_create(void)
{
    struct rt_repeats *repeats = aligned_alloc(64, sizeof *repeats);
    if (repeats) {
        memset(repeats, 0, sizeof *repeats);
        repeats->credit = MOST_CREDIT;
    }
    return repeats;
}

uint64_t rt_repeats_replayed(const struct rt_repeats *repeats)
{
    return repeats->replayed;
}

WITH_AVX2 RT_INLINE __m256i load(const uint8_t *bytes)
{
    return _mm256_loadu_si256((const __m256i *)bytes);
}

WITH_AVX2 RT_INLINE uint64_t hash_of(const uint8_t *raw, const struct rt_pt_encoder *encoder)
{
    __m256i sum = load(raw);

#pragma GCC unroll 8
    for (size_t i = VECTOR; i < WINDOW; i += VECTOR)
        sum = _mm256_add_epi64(_mm256_add_epi64(sum, _mm256_slli_epi64(sum, 3)), load(raw + i));
    __m128i half = _mm256_castsi256_si128(sum);
    half = _mm_add_epi64(_mm_add_epi64(half, _mm_slli_epi64(half, 5)), _mm256_extracti128_si256(sum, 1));
    unsigned __int128 product =
        (unsigned __int128)((uint64_t)_mm_extract_epi64(half, 0) + encoder->outcomes + 0x9e3779b97f4a7c15) *
        ((uint64_t)_mm_extract_epi64(half, 1) + encoder->last_ip + 0xc2b2ae3d27d4eb4f);
    return rt_hash((uint64_t)(product >> 64) ^ (uint64_t)product);
}

WITH_AVX2 RT_INLINE bool starts_here(const struct segment *segment, const uint8_t *raw, uint64_t outcomes,
                                     uint64_t last_ip)
{
    if ((segment->before.outcomes ^ outcomes) | (segment->before.last_ip ^ last_ip))
        return false;
    size_t last = segment->raw_size - VECTOR;
    __m256i difference = load(raw + last) ^ load(segment->raw + last);

#pragma GCC unroll 8
    for (size_t i = 0; i < WINDOW; i += VECTOR)
        difference |= load(raw + i) ^ load(segment->raw + i);
    return _mm256_testz_si256(difference, difference);
}

/* Whether each of its returns can be compressed, and each of its calls has room. */
RT_INLINE bool fits_stack(const struct segment *segment, const struct rt_call_window *calls)
{
    uint64_t difference = 0;

    if (calls->last - calls->floor < segment->return_count || calls->ceiling - calls->last < segment->rise)
        return false;
    for (size_t i = 0; i < segment->return_count; i++)
        difference |= (calls->last - i)->return_address ^ segment->returns[i];
    return !difference;
}

/* Finds the size of the segment in `raw`, and what it does to the stack. False if it cannot be kept. */
static bool outline(struct segment *segment)
{
    struct rt_shadow_frame calls[WINDOW / sizeof(struct rt_raw_call) + 1];
    size_t size = 0, count = 0;

    while (size < WINDOW) {
        const uint8_t *record = segment->raw + size;
        uint8_t tag = *record & ~RT_RAW_NOT_TAKEN_MASK;

        if (tag < RT_RAW_CALL) {
            size++;
        } else if (tag == RT_RAW_CALL || tag == RT_RAW_INDIRECT_CALL) {
            calls[count++] = (struct rt_shadow_frame){ rt_raw_return_address(record),
                                                       ((const struct rt_raw_call *)record)->stack };
            segment->rise = RT_MAX((int)segment->rise, (int)count - segment->return_count);
            size += tag == RT_RAW_CALL ? sizeof(struct rt_raw_call) : sizeof(struct rt_raw_indirect_call);
        } else if (tag == RT_RAW_RETURN) {
            uint64_t target = ((const struct rt_raw_branch *)record)->target;
            if (!count && segment->return_count < MOST_FRAMES)
                segment->returns[segment->return_count++] = target;
            else if (!count || calls[--count].return_address != target)
                return false;
            size += sizeof(struct rt_raw_branch);
        } else if (tag == RT_RAW_INDIRECT_JUMP) {
            size += sizeof(struct rt_raw_branch);
        } else {
            return false;
        }
    }
    segment->raw_size = size;
    segment->call_count = count;
    memcpy(segment->calls, calls, RT_MIN(count, MOST_FRAMES) * sizeof *calls);
    return count <= MOST_FRAMES;
}

/* Converts at least the records of a segment, and keeps them in `kept` if it can. */
static const uint8_t *learn(struct rt_converter *converter, const uint8_t *raw, struct segment *kept)
{
    struct rt_pt_encoder *encoder = &converter->encoder;
    struct rt_call_window calls = rt_shadow_stack_window(&converter->callers);
    struct segment segment = { .before = { encoder->outcomes, encoder->last_ip }, .next = kept };
    const uint8_t *packets = encoder->out;

    /* All is taken from this copy, since a program that has gone astray may be writing to the ring. */
    memcpy(segment.raw, raw, sizeof segment.raw);
    if (!outline(&segment) || !fits_stack(&segment, &calls))
        return rt_convert_branches(converter, raw, raw + WINDOW);
    segment.raw[segment.raw_size] = RT_RAW_NEXT_CHUNK;
    rt_convert_branches(converter, segment.raw, segment.raw + segment.raw_size);
    if (encoder->out - packets <= MOST_PACKET_BYTES) {
        segment.packet_size = encoder->out - packets;
        memcpy(segment.packets, packets, segment.packet_size);
        segment.after.outcomes = encoder->outcomes;
        segment.after.last_ip = encoder->last_ip;
        *kept = segment;
    }
    return raw + segment.raw_size;
}

/* Takes `*last`, and those that follow it as they did before. Leaves there the last that it took, or NULL. */
WITH_AVX2 RT_INLINE const uint8_t *replay(struct rt_converter *converter, struct segment **last,
                                          const uint8_t *raw, const uint8_t *last_start)
{
    struct rt_pt_encoder *encoder = &converter->encoder;
    struct rt_call_window calls = rt_shadow_stack_window(&converter->callers);
    uint64_t outcomes = encoder->outcomes, last_ip = encoder->last_ip;
    struct segment *segment = *last, *taken = NULL;
    uint8_t *out = encoder->out;

    for (; raw <= last_start && starts_here(segment, raw, outcomes, last_ip) && fits_stack(segment, &calls);
         taken = segment, segment = segment->next) {
        __builtin_prefetch(raw + RT_RAW_READ_AHEAD);
        __builtin_prefetch(raw + RT_RAW_READ_AHEAD + WINDOW / 2);
#pragma GCC unroll 8
        for (size_t i = 0; i < MOST_PACKET_BYTES; i += VECTOR)
            _mm256_storeu_si256((__m256i *)(out + i), load(segment->packets + i));
        out += segment->packet_size;
        raw += segment->raw_size;
        outcomes = segment->after.outcomes;
        last_ip = segment->after.last_ip;
        calls.last -= segment->return_count;
        for (size_t i = 0; i < segment->call_count; i++) {
            *++calls.last = segment->calls[i];
            __asm__("" : "+r"(calls.last)); /* or the compiler would call memcpy() */
        }
    }
    rt_shadow_stack_close_window(&converter->callers, &calls);
    encoder->out = out;
    encoder->outcomes = outcomes;
    encoder->last_ip = last_ip;
    *last = taken;
    return raw;
}

static const uint8_t *take_unknown(struct rt_converter *converter, const uint8_t *raw, uint64_t hash)
{
    struct rt_repeats *repeats = converter->repeats;
    uint16_t *sighting = &repeats->sightings[hash >> (64 - SIGHTING_BITS)], mark = hash >> 32;

    if (*sighting == mark)
        return learn(converter, raw, &repeats->segments[hash >> (64 - SEGMENT_BITS)]);
    *sighting = mark;
    return rt_convert_branches(converter, raw, raw + WINDOW);
}

static void start_rest(struct rt_repeats *repeats)
{
    repeats->rest_left = repeats->last_rest =
        RT_MIN(RT_MAX(2 * repeats->last_rest, SHORTEST_REST), LONGEST_REST);
    repeats->credit = MOST_CREDIT / 2;
}

WITH_AVX2 const uint8_t *rt_convert_repeats(struct rt_converter *converter, const uint8_t *raw,
                                            const uint8_t *end)
{
    struct rt_repeats *repeats = converter->repeats;
    struct segment *previous = NULL;

    while (repeats->rest_left <= 0 && end - raw >= LONGEST_SEGMENT && *raw < RT_RAW_TIME) {
        uint64_t hash = hash_of(raw, &converter->encoder);
        struct segment *found = &repeats->segments[hash >> (64 - SEGMENT_BITS)], *last = found;
        const uint8_t *next = replay(converter, &last, raw, end - LONGEST_SEGMENT);

        if (last && previous)
            previous->next = found;
        previous = last;
        repeats->replayed += next - raw;
        repeats->credit += next - raw - SEARCH_COST;
        next = last ? next : take_unknown(converter, raw, hash);
        if (repeats->credit < 0) {
            start_rest(repeats);
        } else if (repeats->credit >= MOST_CREDIT) {
            repeats->credit = MOST_CREDIT;
            repeats->last_rest = 0;
        }
        if (next - raw < WINDOW)
            return next;
        raw = next;
    }
    const uint8_t *next = rt_convert_branches(converter, raw, end);
    repeats->rest_left -= repeats->rest_left > 0 ? next - raw : 0;
    return next;
}
