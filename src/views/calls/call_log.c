#include "views/calls/call_log.h"

#include "base/error.h"
#include "base/temporary.h"
#include "base/util.h"
#include "symbolize/selection.h"

#include <errno.h>

enum { PAGE_SIZE = RT_CALLS_A_PAGE * sizeof(struct rt_call) };

static enum retread_status fail_file(struct retread_error *error)
{
    return rt_fail_errno(error,
                         "%s: cannot keep the call tree there; set TMPDIR to another folder, or select "
                         "fewer calls",
                         rt_temporary_folder());
}

static enum retread_status store(struct rt_call_log *log, const void *bytes, size_t size, uint64_t place,
                                 struct retread_error *error)
{
    if (!log->has_file && (log->file = rt_open_temporary()) < 0)
        return fail_file(error);
    log->has_file = true;
    errno = ENOSPC; /* what a short write means */
    return pwrite(log->file, bytes, size, place) == (ssize_t)size ? RETREAD_OK : fail_file(error);
}

static enum retread_status load(const struct rt_call_log *log, void *bytes, size_t size, uint64_t place,
                                struct retread_error *error)
{
    errno = EIO;
    return pread(log->file, bytes, size, place) == (ssize_t)size ? RETREAD_OK : fail_file(error);
}

static uint64_t stored_rows(const struct rt_call_thread *thread)
{
    return (uint64_t)thread->stored_pages * RT_CALLS_A_PAGE;
}

/* Two pages gather before one is stored, so most calls end while their rows are still here. */
static enum retread_status append(struct rt_call_log *log, struct rt_call_thread *thread, struct rt_call row,
                                  struct retread_error *error)
{
    struct rt_call *latest = thread->latest.items;

    if (thread->latest.count == 2 * RT_CALLS_A_PAGE) {
        if (thread->stored_pages == thread->pages.count) {
            if (!RT_PUSH(&thread->pages, log->file_size))
                return rt_fail_memory(error);
            log->file_size += PAGE_SIZE;
        }
        RT_TRY(store(log, latest, PAGE_SIZE, thread->pages.items[thread->stored_pages++], error));
        memcpy(latest, latest + RT_CALLS_A_PAGE, PAGE_SIZE);
        thread->latest.count = RT_CALLS_A_PAGE;
    }
    row.start.sequence = ++log->sequence;
    thread->count++;
    return RT_PUSH(&thread->latest, row) ? RETREAD_OK : rt_fail_memory(error);
}

static enum retread_status truncate_to(struct rt_call_log *log, struct rt_call_thread *thread, uint64_t count,
                                       struct retread_error *error)
{
    if (count < stored_rows(thread)) {
        thread->stored_pages = count / RT_CALLS_A_PAGE;
        RT_TRY(load(log, thread->latest.items, PAGE_SIZE, thread->pages.items[thread->stored_pages], error));
    }
    thread->count = count;
    thread->latest.count = count - stored_rows(thread);
    return RETREAD_OK;
}

static enum retread_status end_call(struct rt_call_log *log, struct rt_call_thread *thread, uint64_t index,
                                    const struct retread_step *step, struct retread_error *error)
{
    bool stored = index < stored_rows(thread);
    uint64_t place = stored ? thread->pages.items[index / RT_CALLS_A_PAGE] +
                                  index % RT_CALLS_A_PAGE * sizeof(struct rt_call)
                            : 0;
    struct rt_call copy, *row = stored ? &copy : &thread->latest.items[index - stored_rows(thread)];

    if (stored)
        RT_TRY(load(log, row, sizeof *row, place, error));
    row->end = step->time;
    row->instructions = step->instructions - step->start_instructions;
    row->flags = step->flags;
    return stored ? store(log, row, sizeof *row, place, error) : RETREAD_OK;
}

static enum retread_status take_step(struct rt_call_log *log, const struct retread_step *step,
                                     const struct retread_calls_view *view, struct rt_selection *selection,
                                     struct retread_error *error)
{
    if (!RT_EXTEND(&log->threads, (size_t)step->thread + 1))
        return rt_fail_memory(error);
    struct rt_call_thread *thread = &log->threads.items[step->thread];
    struct rt_call row = { .start.time = step->time, .end = step->time, .depth = step->depth };

