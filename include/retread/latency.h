/* How long the calls of a function took, and what sets the slow ones apart. */
#ifndef RETREAD_LATENCY_H
#define RETREAD_LATENCY_H

#include <retread/calls.h>
#include <retread/profile.h>
#include <retread/quoted_place.h>

#include <stdio.h>

enum retread_measured_call_flag {
    RETREAD_CALL_WAS_SUSPENDED = 1 << 0,
    /* Several suspended calls could have gone on, so its start and its end may be those of different calls.
     */
    RETREAD_CALL_UNCERTAIN = 1 << 1,
    RETREAD_CALL_HAS_ARGUMENTS = 1 << 2,
    RETREAD_CALL_HAS_RESULT = 1 << 3,
};

/* One call, with all its parts if it was suspended. Times are 0 in a trace that has none. */
struct retread_measured_call {
    uint64_t number; /* from 1, in the order in which the calls began */
    uint64_t cost;   /* `duration` or `instructions`, by the weight */
    uint64_t start, end;
    uint64_t duration; /* from start to end, without the recorder's pauses */
    uint64_t waiting;  /* of that: in the kernel, preempted or suspended */
    uint64_t instructions;
    const struct retread_function *function;
    uint64_t offset;                       /* where the call went, in the function's binary */
    const struct retread_function *caller; /* NULL if the call began its stack */
    int32_t tid;                           /* that made the call */
    uint32_t flags;
    uint64_t arguments[RETREAD_ARGUMENT_COUNT], result;
};

/* A comparison sets one call, or a group of calls, beside another. Pairs are indexed by these. */
enum retread_compared_side { RETREAD_SIDE_SLOW, RETREAD_SIDE_USUAL, RETREAD_COMPARED_SIDES };

/* A path of calls below the function. Each figure is the sum over its side's calls. */
struct retread_compared_callee {
    const struct retread_function *function;
    uint32_t depth; /* the function itself has 0 */
    uint64_t cost[RETREAD_COMPARED_SIDES], instructions[RETREAD_COMPARED_SIDES]; /* with its callees */
    uint64_t waiting[RETREAD_COMPARED_SIDES]; /* in its own frame: in the kernel, or suspended */
    uint64_t calls[RETREAD_COMPARED_SIDES];
    uint64_t reached_by[RETREAD_COMPARED_SIDES]; /* how many of the side's calls came here */
};

struct retread_compared_branch {
    struct retread_quoted_place place;
    uint64_t taken[RETREAD_COMPARED_SIDES], not_taken[RETREAD_COMPARED_SIDES];
};

struct retread_comparison {
    uint64_t call_count[RETREAD_COMPARED_SIDES];
    struct retread_measured_call calls[RETREAD_COMPARED_SIDES]; /* of a group, one of its calls */
    uint64_t preempted[RETREAD_COMPARED_SIDES]; /* where the trace went on unbroken; it is in no callee's cost
                                          but the first */
    /* Those that make the difference: depth first, and the greatest difference first. */
    const struct retread_compared_callee *callees;
    size_t callee_count;
    const struct retread_compared_branch *branches; /* conditional ones, the most telling first */
    size_t branch_count;
    /* The branch that leads to the difference in cost, and where each side went from there. */
    bool has_fork;
    bool fork_is_loop; /* both sides went both ways, and the slow one went round more often */
    struct retread_quoted_place fork, after_fork[RETREAD_COMPARED_SIDES];
};

/* A part of the calls. Beyond 65,536 calls in all, `p50` and `p99` come from a sample, and may be missing. */
struct retread_call_share {
    uint64_t calls, total, max;
    uint64_t p50, p99;
    bool has_percentiles;
};

struct retread_latency_bucket {
    uint64_t from, until, calls; /* costs; `until` is left out */
};

struct retread_latency_period {
    uint64_t from, until; /* when its calls began; without time, their numbers */
    struct retread_call_share share;
};

struct retread_latency_caller {
    const struct retread_function *function; /* NULL for the calls that began their stacks */
    struct retread_call_share share;
};

struct retread_latency_result {
    const struct retread_function *function; /* that of the slowest call, if the name means several */
    enum retread_weight weight;
    bool timed;
    uint64_t calls;                /* that begin and end within the trace. All that follows is about these */
    uint64_t suspended, uncertain; /* how many of them */
    uint64_t not_whole;            /* other calls, which the trace's edge or a gap has cut */
    uint64_t longest_not_whole;    /* the cost of the part that the trace holds */
    /* By nearest rank. Beyond 65,536 calls, a percentile above 32,767 may be up to 0.007% too low. */
    uint64_t min, p50, p90, p99, p999, max, total;
    uint64_t running, waiting, paused; /* sums of time; the first two add up to the calls' durations */

    const struct retread_latency_bucket *buckets;
    size_t bucket_count;
    const struct retread_latency_period *periods;
    size_t period_count;
    const struct retread_latency_caller *callers; /* by falling total */
    size_t caller_count;
    const struct retread_measured_call *slowest; /* the slowest first */
    size_t slowest_count;

    uint64_t tail_calls;                         /* the slowest hundredth, which a comparison may sample */
    const struct retread_comparison *comparison; /* NULL if there was nothing to compare */
};

enum retread_latency_comparison {
    RETREAD_COMPARE_TAIL,    /* the slowest hundredth of the calls with those between the quartiles */
    RETREAD_COMPARE_SLOWEST, /* the slowest call with the median one */
    RETREAD_COMPARE_NUMBERS, /* the two calls in `numbers` */
    RETREAD_COMPARE_NOTHING, /* this saves reading the flow a second time */
};

enum retread_latency_weight {
    RETREAD_LATENCY_TIME_IF_ANY,
    RETREAD_LATENCY_TIME,
    RETREAD_LATENCY_INSTRUCTIONS,
};

enum { RETREAD_MOST_SLOWEST_CALLS = 10000 };

struct retread_latency_options {
    size_t size;
    const char *function;
    enum retread_latency_weight weight;
    enum retread_latency_comparison comparison;
    uint64_t numbers[RETREAD_COMPARED_SIDES];
    uint64_t slowest_count;                    /* how many to list; 0 for 10 */
    const struct retread_calls_options *calls; /* may be NULL */
};

struct retread_latency;

/*
 * Rewinds the flow and reads it. The flow must outlive the result. RETREAD_ERR_NOT_FOUND if the trace holds
 * no whole call of the function.
 */
RETREAD_API enum retread_status retread_latency_create(struct retread_flow *flow,
                                                       const struct retread_latency_options *options,
                                                       struct retread_latency **latency,
                                                       struct retread_error *error);
RETREAD_API void retread_latency_destroy(struct retread_latency *latency);

RETREAD_API const struct retread_latency_result *
retread_latency_result(const struct retread_latency *latency);

/* Of a comparison of two single calls, it writes only that. */
RETREAD_API enum retread_status retread_latency_write(const struct retread_latency *latency,
                                                      enum retread_calls_format format, FILE *stream,
                                                      struct retread_error *error);

#endif
