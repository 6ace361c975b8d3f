/* Which of a function's calls are the slowest and the median one. */
#include "analysis/selection.h"
#include "analysis/slowest.h"
#include "base/error.h"

enum { NOT_A_CALL = 0 }; /* in a frame's first note, which otherwise is its call's index + 1 */

struct chooser {
    struct rt_walker *walker;
    struct rt_selection *selection;
    RT_ARRAY(struct rt_whole_call) calls; /* `cost` is UINT64_MAX until the call has ended within the trace */
};

bool rt_is_selected_call(struct rt_walker *walker, struct rt_selection *selection,
                         const struct rt_frame *frame)
{
    const struct retread_function *function = rt_function_shown(&walker->facts.functions, frame->function);
    return rt_walker_has(walker, function) && rt_selection_has(selection, function) &&
           rt_frame_is_call(frame);
}

static void enter(void *context, struct rt_thread *thread, struct rt_frame *frame, uint64_t offset)
{
    struct chooser *chooser = context;
    struct rt_whole_call call = { UINT64_MAX, thread->time, thread->instructions, chooser->calls.count,
                                  thread->tid };

    (void)offset;
    /* A coroutine's call goes on where it was suspended, but its time is not its own. */
    frame->notes[0] = NOT_A_CALL;
    if (rt_is_selected_call(chooser->walker, chooser->selection, frame) &&
        rt_walker_has(chooser->walker, RT_PUSH(&chooser->calls, call)))
        frame->notes[0] = chooser->calls.count;
}

static void leave(void *context, struct rt_thread *thread, struct rt_frame *frame)
{
    struct chooser *chooser = context;

    if (frame->notes[0] == NOT_A_CALL ||
        frame->flags & (RETREAD_FRAME_UNFINISHED | RETREAD_FRAME_SUSPENDED | RETREAD_FRAME_ABORTED))
        return;
    struct rt_whole_call *call = &chooser->calls.items[frame->notes[0] - 1];
    call->cost = thread->time - call->start_time;
    call->instructions = thread->instructions - call->instructions;
}

static int compare_calls(const void *left, const void *right)
{
    const struct rt_whole_call *a = left, *b = right;
    return RT_ORDER(a->cost, b->cost) ?: RT_ORDER(a->instructions, b->instructions) ?: RT_ORDER(b->ordinal, a->ordinal);
}

static enum retread_status choose(struct chooser *chooser, struct rt_comparison *comparison,
                                  struct retread_error *error)
{
    static const struct rt_observer observer = { .enter = enter, .leave = leave };
    size_t count = 0;

    RT_TRY(rt_walker_run(chooser->walker, &observer, chooser, true, error));
    RT_TRY(rt_selection_check(chooser->selection, error));
    RT_EACH (call, &chooser->calls) {
        if (call->cost == UINT64_MAX)
            continue;
        call->cost = chooser->walker->timed ? call->cost : call->instructions;
        chooser->calls.items[count++] = *call;
    }
    if (!count)
        return rt_fail(
            error, RETREAD_ERR_NOT_FOUND,
            "no call of '%.300s' both begins and ends within the trace; --function shows the parts "
            "that it holds",
            chooser->selection->name);
    chooser->calls.count = comparison->call_count = count;
    RT_SORT(&chooser->calls, compare_calls);
    comparison->calls[RT_SLOWEST] = chooser->calls.items[count - 1];
    comparison->calls[RT_MEDIAN] = chooser->calls.items[(count - 1) / 2];
    return RETREAD_OK;
}

enum retread_status rt_choose_calls(struct rt_comparison *comparison, struct rt_selection *selection,
                                    struct retread_error *error)
{
    struct chooser chooser = { &comparison->walker, selection };
    enum retread_status status = choose(&chooser, comparison, error);
    RT_RELEASE(&chooser.calls);
    return status;
}
