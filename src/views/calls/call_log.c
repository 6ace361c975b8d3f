#include "views/calls/call_log.h"

#include "base/error.h"
#include "flow/flow.h"

static const uint64_t NO_ROW = UINT64_MAX;

enum {
    /* More of the last calls than this go to the temporary file, like a whole list. */
    MOST_LAST_CALLS_IN_MEMORY = 1 << 18,
};

static bool is_counted(const struct rt_call *call)
{
    return call->function && !call->is_only_caller;
}

/* Drops the rows that are neither among the last nor their callers. An open call may yet be taken back. */
static void keep_last(struct rt_call_thread *thread, uint64_t last)
{
    struct rt_call *rows = thread->rows.latest.items;
    size_t count = thread->rows.count, kept = count, open = thread->open.count;
    uint64_t wanted = last + open;
    uint32_t level = UINT32_MAX;

    for (size_t i = count; i-- && level;) {
        if (!wanted && (!rows[i].function || rows[i].level >= level))
            continue;
        wanted -= wanted && is_counted(&rows[i]);
        level = wanted ? UINT32_MAX : rows[i].level;
        while (open && thread->open.items[open - 1].row > i)
            open--;
        rows[--kept] = rows[i];
        if (open && thread->open.items[open - 1].row == i)
            thread->open.items[--open].row = kept;
    }
    RT_EACH (call, &thread->open)
        call->row -= call->row == NO_ROW ? 0 : kept;
    thread->rows.count = thread->rows.latest.count = count - kept;
    memmove(rows, rows + kept, (count - kept) * sizeof *rows);
}

static enum retread_status append(struct rt_call_log *log, struct rt_call_thread *thread,
                                  const struct rt_call *call, struct retread_error *error)
{
    if (log->store.stays_in_memory && thread->rows.count > thread->next_trimming) {
        keep_last(thread, log->view->last);
        thread->next_trimming = 2 * thread->rows.count + RT_CALLS_A_PAGE;
    }
    return rt_call_rows_append(&log->store, &thread->rows, call, error);
}

static enum retread_status take_record(struct rt_call_log *log, struct rt_call_thread *thread,
                                       const struct retread_step *step, struct retread_error *error)
{
    const struct retread_record *record = step->record;
    struct rt_call row = { .start = { step->time, ++log->sequence }, .end = step->time };

    if (record->kind == RETREAD_RECORD_EVENT || log->view->function ||
        log->view->format != RETREAD_CALLS_TEXT)
        return RETREAD_OK;
    row.gap_cause = record->kind == RETREAD_RECORD_GAP ? record->gap->cause : RT_NEW_SNAPSHOT;
    return append(log, thread, &row, error);
}

static enum retread_status begin_call(struct rt_call_log *log, struct rt_call_thread *thread,
                                      const struct retread_step *step, struct rt_step_detail detail,
                                      struct retread_error *error)
{
    const struct retread_calls_view *view = log->view;

    log->has_frames = true;
    if (!thread->open.count && view->function && !rt_selection_has(&log->selection, step->function))
        return RETREAD_OK;
    bool has_row = !view->levels || thread->open.count < view->levels;
    if (has_row)
        RT_TRY(append(log, thread,
                      &(struct rt_call){ step->function,
                                         { step->time, detail.is_earlier ? 0 : ++log->sequence },
                                         .offset = step->offset,
                                         detail.call_site,
                                         step->depth,
                                         thread->open.count },
                      error));
    return RT_PUSH(&thread->open, (struct rt_open_call){ has_row ? thread->rows.count - 1 : NO_ROW })
               ? RETREAD_OK
               : rt_fail_memory(error);
}

static enum retread_status end_call(struct rt_call_log *log, struct rt_call_thread *thread,
                                    const struct retread_step *step, const struct rt_kept_values *values,
                                    struct retread_error *error)
{
    const struct retread_calls_view *view = log->view;
    struct rt_open_call open = thread->open.items[--thread->open.count];
    uint64_t duration = step->time - step->start_time;
    bool is_selected =
        !view->selects_value || rt_values_hold(rt_call_values_of(values, step->function), view->value);
    struct rt_call copy, *call;

    if (thread->open.count)
        thread->open.items[thread->open.count - 1].callee_time += duration;
    if (open.row == NO_ROW)
        return RETREAD_OK;
    if (duration < view->min_duration || (!is_selected && open.row + 1 == thread->rows.count))
        return rt_call_rows_truncate(&log->store, &thread->rows, open.row, error);

    RT_TRY(rt_call_rows_get(&log->store, &thread->rows, open.row, &copy, &call, error));
    call->end = step->time;
    call->self_time = duration - RT_MIN(open.callee_time, duration);
    call->instructions = step->instructions - step->start_instructions;
    call->flags = rt_step_flags(step);
    call->is_only_caller = !is_selected;
    if (values->has_arguments || values->has_result) {
        if (!RT_PUSH(&log->store.values, *values))
            return rt_fail_memory(error);
        call->values = log->store.values.count;
    }
    return call == &copy ? rt_call_rows_put(&log->store, &thread->rows, open.row, call, error) : RETREAD_OK;
}

static enum retread_status take_step(struct rt_call_log *log, const struct retread_step *step,
                                     struct rt_step_detail detail, struct retread_error *error)
{
    if (!RT_EXTEND(&log->threads, (size_t)step->thread + 1))
        return rt_fail_memory(error);
    struct rt_call_thread *thread = &log->threads.items[step->thread];
    struct rt_kept_values values;

