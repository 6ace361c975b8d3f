/* The packet before a PSB can end in the PSB's own pattern, so a PSB is the last 16 bytes of a run of it. */
#include "packet/packet.h"

enum { PAIR = RT_PSB_WORD & 0xffff, STRIDE = 8 };

static bool is_pair(const uint8_t *bytes, size_t size, size_t at)
{
    return at + 2 <= size && rt_load(bytes + at, 2) == PAIR;
}

static bool is_psb(const uint8_t *bytes, size_t size, size_t at)
{
    return size - at >= RT_PSB_SIZE && rt_load(bytes + at, 8) == RT_PSB_WORD &&
           rt_load(bytes + at + 8, 8) == RT_PSB_WORD && !is_pair(bytes, size, at + RT_PSB_SIZE);
}

/* Whether any of eight words is the pattern, in either phase, or differs from it only in its top bits. */
static bool may_hold_pattern(const uint8_t *bytes)
{
    typedef uint32_t words __attribute__((vector_size(16)));
    words any = { 0 };

#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++) {
        words four;
        memcpy(&four, bytes + i * sizeof four, sizeof four);
        any |= (words)((four | 0x80808080) == 0x82828282);
    }
    uint64_t halves[2];
    memcpy(halves, &any, sizeof halves);
    return halves[0] | halves[1];
}

size_t rt_psb_next(const uint8_t *bytes, size_t size, size_t from)
{
    /* Every PSB holds a whole word at some multiple of the stride from here. */
    for (size_t at = from; at < size && size - at >= STRIDE;) {
        if (size - at >= 64 && !may_hold_pattern(bytes + at)) {
            at += 64;
            continue;
        }
        for (size_t stop = RT_MIN(at + 64, size - STRIDE + 1); at < stop; at += STRIDE) {
            uint64_t word = rt_load(bytes + at, STRIDE);
            if (word != RT_PSB_WORD && word != __builtin_bswap64(RT_PSB_WORD))
                continue;
            size_t end = at + (word != RT_PSB_WORD);
            while (is_pair(bytes, size, end))
                end += 2;
            if (end - from >= RT_PSB_SIZE && is_psb(bytes, size, end - RT_PSB_SIZE))
                return end - RT_PSB_SIZE;
        }
    }
    return size;
}

size_t rt_psb_previous(const uint8_t *bytes, size_t size, size_t before)
{
    for (size_t at = RT_MIN(before, size); at--;)
        if (bytes[at] == RT_OP_EXTENDED && is_psb(bytes, size, at))
            return at;
    return size;
}
