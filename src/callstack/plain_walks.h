/* The reducer's fast path, for what nearly all code does: calls, returns to where they were made, and tail
 * calls. */
#ifndef RT_CALLSTACK_PLAIN_WALKS_H
#define RT_CALLSTACK_PLAIN_WALKS_H

#include "callstack/runs.h"

enum {
    RT_PLAIN_RUNS = 8,           /* it leaves a walk with more runs to the reducer */
    RT_WALKS_FETCHED_AHEAD = 12, /* so many more must follow the chunk's last walk in its array */
};

/*
 * The transfer at the end of the last run has changed the frames already, and the frame above the top one
 * holds what the next run is compared with: see struct rt_walk_summary. The transfer has no operation yet.
 */
struct rt_plain_state {
    struct rt_stack_op *ops, *op;      /* the chunk's first, and the next one */
    struct rt_plain_frame *base, *top; /* the first stands for all the frames that the join has */
    uint32_t position, run;
    size_t transfer; /* RT_RUN_CALLS, RT_RUN_RETURNS, or 0 for a jump */
};

/* The last operation must have the function that ran last. It starts at the first run of a walk, and goes on
 * up to a run that it cannot take, or to the walk with the index `end`. */
void rt_take_plain_walks(struct rt_plain_state *state, const struct rt_code *code,
                         const struct rt_walk *const *walks, size_t end);

#endif