    thread->pid = step->pid;
    thread->tid = step->tid;
    if (step->kind == RETREAD_STEP_RECORD) {
        if (step->record->kind == RETREAD_RECORD_EVENT || view->function ||
            view->format != RETREAD_CALLS_TEXT)
            return RETREAD_OK;
        row.gap_cause = step->record->kind == RETREAD_RECORD_GAP ? step->record->gap->cause : RT_NEW_SNAPSHOT;
        return append(log, thread, row, error);
    }
    if (step->kind == RETREAD_STEP_LEAVE) {
        if (!thread->open.count || step->depth != thread->top_depth + thread->open.count - 1)
            return RETREAD_OK;
        uint64_t index = thread->open.items[--thread->open.count];
        return step->time - step->start_time < view->min_duration ? truncate_to(log, thread, index, error)
                                                                  : end_call(log, thread, index, step, error);
    }

    if (!thread->open.count) {
        if (view->function && !rt_selection_has(selection, step->function))
            return RETREAD_OK;
        thread->top_depth = step->depth;
    }
    if (view->levels && step->depth - thread->top_depth >= view->levels)
        return RETREAD_OK;
    row.function = step->function;
    row.offset = step->offset;
    row.level = thread->open.count;
    return RT_PUSH(&thread->open, thread->count) ? append(log, thread, row, error) : rt_fail_memory(error);
}

enum retread_status rt_call_log_fill(struct rt_call_log *log, struct retread_calls *calls,
                                     const struct retread_calls_view *view, struct retread_error *error)
{
    struct rt_selection selection = { view->function };
    const struct retread_step *steps;
    enum retread_status status;
    size_t count;

    log->timed = retread_calls_summary(calls)->timed;
    while (!(status = retread_calls_next(calls, &steps, &count, error))) {
        for (size_t i = 0; i < count && !status; i++)
            status = take_step(log, &steps[i], view, &selection, error);
        if (status)
            break;
    }
    if (status == RETREAD_END)
        status = view->function ? rt_selection_check(&selection, error) : RETREAD_OK;
    rt_selection_release(&selection);
    return status;
}

enum retread_status rt_call_log_page(const struct rt_call_log *log, const struct rt_call_thread *thread,
                                     size_t index, struct rt_call buffer[RT_CALLS_A_PAGE],
                                     const struct rt_call **rows, size_t *count, struct retread_error *error)
{
    uint64_t first = (uint64_t)index * RT_CALLS_A_PAGE;

    *count = RT_MIN(thread->count - first, (uint64_t)RT_CALLS_A_PAGE);
    if (index >= thread->stored_pages) {
        *rows = thread->latest.items + (first - stored_rows(thread));
        return RETREAD_OK;
    }
    *rows = buffer;
    return load(log, buffer, PAGE_SIZE, thread->pages.items[index], error);
}

static int compare_falling(const void *left, const void *right)
{
    return rt_compare_call_orders(right, left);
}

typedef RT_ARRAY(struct rt_call_order) starts;

static enum retread_status gather_last(const struct rt_call_log *log, const struct rt_call_thread *thread,
                                       uint64_t wanted, starts *last, struct retread_error *error)
{
    struct rt_call buffer[RT_CALLS_A_PAGE];
    const struct rt_call *rows;

    for (size_t page = (thread->count + RT_CALLS_A_PAGE - 1) / RT_CALLS_A_PAGE, count; wanted && page--;) {
        RT_TRY(rt_call_log_page(log, thread, page, buffer, &rows, &count, error));
        for (size_t i = count; wanted && i--; wanted -= !!rows[i].function)
            if (rows[i].function && !RT_PUSH(last, rows[i].start))
                return rt_fail_memory(error);
    }
    return RETREAD_OK;
}

enum retread_status rt_call_log_last(const struct rt_call_log *log, uint64_t count,
                                     struct rt_call_order *first, struct retread_error *error)
{
    enum retread_status status = RETREAD_OK;
    starts last = { 0 };

    RT_EACH (thread, &log->threads)
        status = status ?: gather_last(log, thread, count, &last, error);
    RT_SORT(&last, compare_falling);
    *first = count && last.count >= count ? last.items[count - 1] : (struct rt_call_order){ 0 };
    RT_RELEASE(&last);
    return status;
}

void rt_call_log_release(struct rt_call_log *log)
{
    RT_EACH (thread, &log->threads) {
        RT_RELEASE(&thread->pages);
        RT_RELEASE(&thread->latest);
        RT_RELEASE(&thread->open);
    }
    RT_RELEASE(&log->threads);
    if (log->has_file)
        close(log->file);
}
