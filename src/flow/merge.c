#include "flow/merge.h"

#include "base/error.h"
#include "flow/step/cursor.h"

enum { FEW_STREAMS = 64, ROOMY_BUFFER = 128 << 10, SMALL_BUFFER = 2 * RT_WINDOW_LEAST, SPRINT_RUNS = 512 };

/* A stream, with the time of what it tells next. */
struct strand {
    struct rt_cursor *cursor; /* NULL until its time comes, so that only streams under way take memory */
    union {
        size_t first_stretch; /* until then */
        uint64_t counted;     /* how much of the cursor's stretch is in `trace_done` */
    };
    uint64_t tsc;
    uint32_t stream;
    bool idle; /* at equal times, a thread must leave one CPU before it comes to another */
};

struct rt_merge {
    struct retread_flow *flow;
    struct rt_image_fetcher *fetcher;
    RT_ARRAY(struct strand) heap; /* the earliest first */
    bool started;
    bool shows_foreign; /* a copy, since a detour changes the flow's */
    uint64_t trace_done;
    struct rt_time_span span;
    struct rt_map thread_times;
    int32_t tid;
    uint64_t *thread_time; /* that of `tid`, in the map */
    bool owns_thread;      /* it is this shard's */
    struct rt_batch *batch;
    struct rt_fast_walk_run runs[SPRINT_RUNS];
};

struct rt_merge *rt_merge_create(struct retread_flow *flow)
{
    struct rt_merge *merge = calloc(1, sizeof *merge);
    if (!merge)
        return NULL;
    merge->flow = flow;
    merge->shows_foreign = flow->shows_foreign;
    merge->span = RT_NO_TIME_SPAN;
    merge->fetcher = rt_image_fetcher_create(flow->regions);
    if (merge->fetcher)
        return merge;
    free(merge);
    return NULL;
}

void rt_merge_destroy(struct rt_merge *merge)
{
    if (!merge)
        return;
    RT_EACH (strand, &merge->heap)
        rt_cursor_destroy(strand->cursor);
    RT_RELEASE(&merge->heap);
    rt_map_release(&merge->thread_times);
    free(merge->fetcher);
    free(merge);
}

static bool is_before(const struct strand *a, const struct strand *b)
{
    return a->tsc != b->tsc ? a->tsc < b->tsc : a->idle != b->idle ? b->idle : a->stream < b->stream;
}

/* The earlier child, or NULL. */
static struct strand *first_below(const struct rt_merge *merge, size_t index)
{
    size_t left = 2 * index + 1;
    if (left >= merge->heap.count)
        return NULL;
    struct strand *child = &merge->heap.items[left];
    return child + (left + 1 < merge->heap.count && is_before(child + 1, child));
}

static void sift_down(struct rt_merge *merge, size_t index)
{
    struct strand *heap = merge->heap.items, *child, moved = heap[index];

    for (; (child = first_below(merge, index)) && is_before(child, &moved); index = child - heap)
        heap[index] = *child;
    heap[index] = moved;
}

static void look_ahead(struct strand *strand)
{
    struct rt_stepper *stepper = &strand->cursor->stepper;
    strand->tsc = stepper->bit_count ? stepper->tsc : rt_events_peek(&stepper->events)->tsc;
    strand->idle = !stepper->tracing;
}

/* Without reading on. An event of several packets has the time of its first. */
static uint64_t time_reached(const struct rt_event_reader *events)
{
    return events->queued ? events->queue[events->head].tsc : events->clock.tsc;
}

/* The first stretch from `index` on that is of the stream and may hold a wanted thread; else SIZE_MAX. */
static size_t next_wanted(struct rt_merge *merge, uint32_t stream, size_t index)
{
    const struct retread_flow *flow = merge->flow;
    const struct retread_stretch *stretch;
    int32_t tid;

    for (; (stretch = retread_recording_stretch(flow->recording, index)) && stretch->stream == stream;
         index++) {
        if (!rt_stretch_follows_thread(flow->recording, index, &tid) ||
            (rt_flow_keeps_thread(flow, tid) && rt_shard_plan_owns(&flow->shard_plan, tid)))
            return index;
        merge->trace_done += stretch->size;
    }
    return SIZE_MAX;
}

static struct rt_cursor *create_cursor(struct rt_merge *merge)
{
    struct retread_flow *flow = merge->flow;
    const struct retread_stretch *last = retread_recording_stretch(flow->recording, flow->stretch_count - 1);

    return rt_cursor_create(flow, &merge->fetcher->fetcher,
                            last && last->stream < FEW_STREAMS ? ROOMY_BUFFER : SMALL_BUFFER);
}

static void start_strand(struct strand *strand, struct rt_cursor *cursor)
{
    strand->cursor = cursor;
    rt_cursor_start(cursor, strand->first_stretch, 0, UINT64_MAX);
    look_ahead(strand);
}

