/* The stacks that a recording holds from its triggers: they give each snapshot its outer frames. */
#ifndef RT_CALLSTACK_KNOWN_STACKS_H
#define RT_CALLSTACK_KNOWN_STACKS_H

#include "base/arena.h"
#include "base/array.h"
#include "base/map.h"

#include <retread/calls.h>

/* A zeroed one is empty. */
struct rt_known_stacks {
    RT_ARRAY(struct retread_known_stack) stacks; /* in order of time */
    struct rt_arena frames;
};

/* Release them even after a failure. */
enum retread_status rt_known_stacks_read(struct rt_known_stacks *known,
                                         const struct retread_recording *recording,
                                         struct retread_error *error);
void rt_known_stacks_release(struct rt_known_stacks *known);

/* Leads through each thread's stacks, by their index + 1; 0 ends the way. A zeroed one is empty. */
struct rt_stacks_by_thread {
    struct rt_map first; /* by tid */
    RT_ARRAY(size_t) next;
};

/* False when memory runs out. */
bool rt_stacks_by_thread_fill(struct rt_stacks_by_thread *index, const struct retread_known_stack *stacks,
                              size_t count);
void rt_stacks_by_thread_release(struct rt_stacks_by_thread *index);

#endif
