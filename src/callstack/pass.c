/* Drives the join, and passes its batches to the views once their outer frames are settled. */
#include "callstack/pass.h"

#include "base/error.h"
#include "callstack/context.h"
#include "callstack/shard_pass.h"

enum {
    /* A batch is replayed while its operations are still in the cache. */
    BATCH_WORK = 8 << 10,
    WORK_FOR_A_CARRIED_FRAME = 16,
    /* A batch that carries a huge stack is kept small, and no other is made while it is under way. */
    WORK_FOR_A_HUGE_STACK_FRAME = RT_ITEM_WORK + 3,
    FEWEST_HELD_CHUNKS = 4,
    HUGE_REPLAY = 8 * RT_HUGE_STACK, /* in frames */
};

struct queued_batch {
    struct rt_task task;
    struct rt_pass *pass;
    struct rt_batch batch;
    struct queued_batch *next;
    bool out_of_memory;
    void *results[]; /* by view */
};

struct worker {
    _Alignas(64) struct rt_reducer reducer;
    struct rt_replay replay;
};

enum phase {
    JOINING,
    SETTLING, /* nothing more is to be shown, but batches may lack their outer frames */
    ENDED,
};

struct rt_pass {
    struct retread_flow *flow;
    struct rt_pass_options options;
    const struct rt_view *views;
    size_t view_count; /* 0 for a light pass, which only completes the index */
    struct rt_stack_basis *basis, *own_basis;
    struct worker *workers;
    size_t worker_count;

    struct rt_merge merge;
    struct rt_merged_items items; /* that the join has yet to take */
    struct rt_join join;
    uint64_t chunks_before;            /* the join's count, minus the merge's */
    size_t next_thread;                /* while threads are being ended */
    struct rt_shard_chunks own_chunks; /* of a shard by position */
    bool needs_past;                   /* that shard cannot do without the trace before it */
    struct rt_stack_index
        unused_index; /* for a relative pass, whose checkpoints and stacks are no good to others */
    enum phase phase;
    bool may_assume; /* that a long stack has no further outer frames; see rt_view.start_over */
    bool is_whole, is_stopped;
    uint64_t horizon, skipped_instructions;

    /* A batch is written, waits in the queue, is posted to the workers, is taken by the views, and is used
     * again. */
    struct queued_batch *current, *first, *last, *taken, *spare;
    size_t posted; /* so many from `first` on */
};

size_t rt_pass_workers(const struct retread_flow *flow)
{
    return rt_pipeline_jobs(flow);
}

struct rt_functions *rt_pass_functions(struct retread_flow *flow)
{
    struct rt_stack_context *context = rt_stack_context_of(flow);
    return context && rt_functions_refresh(&context->functions) ? &context->functions : NULL;
}

static struct rt_run_cutter *cutter_of(void *context, size_t worker)
{
    return &((struct rt_pass *)context)->workers[worker].reducer.cutter.cutter;
}

static bool reduce_chunk(void *context, struct rt_chunk *chunk, struct rt_chunk_decoder *decoder,
                         size_t worker)
{
    (void)decoder;
    return rt_reduce(&((struct rt_pass *)context)->workers[worker].reducer, chunk);
}

static void replay_batch(struct rt_task *task, size_t worker)
{
    struct queued_batch *queued = (struct queued_batch *)task;
    const struct rt_pass *pass = queued->pass;
    struct rt_replay *replay = &pass->workers[worker].replay;

    queued->out_of_memory = !rt_functions_refresh(replay->functions);
    for (size_t i = 0; i < pass->view_count && !queued->out_of_memory; i++) {
        const struct rt_view *view = &pass->views[i];
        queued->out_of_memory =
            view->replay && !view->replay(view->context, replay, &queued->batch, &queued->results[i]);
    }
    /* Or each worker would come to keep room for a huge stack. */
    if (replay->frames.count > HUGE_REPLAY) {
        RT_RELEASE(&replay->frames);
        queued->out_of_memory |= !RT_EXTEND(&replay->frames, 1);
    }
}