/* One cursor finds the time at which each stream begins. */
static bool list_strands(struct rt_merge *merge, struct rt_cursor *lookahead)
{
    struct retread_flow *flow = merge->flow;
    uint32_t stream = UINT32_MAX;

    for (size_t i = 0; i < flow->stretch_count; i++) {
        const struct retread_stretch *stretch = retread_recording_stretch(flow->recording, i);
        if (stretch->stream == stream)
            continue;
        stream = stretch->stream;
        size_t first = next_wanted(merge, stream, i);
        if (first == SIZE_MAX)
            continue;
        struct strand strand = { .first_stretch = first, .stream = stream };
        start_strand(&strand, lookahead);
        strand.cursor = NULL;
        if (!RT_PUSH(&merge->heap, strand))
            return false;
    }
    for (size_t i = merge->heap.count; i--;)
        sift_down(merge, i);
    return true;
}

static bool start_merge(struct rt_merge *merge)
{
    struct rt_cursor *lookahead = create_cursor(merge);

    merge->started = lookahead && list_strands(merge, lookahead);
    rt_cursor_destroy(lookahead);
    return merge->started;
}

static bool wake_earliest(struct rt_merge *merge)
{
    struct strand *strand = merge->heap.items;
    struct rt_cursor *cursor = create_cursor(merge);

    if (cursor) {
        start_strand(strand, cursor);
        strand->counted = 0;
    }
    return cursor;
}

/* Only the earliest strand moves, so this is due when it gives way, and at the end of a batch. */
static void count_progress(struct rt_merge *merge)
{
    struct strand *strand = merge->heap.items;
    uint64_t position = strand->cursor->stepper.events.window.position;

    merge->trace_done += position - strand->counted;
    strand->counted = position;
}

static void end_stretch(struct rt_merge *merge)
{
    struct strand *strand = merge->heap.items;
    struct rt_cursor *cursor = strand->cursor;
    size_t next = next_wanted(merge, strand->stream, cursor->stretch_index + 1);

    merge->trace_done += cursor->stretch->size - strand->counted;
    strand->counted = 0;
    if (next != SIZE_MAX) {
        rt_cursor_start(cursor, next, 0, UINT64_MAX);
        return;
    }
    rt_cursor_destroy(cursor);
    *strand = merge->heap.items[--merge->heap.count];
    if (merge->heap.count)
        sift_down(merge, 0);
}

static bool select_thread(struct rt_merge *merge, const struct rt_cursor *cursor)
{
    /* Each stream of unknown threads has a clock of its own. */
    int32_t tid = cursor->turn.tid > 0 ? cursor->turn.tid : -1 - (int32_t)cursor->stretch->stream;

    if (!merge->thread_time || merge->tid != tid) {
        merge->thread_time = rt_map_insert(&merge->thread_times, (uint32_t)tid);
        merge->owns_thread = rt_shard_plan_owns(&merge->flow->shard_plan, tid);
    }
    merge->tid = tid;
    return merge->thread_time;
}

/* Fills in the next record, but does not count it. NULL if the options leave it out. */
static struct retread_record *draft(struct rt_merge *merge, const struct rt_cursor *cursor,
                                    enum retread_record_kind kind, uint64_t tsc)
{
    const struct retread_flow_options *options = &merge->flow->options;
    bool timed = cursor->stepper.events.clock.has_tsc, wanted = cursor->kept && merge->owns_thread;
    uint64_t time = timed ? retread_time_of_tsc(merge->flow->processor, tsc) : 0;

    time = *merge->thread_time = RT_MAX(time, *merge->thread_time);
    if (timed && wanted)
        merge->span =
            (struct rt_time_span){ RT_MIN(merge->span.first, time), RT_MAX(merge->span.last, time) };
    if (!(wanted || merge->shows_foreign) || time < options->from ||
        (options->until && time >= options->until))
        return NULL;

    struct retread_record *record = &merge->batch->records[merge->batch->record_count];
    *record = (struct retread_record){
        .kind = kind,
        .flags = (timed ? RETREAD_RECORD_TIMED : 0) | (wanted ? 0 : RT_RECORD_FOREIGN) |
                 (cursor->stepper.speculative ? RETREAD_RECORD_SPECULATIVE : 0),
        .cpu = cursor->stretch->cpu,
        .pid = cursor->turn.pid,
        .tid = cursor->turn.tid,
        .time = time,
    };
    return record;
}

static void add_run(struct rt_merge *merge, const struct rt_cursor *cursor,
                    const struct rt_fast_walk_run *run, size_t count)
{
    struct retread_record *record = count ? draft(merge, cursor, RETREAD_RECORD_BLOCKS, run->tsc) : NULL;
    if (!record)
        return;

    struct retread_record *last = merge->batch->record_count ? record - 1 : NULL;
    if (last && last->time == record->time && last->bias == run->region->bias && last->kind == record->kind &&
        last->blocks + last->count == run->first && last->tid == record->tid && last->pid == record->pid &&
        last->flags == record->flags && last->cpu == record->cpu &&
        rt_block_of(*last->blocks)->unit->binary == run->region->unit->binary) {
        last->count += count;
        return;
    }
    record->bias = run->region->bias;
    record->blocks = run->first;
    record->count = count;
    merge->batch->record_count++;
}

