#include "callstack/step_values.h"

static void take_event(struct rt_step_values *values, const struct retread_event *event, uint64_t moment)
{
    if (event->type == RETREAD_EVENT_ARGUMENT && event->argument.index < RETREAD_ARGUMENT_COUNT) {
        values->latest.arguments[event->argument.index] = event->argument.value;
        values->arguments_at = moment;
    } else if (event->type == RETREAD_EVENT_RESULT) {
        values->latest.result = event->value;
        values->result_at = moment;
    }
}

bool rt_step_values_take(struct rt_step_values *values, const struct retread_step *step,
                         struct rt_kept_values *call)
{
    uint64_t moment = step->instructions + 1;

    *call = (struct rt_kept_values){ 0 };
    values->arguments_at = values->arguments_at < moment ? 0 : values->arguments_at;
    values->result_at = values->result_at < moment ? 0 : values->result_at;
    if (step->kind == RETREAD_STEP_RECORD && step->record->kind == RETREAD_RECORD_EVENT)
        take_event(values, step->record->event, moment);
    if (step->kind > RETREAD_STEP_LEAVE || step->is_inlined)
        return true;

    if (step->kind == RETREAD_STEP_ENTER) {
        if (values->arguments_at != moment || step->flags & (RETREAD_FRAME_RESUMED | RETREAD_FRAME_HANDLER))
            return true;
        values->arguments_at = 0;
        *call = values->latest;
        call->offset = step->offset;
        call->depth = step->depth;
        call->has_arguments = true;
        return RT_PUSH(&values->open, *call);
    }
    if (values->open.count && values->open.items[values->open.count - 1].depth == step->depth)
        *call = values->open.items[--values->open.count];
    /* The frames of its tail calls end at the same moment, but the result is the recorded function's. */
    call->result = values->latest.result;
    call->has_result =
        values->result_at == moment && step->flags < RETREAD_FRAME_UNFINISHED &&
        (call->has_arguments || step->flags & (RETREAD_FRAME_INFERRED | RETREAD_FRAME_RESUMED) ||
         step->clipped & RETREAD_CLIPPED_START);
    return true;
}
