#include "flow/pipeline.h"

#include "base/error.h"
#include "base/heap.h"
#include "base/lock.h"
#include "base/threads.h"
#include "flow/fast/lane.h"
#include "flow/step/cursor.h"

enum {
    TRACE_FOR_A_JOB = 128 << 10,
    /* Chunks finish out of order, so each worker may be this far ahead of the caller. */
    CHUNKS_AHEAD = RT_LANES + RT_LANES / 2,
    PROBE_BUFFER = 2 * RT_WINDOW_LEAST,
};

struct worker {
    struct rt_pipeline *pipeline;
    struct rt_chunk_decoder *decoder;
    size_t number;
    pthread_t thread;
};

/* A chunk that has been given to a worker, and not yet taken. */
struct queued_chunk {
    struct rt_chunk *chunk;
    uint64_t time;
    size_t range; /* SIZE_MAX for a chunk that is given again */
    struct rt_stream_range range_after;
};

struct pending_range {
    struct rt_stream_range range;
    size_t index;
};

struct rt_pipeline {
    struct rt_pipeline_setup setup;
    size_t jobs, started;
    struct worker *workers;
    rt_stream_ranges untaken; /* the caller's */
    uint64_t chunks_taken, chunks_in_all;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    struct rt_cursor *probe;
    RT_ARRAY(uint64_t) again;
    size_t next_again;
    RT_ARRAY(struct pending_range) pending; /* a heap, with the earliest first */
    struct queued_chunk *queue;             /* a ring */
    size_t queue_size;
    uint64_t queued, taken;
    RT_ARRAY(struct rt_chunk *) spare;
    struct rt_chunk *later_part; /* that the caller waits for */
    struct rt_task *first_task, *last_task;
    bool is_awaited; /* the caller waits for the next chunk */
    bool is_stopping;
    struct retread_error failure;
};

size_t rt_pipeline_jobs(const struct retread_flow *flow)
{
    return RT_MIN(flow->options.jobs, 1 + flow->trace_size / TRACE_FOR_A_JOB);
}

static bool begins_before(const struct pending_range *a, const struct pending_range *b)
{
    return a->range.time != b->range.time ? a->range.time < b->range.time : a->index < b->index;
}

/* The lock is held. Without an error, memory has run out. */
static void fail(struct rt_pipeline *pipeline, const struct retread_error *error)
{
    if (!pipeline->failure.code && error)
        pipeline->failure = *error;
    else if (!pipeline->failure.code)
        (void)rt_fail_memory(&pipeline->failure);
    pthread_cond_broadcast(&pipeline->changed);
}

static void date_range(struct rt_pipeline *pipeline, struct rt_stream_range *range)
{
    const struct retread_flow *flow = pipeline->setup.selection;

    if (pipeline->setup.only_counts ||
        (flow->chunk_plan.stream_count == 1 && !pipeline->setup.needed_until) || !flow->timed)
        return;
    uint64_t time = rt_chunk_time(pipeline->probe, range->next, range->end);
    /* Only empty chunks may be left. They go last: at an earlier time they would hold up other streams. */
    range->time = time == UINT64_MAX && !range->time ? 0 : RT_MAX(range->time, time);
    if (pipeline->probe->stepper.events.window.failed)
        fail(pipeline, &pipeline->probe->error);
}

/* Counts are divided at any byte, but times must be worked out from whole chunks. */
static void cut_to_shard(const struct rt_pipeline *pipeline, struct rt_chunk *chunk, uint64_t place)
{
    const struct rt_chunk_choice *choice = &pipeline->setup.choice;
    const struct rt_shard_plan *shard = &pipeline->setup.selection->shard_plan;
    uint64_t stretch_place = place - chunk->from;

    if (choice->from || choice->until) {
        chunk->from = place < shard->from ? chunk->until + 1 : chunk->from; /* which leaves it empty */
        return;
    }
    chunk->from = RT_MAX(place, shard->from) - stretch_place;
    chunk->until = RT_MIN(chunk->until, shard->until - stretch_place);
}