static void sprint(struct rt_merge *merge, struct rt_cursor *cursor)
{
    struct rt_batch *batch = merge->batch;
    const struct strand *rival = first_below(merge, 0);
    struct rt_fast_walk sprint = {
        .blocks = batch->blocks + batch->block_count,
        .blocks_end = batch->blocks + RT_BATCH_BLOCKS - 1,
        .runs = merge->runs,
        .runs_end = merge->runs + RT_MIN(RT_BATCH_RECORDS - 1 - batch->record_count, SPRINT_RUNS),
        .offset_limit = UINT64_MAX,
        .tsc_limit = rival && rival->tsc != UINT64_MAX ? rival->tsc + 1 : UINT64_MAX,
    };

    rt_cursor_fast_walk(cursor, &sprint);
    for (const struct rt_fast_walk_run *run = merge->runs; run < sprint.runs; run++)
        add_run(merge, cursor, run, (run + 1 < sprint.runs ? run[1].first : sprint.blocks) - run->first);
    batch->block_count = sprint.blocks - batch->blocks;
}

static void add_move(struct rt_merge *merge, struct rt_cursor *cursor, enum rt_move move, uint64_t tsc)
{
    struct rt_batch *batch = merge->batch;
    struct retread_record *record;

    if (move == RT_MOVE_BLOCK) {
        batch->blocks[batch->block_count] = &cursor->step.place.block->shown;
        add_run(merge, cursor,
                &(struct rt_fast_walk_run){ &batch->blocks[batch->block_count++], cursor->step.place.region,
                                            tsc },
                1);
    } else if (move == RT_MOVE_EVENT && (record = draft(merge, cursor, RETREAD_RECORD_EVENT, tsc))) {
        batch->events[batch->event_count] = cursor->step.item->event;
        record->event = &batch->events[batch->event_count++];
        batch->record_count++;
    } else if (move == RT_MOVE_GAP && (record = draft(merge, cursor, RETREAD_RECORD_GAP, tsc))) {
        batch->gaps[batch->gap_count] =
            (struct rt_batch_gap){ cursor->gap, record->flags & RT_RECORD_FOREIGN };
        record->gap = &batch->gaps[batch->gap_count++].gap;
        batch->record_count++;
    } else if (move == RT_MOVE_SNAPSHOT && draft(merge, cursor, RETREAD_RECORD_SNAPSHOT, tsc)) {
        batch->record_count++;
    }
}

static bool has_room(const struct rt_batch *batch)
{
    return batch->record_count + 8 < RT_BATCH_RECORDS &&
           batch->block_count + 2 * RT_FAST_WALK_MARGIN < RT_BATCH_BLOCKS &&
           batch->event_count < RT_BATCH_EVENTS && batch->gap_count < RT_BATCH_EVENTS;
}

/* Moves the earliest strand on a little, unless it turns out to be the earliest no longer. */
static enum retread_status advance(struct rt_merge *merge, struct retread_error *error)
{
    struct strand *strand = merge->heap.items;
    if (RT_UNLIKELY(!strand->cursor) && !wake_earliest(merge))
        return rt_fail_memory(error);

    struct rt_cursor *cursor = strand->cursor;
    if (rt_cursor_allows_fast_path(cursor)) {
        if (!select_thread(merge, cursor))
            return rt_fail_memory(error);
        sprint(merge, cursor);
    }
    look_ahead(strand);
    const struct strand *rival = first_below(merge, 0);
    if (rival && is_before(rival, strand)) {
        count_progress(merge);
        sift_down(merge, 0);
        return RETREAD_OK;
    }

    enum rt_move move = rt_cursor_move(cursor);
    if (move == RT_MOVE_FAILED)
        return rt_fail_at(error, cursor->error.code, cursor->error.position, "%s", cursor->error.message);
    if (move == RT_MOVE_END) {
        end_stretch(merge);
        return RETREAD_OK;
    }
    if (move == RT_MOVE_BLOCK)
        look_ahead(strand);
    else
        strand->tsc = move == RT_MOVE_EVENT ? cursor->step.item->tsc : time_reached(&cursor->stepper.events);
    if (!select_thread(merge, cursor))
        return rt_fail_memory(error);
    add_move(merge, cursor, move, strand->tsc);
    return RETREAD_OK;
}

enum retread_status rt_merge_fill(struct rt_merge *merge, struct rt_batch *batch, struct retread_error *error)
{
    if (!merge->started && !start_merge(merge))
        return rt_fail_memory(error);
    merge->batch = batch;
    batch->record_count = batch->block_count = batch->event_count = batch->gap_count = 0;
    while (merge->heap.count && has_room(batch))
        RT_TRY(advance(merge, error));

    if (merge->heap.count && merge->heap.items->cursor)
        count_progress(merge);
    batch->trace_done = merge->trace_done;
    return batch->record_count || merge->heap.count ? RETREAD_OK : RETREAD_END;
}

struct rt_time_span rt_merge_span(const struct rt_merge *merge)
{
    return merge->span;
}
