/* How long each function's calls took, and when they began. Each worker fills one, and they are merged. */
#ifndef RT_VIEWS_REPORT_LATENCIES_H
#define RT_VIEWS_REPORT_LATENCIES_H

#include "views/report/kept_calls.h"
#include "views/report/names.h"

enum { RT_LATENCY_BITS = 2, RT_LONGEST_CALLS = 4, RT_MOST_PERIODS = 1024 };

struct rt_example_call {
    uint64_t start, duration;
    uint64_t instructions : 56, flags : 8;
    int32_t tid;
    uint32_t depth;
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

/* False when memory runs out, here and below. */
bool rt_latencies_add(struct rt_latencies *latencies, int32_t tid, const struct rt_kept_call *call);

/* The result, and the numbers that it gives to functions, are the same however the calls were divided. */
bool rt_latencies_merge(struct rt_latencies *merged, const struct rt_latencies *parts, size_t count,
                        struct rt_functions *functions, struct rt_function_numbers *numbers);

/* `threads` leads from a tid to a thread's number + 1. */
void rt_latencies_write(const struct rt_latencies *merged, const struct rt_map *threads, uint64_t origin,
                        struct rt_report_output *output);

#endif
