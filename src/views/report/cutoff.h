/* Chooses the highest of a stream of ranks, in one pass and in fixed memory. */
#ifndef RT_VIEWS_REPORT_CUTOFF_H
#define RT_VIEWS_REPORT_CUTOFF_H

#include <stdint.h>

/* With 2^bits ranks for each power of two, and one for each value below that. */
static inline unsigned rt_log_rank(uint64_t value, unsigned bits)
{
    unsigned shift = 63 - bits - __builtin_clzll(value | 1U << bits);
    return (shift << bits) + (value >> shift);
}

/* The least value that has a rank; UINT64_MAX if none has. */
static inline uint64_t rt_log_rank_start(unsigned rank, unsigned bits)
{
    unsigned shift = rank >> bits ? (rank >> bits) - 1 : 0;
    return shift + bits > 63 ? UINT64_MAX : (uint64_t)(rank - (shift << bits)) << shift;
}

enum { RT_CUTOFF_BITS = 5, RT_CUTOFF_RANKS = 64 << RT_CUTOFF_BITS };

/* A zeroed one is empty. */
struct rt_cutoff {
    unsigned least; /* rank */
    uint64_t kept;  /* how many have at least that rank */
    uint64_t counts[RT_CUTOFF_RANKS];
};

/* Counts a rank, and raises `least` until at most `room` are kept, but not above `ceiling`. */
static inline void rt_cutoff_add(struct rt_cutoff *cutoff, unsigned rank, uint64_t room, unsigned ceiling)
{
    if (rank < cutoff->least)
        return;
    cutoff->counts[rank]++;
    for (cutoff->kept++; cutoff->kept > room && cutoff->least < ceiling;)
        cutoff->kept -= cutoff->counts[cutoff->least++];
}

#endif
