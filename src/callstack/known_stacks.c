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
    return RT_PUSH(&known->recorded, (struct retread_known_stack){ sample->tid, sample->time, frames, count })
               ? RETREAD_OK
               : rt_fail_memory(error);
}

static enum retread_status read_recorded(struct rt_known_stacks *known,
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

enum retread_status rt_known_stacks_open(struct rt_known_stacks *known,
                                         const struct retread_recording *recording,
                                         const struct retread_calls_options *options,
                                         struct retread_error *error)
{
    if (!options->stacks)
        RT_TRY(read_recorded(known, recording, error));
    known->stacks = options->stacks ?: known->recorded.items;
    known->count = options->stacks ? options->stack_count : known->recorded.count;
    if (!RT_EXTEND(&known->by_thread.next, known->count))
        return rt_fail_memory(error);
    for (size_t i = known->count; i--;) {
        uint64_t *first = rt_map_insert(&known->by_thread.first, (uint32_t)known->stacks[i].tid);
        if (!first)
            return rt_fail_memory(error);
        known->by_thread.next.items[i] = *first;
        *first = i + 1;
    }
    return RETREAD_OK;
}

void rt_known_stacks_release(struct rt_known_stacks *known)
{
    rt_map_release(&known->by_thread.first);
    RT_RELEASE(&known->by_thread.next);
    RT_RELEASE(&known->recorded);
    rt_arena_release(&known->frames);
}