static struct rt_chunk *new_chunk(struct rt_pipeline *pipeline)
{
    struct rt_chunk *chunk =
        pipeline->spare.count ? pipeline->spare.items[--pipeline->spare.count] : calloc(1, sizeof *chunk);
    if (chunk)
        chunk->references = 1;
    else
        fail(pipeline, NULL);
    return chunk;
}

static void take_from_earliest_range(struct rt_pipeline *pipeline, struct queued_chunk *queued)
{
    struct pending_range *earliest = pipeline->pending.items;
    struct rt_stream_range *range = &earliest->range;
    struct rt_chunk *chunk = queued->chunk;

    chunk->number = range->next++;
    chunk->is_only_counted = pipeline->setup.only_counts && chunk->number >= range->inner_from &&
                             chunk->number < range->inner_until;
    queued->time = range->time;
    rt_skip_unwanted_chunks(pipeline->setup.selection, pipeline->setup.choice.division, range);
    if (range->next < range->end)
        date_range(pipeline, range);
    queued->range = earliest->index;
    queued->range_after = *range;
    if (range->next == range->end)
        *earliest = pipeline->pending.items[--pipeline->pending.count];
    RT_HEAP_SINK(&pipeline->pending, 0, begins_before);
}

/* The lock is held. NULL if there is none left, or if the caller is too far behind. */
static struct rt_chunk *queue_chunk(struct rt_pipeline *pipeline)
{
    const struct retread_flow *flow = pipeline->setup.selection;
    struct queued_chunk *queued = &pipeline->queue[pipeline->queued % pipeline->queue_size];
    bool is_again = pipeline->next_again < pipeline->again.count;

    if ((!is_again && !pipeline->pending.count) || pipeline->queued - pipeline->taken == pipeline->queue_size)
        return NULL;
    if (!is_again && pipeline->setup.needed_until &&
        pipeline->pending.items->range.time >= pipeline->setup.needed_until &&
        (pipeline->queued > pipeline->taken || !pipeline->is_awaited))
        return NULL;
    *queued = (struct queued_chunk){ new_chunk(pipeline), .range = SIZE_MAX };
    if (!queued->chunk)
        return NULL;
    if (is_again)
        queued->chunk->number = pipeline->again.items[pipeline->next_again++];
    else
        take_from_earliest_range(pipeline, queued);

    uint64_t place = rt_chunk_locate(&flow->chunk_plan, queued->chunk);
    if (pipeline->setup.choice.division == RT_DIVIDED_BY_POSITION)
        cut_to_shard(pipeline, queued->chunk, place);
    queued->chunk->stream = retread_recording_stretch(flow->recording, queued->chunk->stretch)->stream;
    pipeline->queued++;
    return queued->chunk;
}

static bool run_task(struct worker *worker)
{
    struct rt_pipeline *pipeline = worker->pipeline;
    struct rt_task *task = pipeline->first_task;

    if (!task)
        return false;
    pipeline->first_task = task->next;
    pthread_mutex_unlock(&pipeline->lock);
    task->run(task, worker->number);
    pthread_mutex_lock(&pipeline->lock);
    task->is_done = true;
    pthread_cond_broadcast(&pipeline->changed);
    return true;
}

static enum retread_status decode_and_reduce(struct worker *worker, struct rt_chunk **chunk,
                                             struct retread_error *error)
{
    const struct rt_pipeline_setup *setup = &worker->pipeline->setup;

    RT_TRY(rt_chunk_decoder_run(worker->decoder, chunk, error));
    if ((*chunk)->marks.count && setup->reduce &&
        !setup->reduce(setup->context, *chunk, worker->decoder, worker->number))
        return rt_fail_memory(error);
    return RETREAD_OK;
}

static bool finish_chunk(struct worker *worker)
{
    struct rt_pipeline *pipeline = worker->pipeline;
    struct retread_error error;
    struct rt_chunk *chunk;

    if (!worker->number && pipeline->later_part && rt_chunk_decoder_room(worker->decoder))
        rt_chunk_decoder_add(worker->decoder, RT_TAKE(pipeline->later_part));
    while (rt_chunk_decoder_room(worker->decoder) && (chunk = queue_chunk(pipeline)))
        rt_chunk_decoder_add(worker->decoder, chunk);
    if (rt_chunk_decoder_room(worker->decoder) == RT_LANES)
        return pipeline->failure.code;

    pthread_mutex_unlock(&pipeline->lock);
    enum retread_status status = decode_and_reduce(worker, &chunk, &error);
    pthread_mutex_lock(&pipeline->lock);
    if (status)
        fail(pipeline, &error);
    else
        chunk->is_ready = true;
    pthread_cond_broadcast(&pipeline->changed);
    return true;
}