    thread->pid = step->pid;
    thread->tid = step->tid;
    thread->last_time = step->time;
    if (thread->open.count)
        thread->open.items[thread->open.count - 1].callee_time += detail.hidden_time;
    values.has_arguments = values.has_result = false;
    if (step->kind == RETREAD_STEP_RECORD || RT_UNLIKELY(rt_step_values_are_pending(&thread->values))) {
        if (!rt_step_values_take(&thread->values, step, &values))
            return rt_fail_memory(error);
        log->has_values |= rt_step_values_are_pending(&thread->values);
    }
    switch (step->kind) {
    case RETREAD_STEP_ENTER: return begin_call(log, thread, step, detail, error);
    case RETREAD_STEP_LEAVE:
        return thread->open.count ? end_call(log, thread, step, &values, error) : RETREAD_OK;
    case RETREAD_STEP_RECORD: return take_record(log, thread, step, error);
    default: return RETREAD_OK;
    }
}

static enum retread_status take_steps(void *context, struct rt_replay *replay, const struct rt_batch *batch,
                                      void *result, struct retread_error *error)
{
    struct rt_call_log *log = context;
    struct rt_steps *steps = result;

    (void)replay, (void)batch;
    if (!rt_steps_complete(&log->maker, steps))
        return rt_fail_memory(error);
    for (size_t i = 0; i < steps->count; i++)
        RT_TRY(take_step(log, &steps->items[i],
                         steps->details.count ? steps->details.items[i] : (struct rt_step_detail){ 0 },
                         error));
    return RETREAD_OK;
}

static int compare_falling(const void *left, const void *right)
{
    return rt_compare_call_orders(right, left);
}

typedef RT_ARRAY(struct rt_call_order) starts;

static enum retread_status gather_last(const struct rt_call_log *log, const struct rt_call_rows *rows,
                                       starts *last, struct retread_error *error)
{
    struct rt_call buffer[RT_CALLS_A_PAGE];
    const struct rt_call *calls;
    uint64_t wanted = log->view->last;

    for (size_t page = (rows->count + RT_CALLS_A_PAGE - 1) / RT_CALLS_A_PAGE, count; wanted && page--;) {
        RT_TRY(rt_call_rows_page(&log->store, rows, page, buffer, &calls, &count, error));
        for (size_t i = count; wanted && i--; wanted -= is_counted(&calls[i]))
            if (is_counted(&calls[i]) && !RT_PUSH(last, calls[i].start))
                return rt_fail_memory(error);
    }
    return RETREAD_OK;
}

/* Sets `first` to the start from which on there are as many calls as are wanted; zero if there are fewer. */
static enum retread_status find_first(struct rt_call_log *log, struct retread_error *error)
{
    enum retread_status status = RETREAD_OK;
    uint64_t wanted = log->view->last;
    starts last = { 0 };

    RT_EACH (thread, &log->threads)
        status = status ?: gather_last(log, &thread->rows, &last, error);
    RT_SORT(&last, compare_falling);
    log->first = wanted && last.count >= wanted ? last.items[wanted - 1] : (struct rt_call_order){ 0 };
    RT_RELEASE(&last);
    return status;
}

static void forget_calls(void *context)
{
    struct rt_call_log *log = context;

    RT_EACH (thread, &log->threads) {
        rt_call_rows_release(&thread->rows);
        RT_RELEASE(&thread->open);
        RT_RELEASE(&thread->values.open);
    }
    RT_RELEASE(&log->threads);
    rt_step_maker_release(&log->maker);
    rt_call_store_release(&log->store);
    log->store.stays_in_memory = log->view->last && log->view->last <= MOST_LAST_CALLS_IN_MEMORY;
}

/* `is_enough` says whether no earlier call could be among the last. */
static enum retread_status log_from(struct rt_call_log *log, struct retread_flow *flow,
                                    size_t last_checkpoints, bool *is_enough, struct retread_error *error)
{
    struct rt_pass_options options = { log->view->calls, .needs_time = true,
                                       .last_checkpoints = last_checkpoints };
    struct rt_view view = { log, rt_replay_steps, take_steps, rt_steps_free,
                            last_checkpoints ? NULL : forget_calls };
    struct rt_pass *pass;
    uint64_t horizon;

    forget_calls(log);
    RT_TRY(rt_pass_open(flow, &options, &view, 1, &pass, error));
    enum retread_status status = RETREAD_OK;
    while (status == RETREAD_OK)
        status = rt_pass_next(pass, error);
    bool is_whole = rt_pass_is_whole(pass, &horizon) || !last_checkpoints;
    rt_pass_close(pass);
    RT_TRY(status == RETREAD_END ? find_first(log, error) : status);
    *is_enough = is_whole || (log->first.sequence && (log->first.time > horizon || !flow->timed));
    return RETREAD_OK;
}

enum retread_status rt_call_log_fill(struct rt_call_log *log, struct retread_flow *flow,
                                     struct retread_error *error)
{
    const struct retread_calls_view *view = log->view;
    struct retread_calls_options calls;
    bool is_enough = false;

    RT_TRY(rt_copy_options(&calls, sizeof calls, view->calls, error));
    log->selection.name = view->function;
    /* A function must be seen to be selected, however short its calls are. */
    log->maker = (struct rt_step_maker){ calls.inlined, view->format == RETREAD_CALLS_JSON || view->last,
                                         view->function || !flow->timed ? 0 : view->min_duration,
                                         view->function ? 0 : view->levels };
    for (size_t checkpoints = view->last && !rt_flow_has_time_filter(flow); !is_enough; checkpoints *= 8)
        RT_TRY(log_from(log, flow, checkpoints, &is_enough, error));
    return view->function ? rt_selection_check(&log->selection, error) : RETREAD_OK;
}

void rt_call_log_release(struct rt_call_log *log)
{
    forget_calls(log);
    rt_selection_release(&log->selection);
}
