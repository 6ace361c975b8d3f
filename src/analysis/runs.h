/* The loop over blocks: it cuts them into runs, within which the stack cannot change. */
#ifndef RT_ANALYSIS_RUNS_H
#define RT_ANALYSIS_RUNS_H

#include "analysis/walker.h"

/* The thread's clock moves at the pace of the walker's slice, if that has one. */
void rt_walk_blocks(struct rt_thread *thread, const struct retread_block *const *blocks, size_t count,
                    uint64_t bias);

#endif
