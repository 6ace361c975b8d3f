/* Decoding a part of the run for one question. */
#include "views/report/viewer.h"

#include "base/error.h"
#include "base/lock.h"
#include "flow/flow.h"

enum retread_status rt_request_open_window(struct rt_request *request, const struct rt_run_part *window)
{
    struct retread_viewer *viewer = request->viewer;
    const struct retread_flow_options *own = &viewer->flow->options;
    struct retread_flow_options options = { sizeof options, own->jobs, own->flags, own->tids,
                                            own->tid_count, own->from, own->until };
    RT_AUTO_FREE int32_t *tids = calloc(window->thread_count + 1, sizeof *tids);

    while (sem_wait(&viewer->decoders))
        continue;
    if (!tids)
        return rt_fail_memory(request->error);
    for (size_t i = 0; i < window->thread_count; i++) {
        RT_TRY(rt_request_check_thread(request, window->threads[i]));
        RT_LOCK(&viewer->report.lock);
        tids[i] = viewer->report.timeline.threads.items[window->threads[i]].tid;
    }
    if (window->thread_count) {
        options.tids = tids;
        options.tid_count = window->thread_count;
    }
    if (viewer->report.timeline.timed) {
        options.from = RT_MAX(own->from, window->from);
        options.until = own->until ? RT_MIN(own->until, window->to + 1) : window->to + 1;
    }
    return retread_flow_open(viewer->report.recording, &options, &request->flow, request->error);
}

void rt_request_close_window(struct rt_request *request)
{
    retread_flow_close(RT_TAKE(request->flow));
    sem_post(&request->viewer->decoders);
}

/*
 * A window cuts the calls at its edges. So it is widened to two of the moments at which the index has every
 * open call, and those calls are taken from there.
 */
struct decoding {
    struct rt_request *request;
    const struct rt_part_reader *reader;
    struct rt_run_part window;
    struct rt_function_numbers numbers;
    uint64_t edges[2];
    unsigned side;
    RT_ARRAY(struct rt_kept_call) edge_calls;
    struct rt_map edge_places; /* by edge_key(), from 1 */
    struct rt_map thread_numbers;
};

static uint64_t edge_key(unsigned side, uint32_t thread, uint32_t depth)
{
    return (uint64_t)thread << 32 | depth << 1 | side;
}

static bool is_open_at(const struct rt_kept_call *call, uint64_t moment)
{
    return call->start < moment && moment <= call->end;
}

static bool keep_edge_call(void *context, uint32_t thread, const struct rt_kept_call *call)
{
    struct decoding *decoding = context;

    if (!is_open_at(call, decoding->edges[decoding->side]))
        return true;
    uint64_t *place = rt_map_insert(&decoding->edge_places, edge_key(decoding->side, thread, call->depth));
    if (!place || !RT_PUSH(&decoding->edge_calls, *call))
        return false;
    *place = decoding->edge_calls.count;
    return true;
}

static bool find_edges(struct decoding *decoding)
{
    struct rt_report *report = &decoding->request->viewer->report;
    struct rt_report_timeline *timeline = &report->timeline;
    const struct rt_run_part *window = &decoding->window;
    RT_LOCK(&report->lock);
    uint64_t step = rt_sample_step(timeline->calls.cutoff.least);

    decoding->edges[0] = window->from & -step;
    decoding->edges[1] = (window->to | (step - 1)) + 1 ?: UINT64_MAX;
    for (size_t i = 0; i < (window->threads ? window->thread_count : timeline->threads.count); i++) {
        uint32_t thread = window->threads ? window->threads[i] : i;
        uint64_t *number =
            rt_map_insert(&decoding->thread_numbers, (uint32_t)timeline->threads.items[thread].tid);
        if (!number)
            return false;
        *number = thread;
        for (decoding->side = 0; decoding->side < 2; decoding->side++) {
            uint64_t edge = decoding->edges[decoding->side];
            struct rt_call_search search = { thread, edge, edge, 1, keep_edge_call, decoding };
            if (!rt_kept_calls_search(&timeline->calls, &search))
                return false;
        }
    }
    return true;
}

static bool take_step(struct decoding *decoding, const struct retread_step *step)
{
    const struct rt_part_reader *reader = decoding->reader;
    bool timed = decoding->request->viewer->report.timeline.timed;
    const uint64_t *thread = rt_map_find(&decoding->thread_numbers, (uint32_t)step->tid);
    uint64_t origin = decoding->request->origin;
    struct rt_kept_call call = { RT_MAX(rt_step_start(step, timed), origin),
                                 RT_MAX(rt_step_end(step, timed), origin),
                                 step->instructions - step->start_instructions, step->flags,
                                 .depth = step->depth };

    if (!thread || step->kind == RETREAD_STEP_ENTER || call.end < decoding->window.from)
        return true;
    if (step->kind == RETREAD_STEP_RECORD)
        return !reader->record || call.end > decoding->window.to ||
               reader->record(reader->context, *thread, call.end, step);
    if (call.start > decoding->window.to)
        return true;
    for (unsigned side = 0; side < 2; side++) {
        const uint64_t *place = is_open_at(&call, decoding->edges[side])
                                    ? rt_map_find(&decoding->edge_places, edge_key(side, *thread, call.depth))
                                    : NULL;
        if (place)
            return reader->call(reader->context, *thread, &decoding->edge_calls.items[*place - 1]);
    }
    return rt_function_number(&decoding->numbers, step->function, &call.function) &&
           reader->call(reader->context, *thread, &call);
}

static enum retread_status read_steps(struct decoding *decoding)
{
    struct retread_error *error = decoding->request->error;
    struct retread_calls *calls;
    const struct retread_step *steps;
    size_t count;
    enum retread_status status;

    RT_TRY(retread_calls_open(decoding->request->flow, NULL, &calls, error));
    while (!(status = retread_calls_next(calls, &steps, &count, error)))
        for (size_t i = 0; i < count; i++)
            take_step(decoding, &steps[i]);
    retread_calls_close(calls);
    return status == RETREAD_END ? RETREAD_OK : status;
}

enum retread_status rt_request_decode(struct rt_request *request, struct rt_run_part window,
                                      const struct rt_part_reader *reader)
{
    struct decoding decoding = { request, reader, window, { &request->viewer->report.names } };
    enum retread_status status = find_edges(&decoding) ? RETREAD_OK : rt_fail_memory(request->error);

    if (status == RETREAD_OK) {
        window.from = RT_MAX(decoding.edges[0], 1) - 1;
        window.to = decoding.edges[1];
        status = rt_request_open_window(request, &window) ?: read_steps(&decoding);
        rt_request_close_window(request);
    }
    RT_RELEASE(&decoding.numbers.by_id);
    RT_RELEASE(&decoding.edge_calls);
    rt_map_release(&decoding.edge_places);
    rt_map_release(&decoding.thread_numbers);
    return status;
}