static void recycle(struct rt_pass *pass, struct queued_batch *queued)
{
    if (!queued)
        return;
    struct rt_batch *batch = &queued->batch;
    RT_EACH (chunk, &batch->chunks)
        rt_pipeline_release(pass->merge.pipeline, *chunk);
    RT_EACH (outer, &batch->outer_frames)
        rt_outer_frames_release(*outer);
    for (size_t i = 0; batch->carried_frames > RT_HUGE_STACK && i < batch->parts.count; i++)
        RT_RELEASE(&batch->parts.items[i].items);
    batch->chunks.count = batch->outer_frames.count = batch->part_count = batch->part_of_last_record = 0;
    batch->settled = batch->work = batch->carried_frames = 0;
    queued->next = pass->spare;
    pass->spare = queued;
}

static void destroy_batch(const struct rt_pass *pass, struct queued_batch *queued)
{
    for (size_t i = 0; i < pass->view_count; i++)
        if (queued->results[i])
            pass->views[i].free_result(queued->results[i]);
    RT_EACH (part, &queued->batch.parts)
        RT_RELEASE(&part->items);
    RT_RELEASE(&queued->batch.parts);
    RT_RELEASE(&queued->batch.chunks);
    RT_RELEASE(&queued->batch.outer_frames);
    free(queued);
}

static bool begin_batch(struct rt_pass *pass)
{
    struct queued_batch *queued =
        pass->spare ?: calloc(1, sizeof *queued + pass->view_count * sizeof(void *));

    if (!queued)
        return false;
    pass->spare = RT_TAKE(queued->next);
    queued->task.run = replay_batch;
    queued->pass = pass;
    pass->current = queued;
    pass->join.writer.batch = &queued->batch;
    pass->join.writer.batch_number++;
    return true;
}

static void queue_batch(struct rt_pass *pass)
{
    struct queued_batch *queued = RT_TAKE(pass->current);

    pass->join.writer.batch = NULL;
    if (!queued || !queued->batch.part_count) {
        recycle(pass, queued);
        return;
    }
    *(pass->first ? &pass->last->next : &pass->first) = queued;
    pass->last = queued;
}

/* Copying the stacks into a batch must stay a small part of its work, however deep they are. */
static bool is_full(const struct rt_pass *pass)
{
    const struct rt_batch *batch = pass->join.writer.batch;
    if (batch && batch->carried_frames > RT_HUGE_STACK)
        return batch->work >= WORK_FOR_A_HUGE_STACK_FRAME * batch->carried_frames;
    return batch && batch->work >= WORK_FOR_A_CARRIED_FRAME * batch->carried_frames &&
           (batch->work >= BATCH_WORK || batch->chunks.count > FEWEST_HELD_CHUNKS + pass->merge.heap.count);
}

/* Leaves the pass without its pipeline, its join and its batches. */
static void stop(struct rt_pass *pass)
{
    rt_pipeline_stop(pass->merge.pipeline);
    recycle(pass, RT_TAKE(pass->current));
    recycle(pass, RT_TAKE(pass->taken));
    while (pass->first) {
        struct queued_batch *queued = pass->first;
        pass->first = queued->next;
        recycle(pass, queued);
    }
    rt_merge_release(&pass->merge);
    rt_join_release(&pass->join);
    pass->posted = pass->next_thread = 0;
    pass->items = (struct rt_merged_items){ 0 };
}

static bool keeps_time(const struct rt_pass *pass)
{
    const struct retread_flow *flow = pass->flow;

    /* The order of threads, and the moments of known stacks, need the time too. */
    return flow->timed && (pass->options.needs_time || rt_flow_has_time_filter(flow) ||
                           flow->chunk_plan.stream_count > 1 || pass->basis->known.count);
}

static struct rt_checkpoint_choice choose_checkpoint(const struct rt_pass *pass)
{
    if (!pass->view_count || pass->options.last_checkpoints)
        return (struct rt_checkpoint_choice){ UINT64_MAX,
                                              pass->options.last_checkpoints - !!pass->view_count };
    if (pass->options.before_instructions)
        return (struct rt_checkpoint_choice){ pass->options.before_instructions, .by_instructions = true };
    return (struct rt_checkpoint_choice){ pass->flow->options.from };
}