/* The lock is held, and let go meanwhile. Does one piece of work, or waits for a change. */
static void work(struct worker *worker)
{
    if (!run_task(worker) && !finish_chunk(worker))
        pthread_cond_wait(&worker->pipeline->changed, &worker->pipeline->lock);
}

static bool create_decoder(struct worker *worker)
{
    const struct rt_pipeline_setup *setup = &worker->pipeline->setup;

    worker->decoder =
        rt_chunk_decoder_create(setup->selection, setup->decoding,
                                setup->cutter ? setup->cutter(setup->context, worker->number) : NULL);
    return worker->decoder;
}

/* A helper that lacks memory to begin with leaves its part to the others. */
static void *help(void *argument)
{
    struct worker *worker = argument;
    struct rt_pipeline *pipeline = worker->pipeline;
    bool can_work = create_decoder(worker);
    RT_LOCK(&pipeline->lock);

    while (can_work && !pipeline->is_stopping && !pipeline->failure.code)
        work(worker);
    return NULL;
}

static bool copy_ranges(rt_stream_ranges *copy, const rt_stream_ranges *ranges)
{
    RT_EACH (range, ranges)
        if (range->next < range->end && !RT_PUSH(copy, *range))
            return false;
    return true;
}

static bool list_chunks(struct rt_pipeline *pipeline)
{
    const struct rt_pipeline_setup *setup = &pipeline->setup;

    if (setup->start) {
        RT_EACH (number, &setup->start->again)
            if (!RT_PUSH(&pipeline->again, *number))
                return false;
    }
    if (setup->start
            ? !copy_ranges(&pipeline->untaken, &setup->start->ranges)
            : !rt_choose_chunks(setup->selection, pipeline->probe, setup->choice, &pipeline->untaken))
        return false;
    pipeline->chunks_in_all = pipeline->again.count;
    RT_EACH (range, &pipeline->untaken) {
        if (!setup->start)
            date_range(pipeline, range);
        pipeline->chunks_in_all += range->end - range->next;
        if (!RT_PUSH(&pipeline->pending, (struct pending_range){ *range, range - pipeline->untaken.items }))
            return false;
    }
    for (size_t i = pipeline->pending.count; i--;)
        RT_HEAP_SINK(&pipeline->pending, i, begins_before);
    return !pipeline->failure.code;
}

static bool start(struct rt_pipeline *pipeline)
{
    pipeline->probe = rt_cursor_create(pipeline->setup.selection, NULL, PROBE_BUFFER);
    if (!pipeline->probe || !list_chunks(pipeline))
        return false;

    pipeline->jobs = RT_MIN(rt_pipeline_jobs(pipeline->setup.flow), 1 + pipeline->chunks_in_all / 2);
    pipeline->queue_size = pipeline->jobs * CHUNKS_AHEAD;
    pipeline->queue = calloc(pipeline->queue_size, sizeof *pipeline->queue);
    pipeline->workers = calloc(pipeline->jobs, sizeof *pipeline->workers);
    if (!pipeline->queue || !pipeline->workers || !RT_RESERVE(&pipeline->spare, 2 * pipeline->queue_size))
        return false;
    for (size_t i = 0; i < pipeline->jobs; i++)
        pipeline->workers[i] = (struct worker){ pipeline, .number = i };
    for (pipeline->started = 1; pipeline->started < pipeline->jobs; pipeline->started++) {
        struct worker *helper = &pipeline->workers[pipeline->started];
        if (!rt_start_helper(&helper->thread, helper->number, help, helper))
            break;
    }
    return create_decoder(pipeline->workers);
}

enum retread_status rt_pipeline_open(const struct rt_pipeline_setup *setup, struct rt_pipeline **pipeline,
                                     struct retread_error *error)
{
    struct rt_pipeline *opened = *pipeline = calloc(1, sizeof *opened);
    if (!opened)
        return rt_fail_memory(error);

