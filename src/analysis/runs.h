/* The loop over blocks: it cuts them into runs, within which the stack cannot change. */
#ifndef RT_ANALYSIS_RUNS_H
#define RT_ANALYSIS_RUNS_H

#include "analysis/walker.h"

/* Without a pace, the thread's time stands still. */
void rt_walk_blocks(struct rt_thread *thread, const struct retread_block *const *blocks, size_t count,
                    uint64_t bias, const struct rt_pace *pace);

#endif