static enum retread_status start(struct rt_pass *pass, struct retread_error *error)
{
    struct retread_flow *flow = pass->flow;
    __attribute__((cleanup(rt_merge_position_release))) struct rt_merge_position position = { 0 };
    struct rt_join *join = &pass->join;

    *join = (struct rt_join){
        .flow = flow,
        .known = &pass->basis->known,
        .index = &pass->basis->indexes[keeps_time(pass)],
        .keeps_time = keeps_time(pass),
        .omits_threads = pass->basis->selection->options.tid_count,
        .divides_by_position = pass->options.divides_by_position && flow->options.shard_count > 1,
        .writer = { .from = pass->view_count ? flow->options.from : UINT64_MAX,
                    .until = pass->view_count ? rt_flow_until(flow) : UINT64_MAX,
                    .clips = !pass->options.last_checkpoints,
                    .interleaves_threads = pass->options.interleaves_threads,
                    .orders_records = pass->options.orders_records },
    };
    if (join->divides_by_position)
        pass->own_chunks = rt_shard_chunks_of(flow);
    if (join->divides_by_position && pass->options.shard_stacks)
        rt_shard_attach_stacks(join, pass->own_chunks, pass->options.shard_stacks,
                               !pass->needs_past && !pass->options.shard_stands_alone);
    if (rt_shard_is_relative(join))
        join->index = &pass->unused_index;
    rt_block_infos_init(&join->block_infos, rt_stack_context_of(flow)->block_infos);
    enum retread_status restored =
        rt_stack_index_restore(join->index, choose_checkpoint(pass), join, &position);
    if (restored == RETREAD_ERR_MEMORY || (pass->view_count && !begin_batch(pass)))
        return rt_fail_memory(error);

    struct rt_pipeline_setup setup = {
        .flow = flow,
        .selection = pass->basis->selection,
        .decoding = { RT_MEMO_FOR_STACKS, join->keeps_time },
        .choice.division = rt_shard_is_relative(&pass->join) ? RT_DIVIDED_BY_CHUNK : RT_NOT_DIVIDED,
        .start = restored == RETREAD_OK ? &position.pipeline : NULL,
        .needed_until = pass->view_count ? flow->options.until : 0,
        .context = pass,
        .cutter = cutter_of,
        .reduce = reduce_chunk,
        .free_reduced = rt_reduced_chunk_free,
    };
    pass->phase = JOINING;
    pass->is_whole = restored == RETREAD_ERR_NOT_FOUND;
    pass->horizon = join->last_time;
    pass->skipped_instructions = rt_join_instructions(join);
    RT_TRY(rt_pipeline_open(&setup, &pass->merge.pipeline, error));
    RT_TRY(rt_merge_resume(&pass->merge, &position, error));
    pass->chunks_before = join->chunks - pass->merge.chunks_begun;
    return RETREAD_OK;
}

static enum retread_status failure_of(const struct rt_join *join, struct retread_error *error)
{
    if (join->failure == RETREAD_ERR_LIMIT)
        return rt_fail(
            error, RETREAD_ERR_LIMIT,
            "a call stack is deeper than the limit of %d frames; use a flat profile, or 'retread insns'",
            RT_DEEPEST_STACK);
    return join->failure ? rt_fail_memory(error) : RETREAD_OK;
}

/* Ends threads until the batch is full. Gives whether all have ended. */
static bool end_threads(struct rt_pass *pass, void (*end)(struct rt_thread *thread), bool is_shown)
{
    struct rt_join *join = &pass->join;

    while (pass->next_thread < join->threads.count && !is_full(pass) && !join->failure) {
        struct rt_thread *thread = join->threads.items[pass->next_thread++];
        join->writer.is_muted = !is_shown || !rt_shard_owns_end(thread, pass->own_chunks);
        end(thread);
    }
    if (pass->next_thread < join->threads.count)
        return false;
    pass->next_thread = 0;
    queue_batch(pass);
    return true;
}