    opened->setup = *setup;
    opened->setup.decoding.counts = setup->only_counts;
    opened->setup.selection = setup->selection ?: setup->flow;
    pthread_mutex_init(&opened->lock, NULL);
    pthread_cond_init(&opened->changed, NULL);
    if (start(opened))
        return RETREAD_OK;

    rt_pipeline_stop(opened);
    const struct retread_error *unread =
        opened->probe && opened->probe->stepper.events.window.failed ? &opened->probe->error : NULL;
    enum retread_status status =
        unread ? rt_fail_at(error, unread->code, unread->position, "%s", unread->message)
               : rt_fail_memory(error);
    rt_pipeline_close(RT_TAKE(*pipeline));
    return status;
}

void rt_pipeline_stop(struct rt_pipeline *pipeline)
{
    if (!pipeline)
        return;
    pthread_mutex_lock(&pipeline->lock);
    pipeline->is_stopping = true;
    pthread_cond_broadcast(&pipeline->changed);
    pthread_mutex_unlock(&pipeline->lock);
    while (pipeline->started > 1)
        pthread_join(pipeline->workers[--pipeline->started].thread, NULL);
}

static void destroy_chunk(const struct rt_pipeline *pipeline, struct rt_chunk *chunk)
{
    if (chunk->reduced)
        pipeline->setup.free_reduced(chunk->reduced);
    rt_chunk_destroy(chunk);
}

void rt_pipeline_close(struct rt_pipeline *pipeline)
{
    if (!pipeline)
        return;
    rt_pipeline_stop(pipeline);
    for (; pipeline->taken < pipeline->queued; pipeline->taken++)
        destroy_chunk(pipeline, pipeline->queue[pipeline->taken % pipeline->queue_size].chunk);
    RT_EACH (chunk, &pipeline->spare)
        destroy_chunk(pipeline, *chunk);
    for (size_t i = 0; pipeline->workers && i < pipeline->jobs; i++)
        rt_chunk_decoder_destroy(pipeline->workers[i].decoder);
    rt_cursor_destroy(pipeline->probe);
    RT_RELEASE(&pipeline->spare);
    RT_RELEASE(&pipeline->again);
    RT_RELEASE(&pipeline->pending);
    RT_RELEASE(&pipeline->untaken);
    free(pipeline->queue);
    free(pipeline->workers);
    pthread_cond_destroy(&pipeline->changed);
    pthread_mutex_destroy(&pipeline->lock);
    free(pipeline);
}

/* The lock is held. */
static enum retread_status check(struct rt_pipeline *pipeline, struct retread_error *error)
{
    if (!pipeline->failure.code && pipeline->setup.flow->is_cancelled)
        (void)rt_fail(&pipeline->failure, RETREAD_ERR_CANCELLED, "the work was cancelled");
    if (pipeline->failure.code && error)
        *error = pipeline->failure;
    return pipeline->failure.code;
}

bool rt_pipeline_peek(struct rt_pipeline *pipeline, uint32_t *stream, uint64_t *time)
{
    RT_LOCK(&pipeline->lock);

    *stream = UINT32_MAX;
    *time = 0;
    if (pipeline->taken < pipeline->queued) {
        *stream = pipeline->queue[pipeline->taken % pipeline->queue_size].chunk->stream;
        *time = pipeline->queue[pipeline->taken % pipeline->queue_size].time;
    } else if (pipeline->next_again == pipeline->again.count) {
        if (!pipeline->pending.count)
            return false;
        *stream = pipeline->pending.items->range.stream;
        *time = pipeline->pending.items->range.time;
    }
    return true;
}

static enum retread_status await_head(struct rt_pipeline *pipeline, struct rt_chunk **chunk,
                                      struct retread_error *error)
{
    RT_LOCK(&pipeline->lock);
    const struct queued_chunk *head = &pipeline->queue[pipeline->taken % pipeline->queue_size];

