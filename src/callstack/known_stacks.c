#include "callstack/known_stacks.h"

#include "base/error.h"
#include "recording/perf/format.h"

#include <retread/stacks.h>

/*
 * The call chains of the emulator's triggers are exact. Any other comes from frame pointers, and may skip a
 * caller, so only a copy of the stack will do.
 */
static bool is_trustworthy(const struct retread_sample *sample)
{
    if (sample->event_config[1] == RT_PERF_TRIGGER_CONFIG)
        return true;
    return (sample->flags & RETREAD_SAMPLE_HAS_TRACE) && sample->stack_size;
}

static enum retread_status add_stack(struct rt_known_stacks *known, struct retread_unwinder *unwinder,
                                     const struct retread_sample *sample, struct retread_error *error)
{
    struct retread_unwind_stack stack;
    size_t count = 0;

    RT_TRY(retread_unwind_sample(unwinder, sample, &stack, error));
    struct retread_location *frames = rt_arena_alloc(&known->frames, (stack.count + 1) * sizeof *frames);
    if (!frames)
        return rt_fail_memory(error);
    for (size_t i = 0; i < stack.count; i++)
        if (!stack.frames[i].in_kernel)
            frames[count++] = retread_location_of_frame(&stack.frames[i]);
    return RT_PUSH(&known->stacks, (struct retread_known_stack){ sample->tid, sample->time, frames, count })
               ? RETREAD_OK
               : rt_fail_memory(error);
}

enum retread_status rt_known_stacks_read(struct rt_known_stacks *known,
                                         const struct retread_recording *recording,
                                         struct retread_error *error)
{
    struct retread_sample_reader *reader = NULL;
    struct retread_unwinder *unwinder = NULL;
    const struct retread_sample *sample;
    size_t count = retread_sample_count(recording);

    if (!count)
        return RETREAD_OK;
    enum retread_status status = retread_sample_reader_create(recording, &reader, error);
    status = status ?: retread_unwinder_create(retread_recording_image(recording), &unwinder, error);
    for (size_t i = 0; status == RETREAD_OK && i < count; i++) {
        status = retread_sample_read(reader, i, &sample, error);
        if (status == RETREAD_ERR_FORMAT)
            status = RETREAD_OK; /* a damaged sample costs only its own frames */
        else if (status == RETREAD_OK && is_trustworthy(sample))
            status = add_stack(known, unwinder, sample, error);
    }
    retread_unwinder_destroy(unwinder);
    retread_sample_reader_destroy(reader);
    return status;
}

void rt_known_stacks_release(struct rt_known_stacks *known)
{
    RT_RELEASE(&known->stacks);
    rt_arena_release(&known->frames);
}

bool rt_stacks_by_thread_fill(struct rt_stacks_by_thread *index, const struct retread_known_stack *stacks,
                              size_t count)
{
    rt_stacks_by_thread_release(index);
    if (!RT_EXTEND(&index->next, count))
        return false;
    for (size_t i = count; i--;) {
        uint64_t *first = rt_map_insert(&index->first, (uint32_t)stacks[i].tid);
        if (!first)
            return false;
        index->next.items[i] = *first;
        *first = i + 1;
    }
    return true;
}

void rt_stacks_by_thread_release(struct rt_stacks_by_thread *index)
{
    rt_map_release(&index->first);
    RT_RELEASE(&index->next);
}
