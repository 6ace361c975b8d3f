/*
 * As many of a run's calls as there is room for. Each call has a rank, and those of the highest ranks are
 * kept. A caller never ranks below its callees, so a call that is kept has all its callers.
 */
#ifndef RT_VIEWS_REPORT_KEPT_CALLS_H
#define RT_VIEWS_REPORT_KEPT_CALLS_H

#include "views/report/cutoff.h"
#include "views/report/output.h"

/* Times are on the timeline's axis: the recording's clock, or without one, the thread's instructions. */
struct rt_kept_call {
    uint64_t start, end;
    uint64_t instructions : 56, flags : 8;
    uint32_t function, depth;
};

enum rt_call_rule {
    RT_KEEP_LONGEST,
    /*
     * Rank N: it is open at a multiple of 2^(N-1). So the kept calls are the stacks at evenly spaced moments.
     * They include every call that is longer than that spacing, and a fair sample of the shorter ones.
     */
    RT_KEEP_SAMPLE,
};

static inline unsigned rt_call_rank(enum rt_call_rule rule, uint64_t start, uint64_t end)
{
    if (rule == RT_KEEP_LONGEST)
        return rt_log_rank(end - start, RT_CUTOFF_BITS);
    return start == end ? 0 : 64 - __builtin_clzll(start ^ end);
}

/* The spacing of the moments at which the calls of a rank and above are open. Rank 0, which is all, has 1. */
static inline uint64_t rt_sample_step(unsigned rank)
{
    return (uint64_t)1 << (RT_MIN(RT_MAX(rank, 1), 64) - 1);
}

struct rt_thread_calls {
    RT_ARRAY(struct rt_kept_call) calls; /* in the order in which they ended */
    RT_ARRAY(uint8_t) group_ranks;       /* made by searches: the highest rank of each full group of calls */
};

/* Zero it, then set `rule` and `room`. */
struct rt_kept_calls {
    enum rt_call_rule rule;
    uint64_t room;
    /* While the cutoff is below `fine_rank`, there is room only for `fine_room`. */
    unsigned fine_rank;
    uint64_t fine_room;
    struct rt_cutoff cutoff;
    uint64_t stored; /* those that are kept, and some that no longer are */
    RT_ARRAY(struct rt_thread_calls) threads;
};

/* Leaves it empty. */
void rt_kept_calls_release(struct rt_kept_calls *kept);

/* A thread's calls must come in the order in which they ended. False when memory runs out. */
bool rt_kept_calls_add(struct rt_kept_calls *kept, uint32_t thread, const struct rt_kept_call *call);

/* Drops those that rank below the cutoff. */
void rt_kept_calls_settle(struct rt_kept_calls *kept);

/* Adds a call whatever its rank, after rt_kept_calls_settle(). No call may then be added in the other way. */
bool rt_kept_calls_append(struct rt_kept_calls *kept, uint32_t thread, const struct rt_kept_call *call);

/* How many of a thread's calls end in a span. */
size_t rt_kept_calls_ending(const struct rt_kept_calls *kept, uint32_t thread, uint64_t from, uint64_t to);

struct rt_call_search {
    uint32_t thread;
    uint64_t from, to; /* both belong to the span */
    unsigned least_rank;
    bool (*visit)(void *context, uint32_t thread, const struct rt_kept_call *call);
    void *context;
};

/* For RT_KEEP_SAMPLE: visits the calls that overlap the span, in order. False if a visit is, or without
 * memory. */
bool rt_kept_calls_search(struct rt_kept_calls *kept, const struct rt_call_search *search);

/* Writes the columns of the calls that are stored, and how they were chosen. `origin` is the axis's zero. */
void rt_kept_calls_write(const struct rt_kept_calls *kept, uint64_t origin, struct rt_report_output *output);

#endif
