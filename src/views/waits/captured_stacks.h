/*
 * Stacks as they were at some moments of a pass. A stack that began before the trace learns its outer frames
 * only later, so a capture becomes a list of functions only when the pass is over.
 */
#ifndef RT_VIEWS_WAITS_CAPTURED_STACKS_H
#define RT_VIEWS_WAITS_CAPTURED_STACKS_H

#include "base/interner.h"
#include "callstack/walker.h"

#include <retread/waits.h>

/* The outer frames that a thread's present stack has gained since it was first captured. */
struct rt_outer_chain {
    uint64_t stack_id;
    uint32_t last; /* an index + 1 into `links`, or 0 */
};

struct rt_outer_link {
    uint32_t function, caller; /* `caller` is an index + 1, or 0 while none is known */
};

/* A zeroed one is empty. */
struct rt_captured_stacks {
    struct rt_interner
        captures; /* each is a link's index + 1, or 0, and then function ids, outermost first */
    RT_ARRAY(struct rt_outer_link) links;
    RT_ARRAY(struct rt_outer_chain) chains; /* by thread */

    RT_ARRAY(const struct retread_wait_stack *) of_capture;
    struct rt_interner distinct;
    RT_ARRAY(const struct retread_wait_stack *) by_id;
    struct rt_arena arena;
};

/* A number from 1, or 0 when memory runs out. */
uint32_t rt_capture_stack(struct rt_captured_stacks *stacks, const struct rt_thread *thread);
/* For each frame with RT_FRAME_OUTER. These two give false when memory runs out. */
bool rt_captured_stacks_add_outer(struct rt_captured_stacks *stacks, const struct rt_thread *thread,
                                  const struct rt_frame *frame);
bool rt_captured_stacks_finish(struct rt_captured_stacks *stacks, struct rt_functions *functions);

/* After rt_captured_stacks_finish(). NULL for the capture 0. */
static inline const struct retread_wait_stack *rt_captured_stack(const struct rt_captured_stacks *stacks,
                                                                 uint32_t capture)
{
    return capture ? stacks->of_capture.items[capture - 1] : NULL;
}

void rt_captured_stacks_release(struct rt_captured_stacks *stacks);

#endif
