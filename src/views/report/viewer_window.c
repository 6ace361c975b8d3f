/* Decoding a part of the run for one question. */
#include "views/report/viewer.h"

#include "base/error.h"
#include "base/lock.h"
#include "flow/flow.h"

static bool is_urgent(const struct rt_request *request)
{
    return request->question.topic != RT_TOPIC_PROFILE;
}

static void cancel_if_unwanted(void *context, uint64_t done, uint64_t total)
{
    struct rt_request *request = context;

    (void)done, (void)total;
    if (is_urgent(request) ? request->is_wanted && !request->is_wanted(request->context)
                           : !rt_viewer_take_turn(request->viewer, request->is_wanted, request->context))
        retread_flow_cancel(request->flow);
}

enum retread_status rt_request_open_window(struct rt_request *request, const struct rt_run_part *window)
{
    struct retread_viewer *viewer = request->viewer;
    const struct retread_flow_options *own = &viewer->options;
    struct retread_flow_options options = { sizeof options, own->jobs, own->flags, own->tids,
                                            own->tid_count, own->from, own->until };
    RT_AUTO_FREE int32_t *tids = calloc(window->thread_count + 1, sizeof *tids);

    while (sem_wait(&viewer->decoders))
        continue;
    viewer->urgent_count += is_urgent(request);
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
    options.progress = cancel_if_unwanted;
    options.progress_context = request;
    if (request->is_wanted && !request->is_wanted(request->context))
        return rt_fail(request->error, RETREAD_ERR_CANCELLED, "the answer is no longer wanted");
    return retread_flow_share(viewer->flow, &options, &request->flow, request->error);
}

void rt_request_close_window(struct rt_request *request)
{
    retread_flow_close(RT_TAKE(request->flow));
    request->viewer->urgent_count -= is_urgent(request);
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
    unsigned side, edge_rank;
    struct rt_picker picker;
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

    decoding->edge_rank = timeline->calls.cutoff.least;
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

static bool take_call(struct decoding *decoding, struct rt_functions *functions, uint32_t thread,
                      struct rt_kept_call call)
{
    const struct rt_part_reader *reader = decoding->reader;

    for (unsigned side = 0; side < 2; side++) {
        const uint64_t *place = is_open_at(&call, decoding->edges[side])
                                    ? rt_map_find(&decoding->edge_places, edge_key(side, thread, call.depth))
                                    : NULL;
        if (place)
            return reader->call(reader->context, thread, &decoding->edge_calls.items[*place - 1]);
    }
    return rt_function_number(&decoding->numbers, functions, &call.function) &&
           reader->call(reader->context, thread, &call);
}

static enum retread_status take_part(void *context, struct rt_functions *functions,
                                     const struct rt_picked_part *part)
{
    struct decoding *decoding = context;
    const struct rt_part_reader *reader = decoding->reader;
    const struct rt_run_part *window = &decoding->window;
    const uint64_t *thread = rt_map_find(&decoding->thread_numbers, (uint32_t)part->tid);

    for (size_t i = 0; thread && i < part->call_count; i++)
        if (!take_call(decoding, functions, *thread, part->calls[i]))
            return RETREAD_ERR_MEMORY;
    for (size_t i = 0; thread && reader->record && i < part->record_count; i++) {
        const struct rt_picked_record *picked = &part->records[i];
        if (picked->at >= window->from && picked->at <= window->to &&
            !reader->record(reader->context, *thread, picked->at, picked->record))
            return RETREAD_ERR_MEMORY;
    }
    /* A call that is cut at an edge may rank lower than it should, but never lower than the edge does. */
    if (reader->least_rank)
        decoding->picker.least_rank = RT_MIN(*reader->least_rank, decoding->edge_rank);
    return RETREAD_OK;
}

static enum retread_status read_window(struct decoding *decoding)
{
    struct rt_request *request = decoding->request;
    struct rt_picker *picker = &decoding->picker;
    struct rt_view view = rt_picker_view(picker);

    picker->timed = request->viewer->report.timeline.timed;
    picker->rule = RT_KEEP_SAMPLE;
    picker->from = decoding->window.from;
    picker->to = decoding->window.to;
    picker->take = take_part;
    picker->context = decoding;
    return rt_pass_run(request->flow, &(struct rt_pass_options){ .needs_time = true }, &view, 1,
                       request->error);
}

enum retread_status rt_request_decode(struct rt_request *request, struct rt_run_part window,
                                      const struct rt_part_reader *reader)
{
    struct decoding decoding = { request, reader, window, { &request->viewer->report.names } };
    enum retread_status status = find_edges(&decoding) ? RETREAD_OK : rt_fail_memory(request->error);

    if (status == RETREAD_OK) {
        window.from = RT_MAX(decoding.edges[0], 1) - 1;
        window.to = decoding.edges[1];
        status = rt_request_open_window(request, &window) ?: read_window(&decoding);
        rt_request_close_window(request);
    }
    RT_RELEASE(&decoding.numbers.by_id);
    RT_RELEASE(&decoding.edge_calls);
    rt_map_release(&decoding.edge_places);
    rt_map_release(&decoding.thread_numbers);
    return status;
}
