/* Hands out batches of records. With more than one job, a thread decodes ahead of the caller. */
#include "base/error.h"
#include "base/threads.h"
#include "flow/merge.h"

#include <pthread.h>

enum { BATCHES_AHEAD = 16, WORTH_A_THREAD = 64 << 10 };

struct rt_ordered {
    struct rt_merge *merge;
    struct rt_batch *batches;
    bool threaded;
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    /* Batch n lies at n % BATCHES_AHEAD. The caller holds the last one that it took. */
    uint64_t filled, taken;
    bool closing;
    enum retread_status status; /* of the fill after the last good one */
    struct retread_error error;
};

/* The two threads wake each other only when half of the batches can change hands. */
static void *decode_ahead(void *argument)
{
    struct rt_ordered *ordered = argument;

    pthread_mutex_lock(&ordered->lock);
    while (ordered->status == RETREAD_OK && !ordered->closing) {
        if (ordered->filled - ordered->taken == BATCHES_AHEAD - 1) {
            pthread_cond_wait(&ordered->changed, &ordered->lock);
            continue;
        }
        struct rt_batch *batch = &ordered->batches[ordered->filled % BATCHES_AHEAD];
        pthread_mutex_unlock(&ordered->lock);
        enum retread_status status = rt_merge_fill(ordered->merge, batch, &ordered->error);
        pthread_mutex_lock(&ordered->lock);
        ordered->status = status;
        ordered->filled += status == RETREAD_OK;
        if (status != RETREAD_OK || ordered->filled - ordered->taken == BATCHES_AHEAD / 2)
            pthread_cond_signal(&ordered->changed);
    }
    pthread_mutex_unlock(&ordered->lock);
    return NULL;
}

static struct rt_ordered *create(struct retread_flow *flow)
{
    struct rt_ordered *ordered = calloc(1, sizeof *ordered);
    if (!ordered)
        return NULL;

    bool wants_thread = flow->options.jobs > 1 && flow->trace_size > WORTH_A_THREAD;
    pthread_mutex_init(&ordered->lock, NULL);
    pthread_cond_init(&ordered->changed, NULL);
    ordered->merge = rt_merge_create(flow);
    ordered->batches = reallocarray(NULL, wants_thread ? BATCHES_AHEAD : 1, sizeof *ordered->batches);
    if (!ordered->merge || !ordered->batches) {
        rt_ordered_destroy(ordered);
        return NULL;
    }
    ordered->threaded = wants_thread && rt_start_helper(&ordered->thread, 1, decode_ahead, ordered);
    return ordered;
}

void rt_ordered_destroy(struct rt_ordered *ordered)
{
    if (!ordered)
        return;
    if (ordered->threaded) {
        pthread_mutex_lock(&ordered->lock);
        ordered->closing = true;
        pthread_cond_signal(&ordered->changed);
        pthread_mutex_unlock(&ordered->lock);
        pthread_join(ordered->thread, NULL);
    }
    rt_merge_destroy(ordered->merge);
    pthread_cond_destroy(&ordered->changed);
    pthread_mutex_destroy(&ordered->lock);
    free(ordered->batches);
    free(ordered);
}

/* NULL after the last. */
static const struct rt_batch *take_batch(struct rt_ordered *ordered)
{
    if (!ordered->threaded) {
        if (ordered->status == RETREAD_OK)
            ordered->status = rt_merge_fill(ordered->merge, ordered->batches, &ordered->error);
        return ordered->status == RETREAD_OK ? ordered->batches : NULL;
    }

    const struct rt_batch *batch = NULL;
    pthread_mutex_lock(&ordered->lock);
    while (ordered->taken == ordered->filled && ordered->status == RETREAD_OK)
        pthread_cond_wait(&ordered->changed, &ordered->lock);
    if (ordered->taken < ordered->filled)
        batch = &ordered->batches[ordered->taken++ % BATCHES_AHEAD];
    if (ordered->filled - ordered->taken == BATCHES_AHEAD / 2 - 1)
        pthread_cond_signal(&ordered->changed);
    pthread_mutex_unlock(&ordered->lock);
    return batch;
}

enum retread_status retread_flow_next(struct retread_flow *flow, const struct retread_record **records,
                                      size_t *count, struct retread_error *error)
{
    RT_REQUIRE(flow && records && count, error);
    *count = 0;
    flow->ordered = flow->ordered ?: create(flow);
    if (!flow->ordered)
        return rt_fail_memory(error);

    const struct rt_batch *batch;
    do {
        batch = take_batch(flow->ordered);
        if (batch)
            rt_flow_report_progress(flow, batch->trace_done, flow->trace_size);
    } while (batch && !batch->record_count);
    if (!batch) {
        if (flow->ordered->status == RETREAD_END)
            flow->span = rt_merge_span(flow->ordered->merge);
        else if (error)
            *error = flow->ordered->error;
        return flow->ordered->status;
    }
    for (size_t i = 0; i < batch->gap_count; i++)
        if (!batch->gaps[i].is_foreign && !rt_gap_groups_add(&flow->gaps, &batch->gaps[i].gap, 1))
            return rt_fail_memory(error);
    *records = batch->records;
    *count = batch->record_count;
    return RETREAD_OK;
}
