#include "flow/count_pass.h"

#include "base/error.h"
#include "flow/pipeline.h"

static void count_mark(struct rt_block_counts *counts, const struct rt_mark *mark)
{
    if (mark->kind == RT_MARK_GAP)
        counts->out_of_memory |= !rt_gap_groups_add(&counts->gaps, &mark->gap, 1);
    if (mark->kind == RT_MARK_GAP || (mark->kind == RT_MARK_EVENT && rt_event_shows_thread(&mark->event)))
        rt_block_counts_add_thread(counts, mark->tid);
}

/* For a chunk that crosses an end of the span of time. The others were counted as they were decoded. */
static bool count_within_span(void *context, struct rt_chunk *chunk, struct rt_chunk_decoder *decoder,
                              size_t worker)
{
    (void)worker;
    const struct retread_flow *flow = context;
    struct rt_block_counts *counts = rt_chunk_decoder_counts(decoder);
    size_t edge = 0;

    for (const struct rt_mark *mark = chunk->marks.items; mark->kind != RT_MARK_END; mark++) {
        if (mark->flags & RT_MARK_FOREIGN)
            continue;
        if (rt_flow_keeps_time(flow, mark->time))
            count_mark(counts, mark);

        struct rt_chunk_place place = rt_chunk_place_at(chunk, mark, flow->options.from);
        uint32_t end = rt_chunk_place_at(chunk, mark, rt_flow_until(flow)).position;
        if (place.position < end)
            rt_block_counts_add_thread(counts, mark->tid);
        for (; edge < chunk->edges.count && chunk->edges.items[edge].position < end; edge++)
            if (chunk->edges.items[edge].position >= place.position)
                rt_block_counts_add_edge(counts, chunk->edges.items[edge]);
        while (place.position < end)
            rt_block_counts_add(counts, rt_chunk_next_block(chunk, &place), 1);
    }
    return !counts->out_of_memory;
}

static void add_up_workers(struct retread_flow *flow, struct rt_pipeline *pipeline,
                           struct rt_block_counts *sum)
{
    for (size_t worker = 0; worker < rt_pipeline_jobs(flow); worker++) {
        struct rt_chunk_decoder *decoder = rt_pipeline_decoder(pipeline, worker);
        if (!decoder)
            continue;
        rt_chunk_decoder_flush(decoder);
        struct rt_block_counts *counts = rt_chunk_decoder_counts(decoder);
        if (worker) {
            rt_block_counts_absorb(sum, counts);
        } else {
            *sum = *counts;
            *counts = (struct rt_block_counts){ 0 };
        }
    }
}

enum retread_status rt_count_blocks(struct retread_flow *flow, struct rt_block_counts *counts,
                                    struct retread_error *error)
{
    bool has_span = rt_flow_has_time_filter(flow);
    struct rt_pipeline_setup setup = {
        .flow = flow,
        .decoding = { has_span ? RT_MEMO_FOR_BLOCKS : RT_MEMO_FOR_COUNTS, has_span,
                      flow->options.flags & RETREAD_FLOW_EDGES },
        .choice = { RT_DIVIDED_BY_POSITION, flow->options.from, flow->options.until },
        .only_counts = true,
        .context = flow,
        .reduce = count_within_span,
    };
    struct rt_pipeline *pipeline;

    RT_TRY(rt_pipeline_open(&setup, &pipeline, error));
    enum retread_status status = rt_pipeline_visit(pipeline, NULL, NULL, error);
    rt_pipeline_stop(pipeline);
    if (status == RETREAD_OK)
        add_up_workers(flow, pipeline, counts);
    rt_pipeline_close(pipeline);
    return status;
}
