/* Which of a function's calls are the slowest and the median one. */
#include "base/error.h"
#include "symbolize/selection.h"
#include "views/slowest/slowest.h"

enum { NOT_A_CALL = 0 }; /* in a frame's first note, which otherwise is its call's index + 1 in `open` */

struct chooser {
    struct rt_walker *walker;
    struct rt_selection *selection;
    uint64_t ordinal;
    RT_ARRAY(struct rt_whole_call) open;
    RT_ARRAY(size_t) vacant; /* indexes into `open` */
    struct rt_call_ranking ranking;
    enum retread_status status; /* of the ranking */
    struct retread_error error;
};

bool rt_is_selected_call(struct rt_walker *walker, struct rt_selection *selection,
                         const struct rt_frame *frame)
{
    const struct retread_function *function =
        rt_function_shown(&walker->block_infos.functions, frame->function);
    return rt_walker_has(walker, function) && rt_selection_has(selection, function) &&
           rt_frame_is_call(frame);
}

static void enter(void *context, struct rt_thread *thread, struct rt_frame *frame, uint64_t offset)
{
    struct chooser *chooser = context;

    (void)offset;
    /* A coroutine's call goes on where it was suspended, but its time is not its own. */
    frame->notes[0] = NOT_A_CALL;
    if (!rt_is_selected_call(chooser->walker, chooser->selection, frame))
        return;
    size_t index =
        chooser->vacant.count ? chooser->vacant.items[--chooser->vacant.count] : chooser->open.count;
    if (!rt_walker_has(chooser->walker, RT_EXTEND(&chooser->open, index + 1)))
        return;
    chooser->open.items[index] =
        (struct rt_whole_call){ 0, thread->time, thread->instructions, chooser->ordinal++, thread->tid };
    frame->notes[0] = index + 1;
}

static void leave(void *context, struct rt_thread *thread, struct rt_frame *frame)
{
    struct chooser *chooser = context;

    if (frame->notes[0] == NOT_A_CALL ||
        !rt_walker_has(chooser->walker, RT_PUSH(&chooser->vacant, frame->notes[0] - 1)) ||
        frame->flags & (RETREAD_FRAME_UNFINISHED | RETREAD_FRAME_SUSPENDED | RETREAD_FRAME_ABORTED))
        return;
    struct rt_whole_call call = chooser->open.items[frame->notes[0] - 1];
    call.cost = thread->time - call.start_time;
    call.instructions = thread->instructions - call.instructions;
    chooser->status = chooser->status ?: rt_call_ranking_add(&chooser->ranking, call, &chooser->error);
    if (chooser->status)
        chooser->walker->failure = chooser->status;
}

static enum retread_status choose(struct chooser *chooser, struct rt_comparison *comparison,
                                  struct retread_error *error)
{
    static const struct rt_observer observer = { .enter = enter, .leave = leave };
    const struct rt_call_ranking *ranking = &chooser->ranking;
    enum retread_status status = rt_walker_run(chooser->walker, &observer, chooser, true, error);

    if (chooser->status)
        return rt_fail(error, chooser->status, "%s", chooser->error.message);
    RT_TRY(status);
    RT_TRY(rt_selection_check(chooser->selection, error));
    if (!ranking->count)
        return rt_fail(
            error, RETREAD_ERR_NOT_FOUND,
            "no call of '%.300s' both begins and ends within the trace; --function shows the parts "
            "that it holds",
            chooser->selection->name);
    comparison->call_count = ranking->count;
    comparison->calls[RT_SLOWEST] = ranking->costliest;
    RT_TRY(rt_call_ranking_find(ranking, (ranking->count - 1) / 2, &comparison->calls[RT_MEDIAN], error));
    for (int side = 0; side < RT_SIDES && !chooser->walker->timed; side++)
        comparison->calls[side].cost = comparison->calls[side].instructions;
    return RETREAD_OK;
}

enum retread_status rt_choose_calls(struct rt_comparison *comparison, struct rt_selection *selection,
                                    struct retread_error *error)
{
    struct chooser chooser = { &comparison->walker, selection };
    enum retread_status status = choose(&chooser, comparison, error);

    RT_RELEASE(&chooser.open);
    RT_RELEASE(&chooser.vacant);
    rt_call_ranking_release(&chooser.ranking);
    return status;
}
