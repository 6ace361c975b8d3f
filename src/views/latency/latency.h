/* The latency of one function: measure.c finds its calls, summary.c sums them up, and latency.c compares
 * them. */
#ifndef RT_VIEWS_LATENCY_LATENCY_H
#define RT_VIEWS_LATENCY_LATENCY_H

#include "views/latency/distribution.h"

enum { RT_MOST_PERIODS = 16, RT_MOST_BUCKETS = 64 };

struct retread_latency {
    struct retread_flow *flow;
    struct retread_latency_options options;
    struct retread_latency_result result;
    uint64_t instructions; /* in the whole trace */

    struct rt_distribution distribution;
    struct rt_known_call
        numbered[RETREAD_COMPARED_SIDES]; /* those in the options; zeroed until they are found */
    /* Period N holds the calls whose start, shifted right by `period_shift`, is `first_period` + N. */
    struct retread_latency_period periods[RT_MOST_PERIODS];
    uint64_t first_period;
    unsigned period_shift;
    RT_ARRAY(struct retread_latency_caller) callers;
    RT_ARRAY(uint32_t) caller_indexes; /* by function id, or at 0 for none: an index + 1 */

    struct retread_latency_bucket buckets[RT_MOST_BUCKETS];
    RT_ARRAY(struct retread_measured_call) slowest;
    struct rt_comparison comparison;
};

/* Reads the flow, and calls rt_latency_add() for each whole call. */
enum retread_status rt_latency_measure(struct retread_latency *latency, struct retread_error *error);
/* For a pass that starts over. */
void rt_latency_forget_calls(struct retread_latency *latency);

/* These give false when memory runs out. */
bool rt_latency_add(struct retread_latency *latency, const struct rt_known_call *call);
bool rt_latency_sum_up(struct retread_latency *latency);

#endif
