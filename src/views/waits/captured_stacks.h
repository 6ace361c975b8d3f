/* The distinct stacks at which threads waited or woke others. */
#ifndef RT_VIEWS_WAITS_CAPTURED_STACKS_H
#define RT_VIEWS_WAITS_CAPTURED_STACKS_H

#include "base/interner.h"
#include "callstack/replay.h"

#include <retread/waits.h>

/* A zeroed one is empty. */
struct rt_captured_stacks {
    struct rt_interner captures; /* each is function ids, outermost first */
    RT_ARRAY(struct retread_wait_stack) shown;
    struct rt_arena arena;
};

/* A number from 1, or 0 when memory runs out. */
uint32_t rt_capture_stack(struct rt_captured_stacks *stacks, const struct rt_replay *replay,
                          const struct rt_open_frame *top);
/* False when memory runs out. */
bool rt_captured_stacks_finish(struct rt_captured_stacks *stacks, struct rt_functions *functions);

/* After rt_captured_stacks_finish(). NULL for the capture 0. */
static inline const struct retread_wait_stack *rt_captured_stack(const struct rt_captured_stacks *stacks,
                                                                 uint32_t capture)
{
    return capture ? &stacks->shown.items[capture - 1] : NULL;
}

void rt_captured_stacks_release(struct rt_captured_stacks *stacks);

#endif
