/* Follows a thread's calls up to one of its instructions. */
#include "views/traced_stack/traced_stack.h"

#include "base/error.h"

enum retread_status rt_traced_stack_at(struct retread_flow *flow, uint64_t number, struct retread_location at,
                                       struct rt_places *places, struct rt_arena *arena,
                                       struct retread_traced_stack *stack, struct retread_error *error)
{
    RT_ARRAY(struct rt_unnamed_frame) frames = { 0 };
    struct retread_calls *calls;
    const struct retread_step *step;
    size_t count;
    enum retread_status status = retread_calls_open(flow, NULL, &calls, error);

    while (!status && !(status = retread_calls_next(calls, &step, &count, error))) {
        for (; !status && count--; step++) {
            if (step->instructions > number)
                status = RETREAD_END;
            else if (step->kind == RETREAD_STEP_LEAVE)
                frames.count--;
            else if (step->kind == RETREAD_STEP_ENTER &&
                     !RT_PUSH(&frames, (struct rt_unnamed_frame){ { step->function->binary, step->offset },
                                                                  .flags = step->flags }))
                status = rt_fail_memory(error);
        }
    }
    if (status == RETREAD_END && frames.count) {
        frames.items[frames.count - 1].at = at;
        frames.items[frames.count - 1].has_address = true;
    }
    if (status == RETREAD_END)
        status = rt_traced_stack_make(frames.items, frames.count, places, arena, stack)
                     ? RETREAD_OK
                     : rt_fail_memory(error);
    retread_calls_close(calls);
    RT_RELEASE(&frames);
    return status;
}