static bool is_past_window(const struct rt_pass *pass)
{
    return pass->phase == JOINING &&
           pass->items.chunk->order.items[pass->items.first] / 2 >= pass->join.writer.until;
}

static enum retread_status take_items(struct rt_pass *pass, struct retread_error *error)
{
    struct rt_merged_items *items = &pass->items;
    struct rt_join *join = &pass->join;

    if (items->first == items->end) {
        /* Once some threads have been ended, no pass could go on from the join's state. */
        if (!pass->next_thread && !rt_stack_index_offer(join->index, join, &pass->merge))
            return rt_fail_memory(error);
        RT_TRY(rt_merge_next(&pass->merge, items, error));
        join->chunks = pass->chunks_before + pass->merge.chunks_begun;
        if (!rt_functions_refresh(&join->block_infos.functions))
            return rt_fail_memory(error);
    }
    bool is_past_shard =
        pass->phase == JOINING && rt_shard_ends_before(join, pass->own_chunks, items->chunk->number);
    join->writer.is_muted = !rt_shard_owns_chunk(join, pass->own_chunks, items->chunk->number);
    while (items->first < items->end && !join->failure && !is_full(pass) && !is_past_window(pass) &&
           !is_past_shard)
        rt_join_take(join, items->chunk, items->first++);
    if (items->first < items->end && (is_past_window(pass) || is_past_shard) &&
        end_threads(pass, rt_join_end_window, is_past_window(pass)))
        pass->phase = SETTLING;
    return RETREAD_OK;
}

/* Joins a little more. */
static enum retread_status advance(struct rt_pass *pass, struct retread_error *error)
{
    enum retread_status status = take_items(pass, error);
    uint64_t first_time, last_time;

    if (status == RETREAD_END && rt_shard_is_relative(&pass->join)) {
        rt_shard_begin_end(&pass->join);
        /* Threads wait until the other shards' last time too. */
        if (pass->options.needs_time && pass->flow->chunk_plan.stream_count > 1 &&
            retread_flow_span(pass->flow, &first_time, &last_time))
            pass->join.last_time = RT_MAX(pass->join.last_time, last_time);
    }
    if (status == RETREAD_END && end_threads(pass, rt_join_end_thread, true)) {
        pass->phase = ENDED;
        pass->join.index->is_complete |= !pass->join.failure;
    }
    RT_TRY(status == RETREAD_END ? RETREAD_OK : status);
    if (is_full(pass)) {
        queue_batch(pass);
        rt_join_has(&pass->join, begin_batch(pass));
    }
    return failure_of(&pass->join, error);
}

static enum retread_status open_pass(struct retread_flow *flow, const struct rt_pass_options *options,
                                     const struct rt_view *views, size_t view_count,
                                     struct rt_stack_basis *basis, struct rt_pass **pass,
                                     struct retread_error *error);

/* Makes a light pass, which goes from the last checkpoint to the end, and replays nothing. */
static enum retread_status complete_index(const struct rt_pass *pass, struct retread_error *error)
{
    struct rt_pass_options options = { .needs_time = keeps_time(pass) };
    struct rt_pass *light;

    if (pass->basis->indexes[keeps_time(pass)].is_complete)
        return RETREAD_OK;
    enum retread_status status = open_pass(pass->flow, &options, NULL, 0, pass->basis, &light, error);
    while (!status && light->phase != ENDED)
        status = advance(light, error);
    rt_pass_close(light);
    return status;
}

/* For a stack that is not what the index says. */
static enum retread_status fail_changed(struct retread_error *error)
{
    return rt_fail(error, RETREAD_ERR_MISMATCH, "the recording changed while it was read; try again");
}

