/* How long each function's calls took, and when they began. Each worker fills one, and they are merged. */
#ifndef RT_VIEWS_REPORT_LATENCIES_H
#define RT_VIEWS_REPORT_LATENCIES_H

#include "views/report/kept_calls.h"
#include "views/report/names.h"

enum { RT_LATENCY_BITS = 2, RT_LONGEST_CALLS = 4, RT_MOST_PERIODS = 1024 };

/* The flags of a frame whose start or end was not seen. */
enum {
    RT_PARTIAL_CALL =
        RETREAD_FRAME_INFERRED | RETREAD_FRAME_RESUMED | RETREAD_FRAME_UNFINISHED | RETREAD_FRAME_SUSPENDED
};

struct rt_example_call {
    uint64_t start, duration; /* without the recorder's pauses */
    uint64_t instructions : 56, flags : 8;
    int32_t tid;
    uint32_t depth;
    uint64_t paused;
};

/* The calls that began in one period: a time >> rt_latencies.shift. */
struct rt_call_period {
    uint64_t period, count;
};

struct rt_function_latency {
    RT_ARRAY(struct rt_latency_bucket {
        uint64_t count;
        struct rt_example_call longest;
    })
    buckets; /* by rt_log_rank() of the duration; only of calls whose start and end were both seen */
    RT_ARRAY(struct rt_call_period) periods;
    struct rt_example_call longest[RT_LONGEST_CALLS];
    size_t longest_count;
};

/* Zero it, then perhaps set `has_periods`. */
struct rt_latencies {
    RT_ARRAY(struct rt_function_latency) functions; /* by id; in a merged one, by the report's number */
    bool has_periods;
    bool is_started;
    unsigned shift;
    uint64_t first, last; /* of the calls' starts */
};

/* Leaves it empty. */
void rt_latencies_release(struct rt_latencies *latencies);

RT_INLINE bool rt_is_plainly_shorter(uint64_t start, uint64_t duration, const struct rt_example_call *other)
{
    return duration < other->duration + (start > other->start);
}

/* False when memory runs out, here and in the merge. */
bool rt_latencies_add_slowly(struct rt_latencies *latencies, uint32_t function,
                             const struct rt_example_call *call);

/*
 * Counts a call if it sets no record and begins no period, as nearly all do; otherwise it gives false, and
 * rt_latencies_add_slowly() must take it.
 */
RT_INLINE bool rt_latencies_add_quickly(struct rt_latencies *latencies, uint32_t function, uint64_t start,
                                        uint64_t duration, unsigned flags)
{
    if (function >= latencies->functions.count || flags & RT_PARTIAL_CALL)
        return false;
    struct rt_function_latency *own = &latencies->functions.items[function];
    size_t rank = rt_log_rank(duration, RT_LATENCY_BITS);

    if (rank >= own->buckets.count || own->longest_count < RT_LONGEST_CALLS)
        return false;
    struct rt_latency_bucket *bucket = &own->buckets.items[rank];
    const struct rt_example_call *last = &own->longest[RT_LONGEST_CALLS - 1];
    if (!bucket->count || !rt_is_plainly_shorter(start, duration, &bucket->longest) ||
        !rt_is_plainly_shorter(start, duration, last))
        return false;
    if (latencies->has_periods) {
        struct rt_call_period *latest = &own->periods.items[own->periods.count - 1];
        if (latest->period != start >> latencies->shift)
            return false;
        latest->count++;
    }
    bucket->count++;
    return true;
}

/* The result, and the numbers that it gives to functions, are the same however the calls were divided. */
bool rt_latencies_merge(struct rt_latencies *merged, const struct rt_latencies *parts, size_t count,
                        struct rt_functions *functions, struct rt_function_numbers *numbers);

/* `threads` leads from a tid to a thread's number + 1. */
void rt_latencies_write(const struct rt_latencies *merged, const struct rt_map *threads, uint64_t origin,
                        struct rt_report_output *output);

#endif
