/* Whole stacks that were taken by other means, as at a trigger. They give a snapshot its outer frames. */
#ifndef RT_CALLSTACK_KNOWN_STACKS_H
#define RT_CALLSTACK_KNOWN_STACKS_H

#include "base/arena.h"
#include "base/array.h"
#include "base/map.h"

#include <retread/calls.h>

/* A zeroed one is empty. */
struct rt_known_stacks {
    const struct retread_known_stack *stacks; /* in order of time */
    size_t count;
    /* Leads through each thread's stacks, by their index + 1; 0 ends the way. */
    struct {
        struct rt_map first; /* by tid */
        RT_ARRAY(size_t) next;
    } by_thread;

    RT_ARRAY(struct retread_known_stack) recorded;
    struct rt_arena frames;
};

/* Takes the options' stacks, or else the recording's. Release them even after a failure. */
enum retread_status rt_known_stacks_open(struct rt_known_stacks *known,
                                         const struct retread_recording *recording,
                                         const struct retread_calls_options *options,
                                         struct retread_error *error);
void rt_known_stacks_release(struct rt_known_stacks *known);

#endif
