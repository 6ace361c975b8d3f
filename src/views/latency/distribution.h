/* The costs of any number of calls, in bounded memory: a fine histogram, the slowest calls, and a sample. */
#ifndef RT_VIEWS_LATENCY_DISTRIBUTION_H
#define RT_VIEWS_LATENCY_DISTRIBUTION_H

#include "views/slowest/comparison.h"

enum { RT_LARGEST_CALL_SAMPLE = 1 << 16, RT_COST_BITS = 14, RT_COST_RANGES = 64 - RT_COST_BITS + 1 };

/* Zero it, then set `slowest_wanted`. */
struct rt_distribution {
    uint64_t count, min, max;
    /* Each range is a power of two, in 2^RT_COST_BITS equal steps. The first two have steps of 1. */
    uint64_t *ranges[RT_COST_RANGES];

    size_t slowest_wanted;
    RT_ARRAY(struct rt_known_call) slowest;
    struct retread_measured_call least_slowest; /* a call must be slower to get in; zeroed at first */

    /* All calls while they fit, and then one in 2^halvings, chosen by a hash of its number. */
    RT_ARRAY(struct rt_known_call) sample;
    unsigned halvings;
    rt_call_list ranked; /* the sample, the cheapest first */
};

/* These give false when memory runs out. */
bool rt_distribution_add(struct rt_distribution *distribution, const struct rt_known_call *call);
/* Orders `slowest` and fills `ranked`. The queries below need it. */
bool rt_distribution_finish(struct rt_distribution *distribution);

/* By nearest rank: the index, among `count` in order, of the least that `per_mille` of them do not exceed. */
static inline uint64_t rt_percentile_rank(uint64_t count, unsigned per_mille)
{
    return count / 1000 * per_mille + (count % 1000 * per_mille + 999) / 1000 - 1;
}

uint64_t rt_distribution_percentile(const struct rt_distribution *distribution, unsigned per_mille);
/* How many calls cost less. */
uint64_t rt_distribution_count_below(const struct rt_distribution *distribution, uint64_t cost);

void rt_distribution_release(struct rt_distribution *distribution);

#endif
