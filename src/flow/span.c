/* The first and the last time of a flow's threads, from the ends of their streams. */
#include "flow/pipeline.h"
#include "flow/step/cursor.h"

static void widen(void *context, const struct rt_chunk *chunk)
{
    struct rt_time_span *span = context;

    RT_EACH (mark, &chunk->marks)
        if (mark->flags & RETREAD_RECORD_TIMED)
            *span = (struct rt_time_span){ RT_MIN(span->first, mark->time), RT_MAX(span->last, mark->time) };
}

static bool add_last_chunks(struct retread_flow *flow, struct rt_time_span *span)
{
    struct rt_pipeline_setup setup = { flow, .decoding = { RT_MEMO_FOR_BLOCKS, .keeps_time = true },
                                       .choice.last_chunks = 1 };
    struct rt_pipeline *pipeline;
    bool visited =
        !rt_pipeline_open(&setup, &pipeline, NULL) && !rt_pipeline_visit(pipeline, widen, span, NULL);

    rt_pipeline_close(pipeline);
    return visited;
}

static bool add_starts(struct retread_flow *flow, struct rt_time_span *span)
{
    struct rt_cursor *probe = rt_cursor_create(flow, NULL, 2 * RT_WINDOW_LEAST);
    rt_stream_ranges ranges = { 0 };
    bool listed = probe && rt_choose_chunks(flow, probe, (struct rt_chunk_choice){ 0 }, &ranges);

    RT_EACH (range, &ranges) {
        uint64_t time = rt_chunk_time(probe, range->next, range->end);
        span->first = time ? RT_MIN(span->first, time) : span->first;
    }
    RT_RELEASE(&ranges);
    rt_cursor_destroy(probe);
    return listed;
}

bool retread_flow_span(const struct retread_flow *flow, uint64_t *first, uint64_t *last)
{
    struct retread_flow *own = (struct retread_flow *)flow;
    struct rt_time_span span = RT_NO_TIME_SPAN;

    if (!flow || !first || !last || !flow->timed)
        return false;
    if (flow->span.first > flow->span.last) {
        /* This is no work of which the caller expects progress. */
        __auto_type progress = RT_TAKE(own->options.progress);
        if (add_starts(own, &span) && add_last_chunks(own, &span))
            own->span = span;
        own->options.progress = progress;
    }
    *first = flow->span.first;
    *last = flow->span.last;
    return *first <= *last;
}