/* Settles the outer frames of the batch's stacks as far as that can be done without joining more. */
static enum retread_status settle(struct rt_pass *pass, struct rt_batch *batch, struct retread_error *error)
{
    for (; batch->settled < batch->outer_frames.count; batch->settled++) {
        struct rt_outer_frames *outer = batch->outer_frames.items[batch->settled];
        if (outer->is_settled)
            continue;
        if (!rt_stack_is_long(outer->thread))
            break;
        if (rt_join_settle_by_index(outer->thread))
            continue;
        if (pass->may_assume && rt_stack_seems_whole(outer->thread)) {
            rt_join_settle_as_revealed(outer->thread);
            continue;
        }
        RT_TRY(complete_index(pass, error));
        if (!rt_join_settle_by_index(outer->thread) && !pass->join.failure)
            return fail_changed(error);
    }
    return failure_of(&pass->join, error);
}

/* Posts batches in order. Few may be posted at once, since their results can be large. */
static enum retread_status post_batches(struct rt_pass *pass, struct retread_error *error)
{
    size_t position = 0;

    for (struct queued_batch *queued = pass->first; queued && position < 2 * pass->worker_count - 1;
         queued = queued->next, position++) {
        if (position < pass->posted)
            continue;
        RT_TRY(settle(pass, &queued->batch, error));
        if (queued->batch.settled < queued->batch.outer_frames.count)
            break;
        pass->posted++;
        rt_pipeline_post(pass->merge.pipeline, &queued->task);
    }
    return RETREAD_OK;
}

/* A caller has shown up that the views should have had all along, or a shard needs the trace before it. */
static enum retread_status start_over(struct rt_pass *pass, struct retread_error *error)
{
    pass->needs_past = rt_shard_is_relative(&pass->join);
    if (!pass->needs_past && !pass->may_assume)
        return fail_changed(error);
    stop(pass);
    for (size_t i = 0; i < pass->view_count; i++)
        pass->views[i].start_over(pass->views[i].context);
    rt_gap_groups_release(&pass->flow->gaps);
    pass->may_assume = false;
    if (!pass->needs_past)
        RT_TRY(complete_index(pass, error));
    return start(pass, error);
}

static enum retread_status take_first(struct rt_pass *pass, struct retread_error *error)
{
    struct queued_batch *queued = pass->first;
    struct rt_replay *replay = &pass->workers[0].replay;

    RT_TRY(rt_pipeline_await(pass->merge.pipeline, &queued->task, error));
    pass->first = queued->next;
    pass->taken = queued;
    pass->posted--;
    pass->flow->kept_something = true;
    if (queued->out_of_memory || !rt_functions_refresh(replay->functions))
        return rt_fail_memory(error);
    for (size_t i = 0; i < pass->view_count; i++) {
        const struct rt_view *view = &pass->views[i];
        enum retread_status status =
            view->take ? view->take(view->context, replay, &queued->batch, queued->results[i], error)
                       : RETREAD_OK;
        pass->is_stopped |= status == RETREAD_END;
        RT_TRY(status == RETREAD_END ? RETREAD_OK : status);
    }
    return RETREAD_OK;
}

enum retread_status rt_pass_next(struct rt_pass *pass, struct retread_error *error)
{
    recycle(pass, RT_TAKE(pass->taken));
    while (!pass->is_stopped) {
        if (pass->join.assumed_wrongly)
            RT_TRY(start_over(pass, error));
        RT_TRY(post_batches(pass, error));
        if (pass->posted && (pass->first->task.is_done || pass->first->batch.carried_frames > RT_HUGE_STACK ||
                             pass->posted == 2 * pass->worker_count - 1 || pass->phase != JOINING))
            return take_first(pass, error);
        if (!pass->first && pass->phase != JOINING)
            break;
        RT_TRY(advance(pass, error));
    }
    return RETREAD_END;
}

