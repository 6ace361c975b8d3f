/*
 * Whole return stacks at PSBs. Where returns are compressed across PSBs, each chunk depends on the one before
 * it, and without these each would decode the trace again from its start.
 */
#ifndef RT_FLOW_STEP_CHECKPOINTS_H
#define RT_FLOW_STEP_CHECKPOINTS_H

#include "base/array.h"
#include "flow/step/stepper.h"

#include <pthread.h>

struct rt_checkpoint {
    size_t stretch;
    uint64_t offset;
    struct rt_return_stack returns;
};

/* Shared by threads. */
struct rt_checkpoints {
    pthread_mutex_t lock;
    RT_ARRAY(struct rt_checkpoint) known;
};

void rt_checkpoints_init(struct rt_checkpoints *checkpoints);
void rt_checkpoints_release(struct rt_checkpoints *checkpoints);

/* One for which there is no memory is left out; that costs only time. */
void rt_checkpoints_add(struct rt_checkpoints *checkpoints, const struct rt_checkpoint *checkpoint);

/* The newest one at or before the offset; else the stretch's start, where the stack is empty. */
struct rt_checkpoint rt_checkpoints_before(struct rt_checkpoints *checkpoints, size_t stretch,
                                           uint64_t offset);

#endif
