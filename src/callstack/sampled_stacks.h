#ifndef RT_CALLSTACK_SAMPLED_STACKS_H
#define RT_CALLSTACK_SAMPLED_STACKS_H

#include <retread/stacks.h>

#include "base/array.h"
#include "base/map.h"

struct retread_stacks {
    const struct retread_recording *recording;
    struct retread_flow_options selection;
    struct retread_sample_reader *reader;
    struct retread_unwinder *unwinder;
    size_t first, next, end; /* the shard's samples */
    RT_ARRAY(struct retread_stack_group) groups;
    struct rt_map group_numbers; /* from 1, by binary and reason */
    uint64_t damaged;
    struct retread_error first_damage;
};

/* Whether the threads and the span of time hold the sample. */
bool rt_stacks_select(const struct retread_stacks *stacks, const struct retread_sample *sample);

/* A sample without a copy of the stack has all the frames that it could have. */
static inline bool rt_stacks_end_early(const struct retread_stack_group *group)
{
    return group->first.reason != RETREAD_UNWIND_COMPLETE && group->first.reason != RETREAD_UNWIND_NO_COPY;
}

#endif