static bool create_workers(struct rt_pass *pass)
{
    struct rt_stack_context *context = rt_stack_context_of(pass->flow);
    size_t count = rt_pass_workers(pass->flow);

    pass->workers = context ? aligned_alloc(_Alignof(struct worker), count * sizeof *pass->workers) : NULL;
    if (!pass->workers)
        return false;
    memset(pass->workers, 0, count * sizeof *pass->workers);
    for (; pass->worker_count < count; pass->worker_count++) {
        struct worker *worker = &pass->workers[pass->worker_count];
        rt_reducer_init(&worker->reducer, context->block_infos, pass->flow->code,
                        pass->basis->selection->options.flags & RETREAD_FLOW_STEPPER_ONLY);
        worker->replay = (struct rt_replay){ pass->worker_count, pass->flow->code,
                                             &worker->reducer.cutter.block_infos.functions };
        if (!RT_EXTEND(&worker->replay.frames, 1))
            return false;
    }
    return true;
}

static enum retread_status open_pass(struct retread_flow *flow, const struct rt_pass_options *options,
                                     const struct rt_view *views, size_t view_count,
                                     struct rt_stack_basis *basis, struct rt_pass **pass,
                                     struct retread_error *error)
{
    struct retread_calls_options calls;
    struct rt_pass *opened = *pass = calloc(1, sizeof *opened);

    if (!opened)
        return rt_fail_memory(error);
    *opened =
        (struct rt_pass){ flow,  *options,
                          views, view_count,
                          basis, .unused_index = { PTHREAD_MUTEX_INITIALIZER, .next_due = UINT64_MAX } };
    /* An assumption is checked only by a pass that shows the whole trace. */
    opened->may_assume = !rt_flow_has_time_filter(flow) && flow->options.shard_count == 1;
    for (size_t i = 0; i < view_count; i++)
        opened->may_assume &= !!views[i].start_over;

    RT_TRY(rt_copy_options(&calls, sizeof calls, options->calls, error));
    if (!basis)
        RT_TRY(rt_stack_basis_for(flow, &calls, &opened->basis, &opened->own_basis, error));
    /* A known stack nearly always adds callers, at the very end. */
    opened->may_assume &= !opened->basis->known.count;
    if (!create_workers(opened))
        return rt_fail_memory(error);
    if (options->last_checkpoints) {
        RT_TRY(complete_index(opened, error));
        if (!rt_stack_index_copy_gaps(&opened->basis->indexes[keeps_time(opened)], &flow->gaps))
            return rt_fail_memory(error);
    }
    return start(opened, error);
}

enum retread_status rt_pass_open(struct retread_flow *flow, const struct rt_pass_options *options,
                                 const struct rt_view *views, size_t view_count, struct rt_pass **pass,
                                 struct retread_error *error)
{
    *pass = NULL;
    enum retread_status status =
        retread_flow_rewind(flow, error) ?: open_pass(flow, options, views, view_count, NULL, pass, error);

    if (status)
        rt_pass_close(RT_TAKE(*pass));
    return status;
}

void rt_pass_close(struct rt_pass *pass)
{
    if (!pass)
        return;
    stop(pass);
    while (pass->spare) {
        struct queued_batch *queued = pass->spare;
        pass->spare = queued->next;
        destroy_batch(pass, queued);
    }
    for (size_t i = 0; i < pass->worker_count; i++) {
        rt_reducer_release(&pass->workers[i].reducer);
        RT_RELEASE(&pass->workers[i].replay.frames);
    }
    free(pass->workers);
    rt_stack_index_release(&pass->unused_index);
    rt_stack_basis_destroy(pass->own_basis);
    free(pass);
}

bool rt_pass_is_whole(const struct rt_pass *pass, uint64_t *horizon)
{
    *horizon = pass->horizon;
    return pass->is_whole;
}

uint64_t rt_pass_skipped_instructions(const struct rt_pass *pass)
{
    return pass->skipped_instructions;
}

enum retread_status rt_pass_run(struct retread_flow *flow, const struct rt_pass_options *options,
                                const struct rt_view *views, size_t view_count, struct retread_error *error)
{
    struct rt_pass *pass;
    enum retread_status status = rt_pass_open(flow, options, views, view_count, &pass, error);

    while (status == RETREAD_OK)
        status = rt_pass_next(pass, error);
    rt_pass_close(pass);
    return status == RETREAD_END ? RETREAD_OK : status;
}
