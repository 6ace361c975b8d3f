#ifndef RT_CALLSTACK_STEPS_H
#define RT_CALLSTACK_STEPS_H

#include "callstack/pass.h"

typedef RT_ARRAY(struct retread_step) rt_steps;

/* For a view's `replay`: `*steps` becomes an rt_steps with all of the batch. Free it with rt_steps_free(). */
bool rt_replay_steps(void *context, struct rt_replay *replay, const struct rt_batch *batch, void **steps);
void rt_steps_free(void *steps);

#endif