    for (pipeline->is_awaited = true;; work(pipeline->workers)) {
        RT_TRY(check(pipeline, error));
        if (pipeline->taken < pipeline->queued && head->chunk->is_ready)
            break;
        if (pipeline->taken == pipeline->queued && !pipeline->pending.count &&
            pipeline->next_again == pipeline->again.count)
            return RETREAD_END;
    }
    if (head->range != SIZE_MAX)
        pipeline->untaken.items[head->range] = head->range_after;
    *chunk = head->chunk;
    pipeline->is_awaited = false;
    pipeline->taken++;
    pthread_cond_broadcast(&pipeline->changed);
    return RETREAD_OK;
}

enum retread_status rt_pipeline_take(struct rt_pipeline *pipeline, struct rt_chunk **chunk,
                                     struct retread_error *error)
{
    const struct retread_flow *flow = pipeline->setup.flow;
    uint64_t size = RT_MIN(pipeline->chunks_in_all * flow->chunk_plan.chunk_size, flow->trace_size);

    RT_TRY(await_head(pipeline, chunk, error));
    rt_flow_report_progress(
        flow, (unsigned __int128)size * ++pipeline->chunks_taken / pipeline->chunks_in_all, size);
    return RETREAD_OK;
}

enum retread_status rt_pipeline_take_rest(struct rt_pipeline *pipeline, struct rt_chunk *before,
                                          struct rt_chunk **chunk, struct retread_error *error)
{
    RT_LOCK(&pipeline->lock);
    struct rt_chunk *part = pipeline->later_part = new_chunk(pipeline);

    if (part) {
        part->number = before->number;
        part->stretch = before->stretch;
        part->stream = before->stream;
        part->is_later_part = true;
        part->start_time = before->marks.items[before->marks.count - 1].time;
        part->rest = RT_TAKE(before->rest);
    }
    while (part && !part->is_ready && !check(pipeline, error))
        work(pipeline->workers);
    if (part && !part->is_ready)
        destroy_chunk(pipeline, RT_TAKE(part));
    *chunk = part;
    return part ? RETREAD_OK : check(pipeline, error);
}

void rt_pipeline_release(struct rt_pipeline *pipeline, struct rt_chunk *chunk)
{
    if (!chunk || --chunk->references)
        return;
    rt_chunk_clear(chunk);
    RT_LOCK(&pipeline->lock);
    if (pipeline->spare.count < pipeline->spare.capacity)
        pipeline->spare.items[pipeline->spare.count++] = chunk;
    else
        destroy_chunk(pipeline, chunk);
}

enum retread_status rt_pipeline_visit(struct rt_pipeline *pipeline,
                                      void (*visit)(void *context, const struct rt_chunk *chunk),
                                      void *context, struct retread_error *error)
{
    for (struct rt_chunk *chunk = NULL;;) {
        struct rt_chunk *before = chunk;
        enum retread_status status = before && before->rest
                                         ? rt_pipeline_take_rest(pipeline, before, &chunk, error)
                                         : rt_pipeline_take(pipeline, &chunk, error);
        rt_pipeline_release(pipeline, before);
        if (status)
            return status == RETREAD_END ? RETREAD_OK : status;
        if (visit)
            visit(context, chunk);
    }
}

bool rt_pipeline_save_ranges(const struct rt_pipeline *pipeline, rt_stream_ranges *ranges)
{
    return copy_ranges(ranges, &pipeline->untaken);
}

struct rt_chunk_decoder *rt_pipeline_decoder(const struct rt_pipeline *pipeline, size_t worker)
{
    return worker < pipeline->jobs ? pipeline->workers[worker].decoder : NULL;
}

void rt_pipeline_post(struct rt_pipeline *pipeline, struct rt_task *task)
{
    RT_LOCK(&pipeline->lock);

    task->next = NULL;
    task->is_done = false;
    *(pipeline->first_task ? &pipeline->last_task->next : &pipeline->first_task) = task;
    pipeline->last_task = task;
    pthread_cond_broadcast(&pipeline->changed);
}

enum retread_status rt_pipeline_await(struct rt_pipeline *pipeline, struct rt_task *task,
                                      struct retread_error *error)
{
    RT_LOCK(&pipeline->lock);

    for (; !task->is_done; work(pipeline->workers))
        RT_TRY(check(pipeline, error));
    return RETREAD_OK;
}
