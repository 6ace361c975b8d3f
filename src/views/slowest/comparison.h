/* Sets some calls of a function beside others: watch.c sees what they did, and explain.c what differs. */
#ifndef RT_VIEWS_SLOWEST_COMPARISON_H
#define RT_VIEWS_SLOWEST_COMPARISON_H

#include "symbolize/quoted_place.h"
#include "views/profile/paths.h"

#include <retread/latency.h>

enum {
    RT_MOST_CALLEES_SHOWN = 40,
    RT_MOST_BRANCHES_SHOWN = 10,
    RT_LEAST_CALLEE_SHARE = 50, /* a callee is shown if it makes one part in so many of the difference */
    RT_INSTRUCTIONS_FOR_A_SEEK = 4000000, /* going to a moment costs about as much as decoding so many */
    RT_FUNCTION_NODE = 1,                 /* of the compared function itself */
};

/* A call, with what finds it again in a later pass. */
struct rt_known_call {
    struct retread_measured_call shown;
    uint64_t start_instructions;
    uint32_t start_thread;
};

typedef RT_ARRAY(const struct rt_known_call *) rt_call_list;

/* What the calls did in one path of calls. */
struct rt_compared_node {
    struct retread_compared_callee callee; /* its cost and instructions are its own until the pass is over */
    uint64_t own_instructions[RETREAD_COMPARED_SIDES];
    uint64_t first_seen; /* on the slow side, by the count of the events that were seen; 0 for never */
    uint32_t last_watch;
};

/* One way out of a conditional or indirect branch, in one path of calls. */
struct rt_compared_edge {
    const struct retread_block *from, *to;
    uint64_t runs[RETREAD_COMPARED_SIDES];
    uint64_t first_seen;
    uint32_t node; /* may be 0, for all the paths to which the usual side never came */
};

/* Zero it, then set the first five fields. */
struct rt_comparison {
    struct retread_flow *flow;
    const struct retread_calls_options *options;
    uint64_t trace_instructions;
    bool by_time;
    rt_call_list calls[RETREAD_COMPARED_SIDES];

    struct rt_paths paths; /* their rows are functions */
    RT_ARRAY(struct rt_compared_node) nodes;
    RT_ARRAY(struct rt_compared_edge) edges;

    struct retread_comparison shown;
    struct retread_compared_callee callees[RT_MOST_CALLEES_SHOWN];
    struct retread_compared_branch branches[RT_MOST_BRANCHES_SHOWN];
    struct rt_places places;
};

/* Reads the flow, and fills in the paths, nodes and edges. */
enum retread_status rt_comparison_watch(struct rt_comparison *comparison, struct retread_error *error);
/* Fills in `shown`. False when memory runs out. */
bool rt_comparison_explain(struct rt_comparison *comparison);
void rt_comparison_release(struct rt_comparison *comparison);

/* How much more an average call of the slow side has than one of the other; negative if less. */
static inline double rt_excess(const struct retread_comparison *comparison,
                               const uint64_t sums[RETREAD_COMPARED_SIDES])
{
    return (double)sums[RETREAD_SIDE_SLOW] / (double)comparison->call_count[RETREAD_SIDE_SLOW] -
           (double)sums[RETREAD_SIDE_USUAL] / (double)comparison->call_count[RETREAD_SIDE_USUAL];
}

#endif
