#include "flow/fast/chunk_builder.h"

enum { USUAL_BYTES_A_WALK = 2 };
enum { CONTEXT_FLAGS = RETREAD_RECORD_TIMED | RETREAD_RECORD_SPECULATIVE | RT_MARK_FOREIGN };

/* Passes on whether an allocation has worked, and notes it if not. */
static bool check_memory(struct rt_chunk_builder *builder, bool allocated)
{
    builder->out_of_memory |= !allocated;
    return allocated;
}

static bool is_timed(const struct rt_chunk_builder *builder)
{
    return builder->cursor->stepper.events.clock.has_tsc;
}

static uint64_t time_of(const struct rt_chunk_builder *builder, uint64_t tsc)
{
    return builder->keeps_time && is_timed(builder)
               ? retread_time_of_tsc(builder->cursor->flow->processor, tsc)
               : 0;
}

static struct rt_anchor *last_anchor(const struct rt_chunk_builder *builder)
{
    return &builder->chunk->anchors.items[builder->chunk->anchors.count - 1];
}

static struct rt_mark *last_mark(const struct rt_chunk_builder *builder)
{
    return &builder->chunk->marks.items[builder->chunk->marks.count - 1];
}

static bool has_code_since_anchor(const struct rt_chunk_builder *builder)
{
    return builder->chunk->marks.count && builder->position > last_anchor(builder)->position;
}

/* Gives the code before the waiting mark its estimated length, but lets it end no later than `limit`. */
static void apply_estimate(struct rt_chunk_builder *builder, uint64_t limit)
{
    struct rt_chunk *chunk = builder->chunk;
    struct rt_mark *mark = &chunk->marks.items[builder->estimated_mark];
    uint64_t time = RT_MIN(builder->estimate, limit);

    /* If more code has run without a later time, there is no room for an estimate. */
    if (builder->estimated_mark && mark->position == builder->position) {
        chunk->anchors.items[mark->anchor - 1].time = time;
        for (; mark <= last_mark(builder); mark++)
            chunk->anchors.items[mark->anchor].time = mark->time = RT_MAX(mark->time, time);
    }
    builder->estimated_mark = 0;
}

static void advance_time(struct rt_chunk_builder *builder, uint64_t time)
{
    if (time <= builder->now)
        return;
    if (builder->estimated_mark)
        apply_estimate(builder, time);
    builder->now = time;
}

/* The code up to `position` has run by `time`. */
RT_INLINE void add_anchor(struct rt_chunk_builder *builder, uint32_t position, uint32_t listed_from,
                          uint64_t time)
{
    struct rt_anchor *last = last_anchor(builder);

    time = RT_MAX(time, builder->now);
    if (time > builder->now) {
        builder->timed_instructions += position - last->position;
        builder->timed_duration += time - builder->now;
        builder->estimated_mark = 0;
        builder->now = time;
    }
    struct rt_anchor anchor = { time, position, RT_MAX(listed_from, last->position) };
    if (last->position == position)
        last->time = time;
    else
        check_memory(builder, RT_PUSH(&builder->chunk->anchors, anchor));
}

/*
 * Where the blocks since the last branch that used the trace begin, but not before the last anchor.
 * `position` is at the end of so many walks.
 */
static uint32_t direct_from(const struct rt_chunk_builder *builder, size_t walks, uint32_t position)
{
    for (uint32_t earliest = last_anchor(builder)->position; position > earliest;) {
        const struct rt_walk *walk = builder->chunk->walks.items[--walks];
        const uint8_t *lengths = rt_walk_lengths(walk);
        for (size_t i = walk->block_count; i--; position -= lengths[i])
            if (lengths[i] & RT_NEEDS_TRACE)
                return position;
    }
    return position;
}

/* All the code so far has run by `time`. */
static void add_anchor_at_end(struct rt_chunk_builder *builder, uint64_t time)
{
    add_anchor(builder, builder->position,
               direct_from(builder, builder->chunk->walks.count, builder->position), time);
}

/* Without a measured rate, an instruction is taken to last one unit of time. */
static void end_code_without_time(struct rt_chunk_builder *builder)
{
    double instructions = builder->position - last_anchor(builder)->position;
    double rate = builder->timed_instructions
                      ? (double)builder->timed_duration / (double)builder->timed_instructions
                      : 1;
    uint64_t length = (uint64_t)RT_MIN(instructions * rate, 0x1p40);

    add_anchor(builder, builder->position, builder->position, builder->now);
    if (builder->keeps_time && last_mark(builder)->flags & RETREAD_RECORD_TIMED) {
        builder->estimate = RT_MAX(builder->now, builder->now + length);
        builder->estimated_mark = builder->chunk->marks.count;
    }
}

static uint8_t context_flags(const struct rt_chunk_builder *builder)
{
    const struct rt_cursor *cursor = builder->cursor;
    return (is_timed(builder) ? RETREAD_RECORD_TIMED : 0) | (cursor->kept ? 0 : RT_MARK_FOREIGN) |
           (cursor->stepper.speculative ? RETREAD_RECORD_SPECULATIVE : 0);
}

/* How the time of a mark relates to the code before it. */
enum ending {
    CODE_GOES_ON, /* the code ran until then */
    CODE_STOPS,   /* the same, but the mark's time may be that of an earlier packet */
    CODE_IS_LOST, /* the code ended at some unknown time before */
};

/* Gives NULL when memory runs out. */
static struct rt_mark *add_mark(struct rt_chunk_builder *builder, enum rt_mark_kind kind, enum ending ending,
                                uint64_t time)
{
    struct rt_chunk *chunk = builder->chunk;
    const struct rt_cursor *cursor = builder->cursor;

    if (!check_memory(builder, RT_RESERVE(&chunk->marks, chunk->marks.count + 1) &&
                                   RT_RESERVE(&chunk->anchors, chunk->anchors.count + 2)))
        return NULL;
    time = RT_MAX(time, builder->now);
    if (has_code_since_anchor(builder)) {
        if (ending == CODE_GOES_ON || (ending == CODE_STOPS && time > builder->now))
            add_anchor_at_end(builder, time);
        else
            end_code_without_time(builder);
    }
    if (chunk->marks.count && last_mark(builder)->tid != cursor->turn.tid)
        builder->timed_instructions = builder->timed_duration = 0;

    struct rt_mark *mark = &chunk->marks.items[chunk->marks.count++];
    mark->kind = kind;
    mark->flags = context_flags(builder) | (builder->is_tracing ? 0 : RT_MARK_AFTER_IDLE);
    mark->pid = cursor->turn.pid;
    mark->tid = cursor->turn.tid;
    mark->position = builder->position;
    mark->run = chunk->walks.count * RT_RUNS_A_WALK;
    mark->anchor = chunk->anchors.count;
    mark->time = mark->packet_time = time;
    chunk->anchors.items[chunk->anchors.count++] = (struct rt_anchor){ time, mark->position, mark->position };
    advance_time(builder, time);
    builder->is_tracing = cursor->stepper.tracing;
    return mark;
}

void rt_builder_begin(struct rt_chunk_builder *builder, struct rt_chunk *chunk, struct rt_cursor *cursor,
                      bool keeps_time)
{
    *builder = (struct rt_chunk_builder){ chunk, cursor, keeps_time,
                                          .now = chunk->is_later_part ? chunk->start_time : 0,
                                          .is_tracing = cursor->stepper.tracing };
    /* An array that grows is copied, and the copy touches new pages. */
    if (!chunk->is_only_counted && !chunk->is_later_part)
        check_memory(builder, RT_RESERVE(&chunk->walks, (chunk->until - chunk->from) / USUAL_BYTES_A_WALK));
}

/* Code is about to be added. False when memory has run out. */
static bool state_context(struct rt_chunk_builder *builder)
{
    const struct rt_cursor *cursor = builder->cursor;
    const struct rt_mark *last = builder->chunk->marks.count ? last_mark(builder) : NULL;

    builder->is_tracing = true;
    if (!last || last->tid != cursor->turn.tid || last->pid != cursor->turn.pid ||
        (last->flags & CONTEXT_FLAGS) != context_flags(builder) ||
        (last->position == builder->position && last->time != builder->now))
        add_mark(builder, RT_MARK_CONTEXT, CODE_GOES_ON, time_of(builder, cursor->stepper.tsc));
    return !builder->out_of_memory;
}

/* The `branch`th of a walk's branches that need the trace has the time. The walk starts at `position`. */
RT_INLINE void date_branch(struct rt_chunk_builder *builder, size_t walk, uint32_t position, uint32_t branch,
                           uint64_t tsc)
{
    uint64_t time = time_of(builder, tsc);

    if (time <= builder->now)
        return;
    uint32_t listed_from = branch ? position : direct_from(builder, walk, position);
    for (const uint8_t *length = rt_walk_lengths(builder->chunk->walks.items[walk]);; length++) {
        uint32_t is_traced = *length / RT_NEEDS_TRACE;
        position += *length % RT_NEEDS_TRACE;
        if (is_traced > branch)
            break;
        branch -= is_traced;
        listed_from = is_traced ? position : listed_from;
    }
    add_anchor(builder, position, listed_from, time);
}

void rt_builder_add_block(struct rt_chunk_builder *builder, const struct rt_walk *walk)
{
    struct rt_chunk *chunk = builder->chunk;
    struct rt_stepper *stepper = &builder->cursor->stepper;
    struct rt_place place = builder->cursor->step.place;
    size_t index = chunk->walks.count;

    if (!check_memory(builder, walk) || !state_context(builder) ||
        !check_memory(builder, RT_PUSH(&chunk->walks, walk)))
        return;
    if (builder->region != place.region)
        check_memory(builder, RT_PUSH(&chunk->placements,
                                      (struct rt_placement){ index, RT_NO_RANGE, place.region->bias }));
    builder->region = place.region;
    if (builder->keeps_time && rt_block_needs_trace(place.block))
        date_branch(builder, index, builder->position, 0,
                    stepper->bit_count ? stepper->tsc : rt_events_peek(&stepper->events)->tsc);
    builder->position += walk->instructions;
}

/* The time that reading has come to. An event of several packets has the time of its first. */
static uint64_t time_reached(const struct rt_chunk_builder *builder)
{
    const struct rt_event_reader *events = &builder->cursor->stepper.events;
    const struct rt_cursor *cursor = builder->cursor;

    /* A loss at the end of a stream has no packet. */
    if (!is_timed(builder) && builder->keeps_time && cursor->flow->timed && cursor->stretch->reference)
        return retread_time_of_tsc(cursor->flow->processor, cursor->stretch->reference);
    return time_of(builder, events->queued ? events->queue[events->head].tsc : events->clock.tsc);
}

static void add_event(struct rt_chunk_builder *builder)
{
    const struct rt_trace_event *item = builder->cursor->step.item;
    const struct retread_event *event = &item->event;
    struct rt_mark *mark =
        add_mark(builder, RT_MARK_EVENT, event->type == RETREAD_EVENT_DISABLE ? CODE_STOPS : CODE_GOES_ON,
                 time_of(builder, item->tsc));

    if (!mark)
        return;
    mark->event = *event;
    if (event->type == RETREAD_EVENT_PAUSE && builder->keeps_time)
        advance_time(builder, mark->time + event->pause.duration);
}

/* Does what ending a chunk here and beginning another would do. */
static void pass_psb(struct rt_chunk_builder *builder)
{
    uint64_t time = time_of(builder, builder->cursor->stepper.tsc);

    if (has_code_since_anchor(builder))
        add_anchor_at_end(builder, time);
    if (builder->estimated_mark)
        apply_estimate(builder, RT_MAX(time, builder->now));
    builder->timed_instructions = builder->timed_duration = 0;
    /* The anchors after one mark must rise in both position and time, so a jump in time takes another mark.
     */
    if (time != builder->now) {
        builder->now = time;
        builder->is_tracing = builder->cursor->stepper.tracing;
        if (builder->is_tracing)
            add_mark(builder, RT_MARK_CONTEXT, CODE_GOES_ON, time);
    }
}

static void end_chunk(struct rt_chunk_builder *builder)
{
    const struct rt_cursor *cursor = builder->cursor;
    struct rt_mark *mark =
        cursor->ended_at_psb
            ? add_mark(builder, RT_MARK_END, CODE_GOES_ON, time_of(builder, cursor->stepper.tsc))
            : add_mark(builder, RT_MARK_END, CODE_IS_LOST, time_reached(builder));

    if (!mark)
        return;
    mark->flags |= cursor->ended_at_psb ? 0 : RT_MARK_ENDS_STRETCH;
    apply_estimate(builder, cursor->ended_at_psb ? mark->time : UINT64_MAX);
}

void rt_builder_add_move(struct rt_chunk_builder *builder, enum rt_move move)
{
    struct rt_mark *mark;

    switch (move) {
    case RT_MOVE_EVENT: add_event(builder); break;
    case RT_MOVE_GAP:
        if ((mark = add_mark(builder, RT_MARK_GAP, CODE_IS_LOST, time_reached(builder))))
            mark->gap = builder->cursor->gap;
        break;
    case RT_MOVE_SNAPSHOT: add_mark(builder, RT_MARK_SNAPSHOT, CODE_IS_LOST, time_reached(builder)); break;
    case RT_MOVE_PSB: pass_psb(builder); break;
    case RT_MOVE_END: end_chunk(builder); break;
    default: break;
    }
}

void rt_builder_end_part(struct rt_chunk_builder *builder)
{
    add_mark(builder, RT_MARK_END, CODE_GOES_ON, builder->now);
}

void rt_builder_begin_lane(struct rt_chunk_builder *builder, const struct rt_lane *lane)
{
    builder->tick = &lane->unpacker.ticks[builder->keeps_time ? lane->tick : lane->unpacker.tick_count];
    builder->trace_used = rt_trace_amount(lane->tip, lane->position);
    builder->region = NULL;
}

/* A tick dates the first branch that comes after all the trace before it. */
__attribute__((noinline)) static const struct rt_tick *take_ticks(struct rt_chunk_builder *builder,
                                                                  const struct rt_tick *tick, size_t walk,
                                                                  uint32_t position, uint32_t trace_used)
{
    uint32_t branches = builder->chunk->walks.items[walk]->traced_branches;

    for (; branches && tick->trace_before < trace_used + branches; tick++) {
        uint32_t before = RT_MAX(tick->trace_before, trace_used);
        /* Of several ticks before one branch, the last counts. */
        if (tick[1].trace_before > before)
            date_branch(builder, walk, position, before - trace_used, tick->tsc);
    }
    return tick;
}

/* Gives a bit for each range that they lie in, modulo 64. The chunk has room for them. */
RT_INLINE uint64_t list_walks(struct rt_chunk_builder *builder, const struct rt_memo *memo,
                              const uint32_t *ids, size_t count, bool has_ticks, bool has_dense_ids)
{
    size_t first = builder->chunk->walks.count;
    const struct rt_walk **walks = builder->chunk->walks.items + first;
    const struct rt_walk *const *by_id = memo->walks, *first_walk = memo->first_walk;
    const struct rt_tick *tick = builder->tick;
    uint32_t position = builder->position, trace_used = builder->trace_used;
    uint64_t ranges = 0;

#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        const struct rt_walk *walk = walks[i] = has_dense_ids ? by_id[ids[i]] : first_walk + ids[i];
        if (has_ticks && RT_UNLIKELY(tick->trace_before < trace_used + walk->traced_branches))
            tick = take_ticks(builder, tick, first + i, position, trace_used);
        ranges |= 1ULL << walk->range % 64;
        position += walk->instructions;
        trace_used += has_ticks ? walk->trace_used : 0;
    }
    builder->chunk->walks.count += count;
    builder->position = position;
    builder->trace_used = trace_used;
    builder->tick = tick;
    return ranges;
}

/* For the walks from `first` on, with what list_walks() has given for them. The chunk has room for the
 * placements. */
static void place_walks(struct rt_chunk *chunk, struct rt_translation *translation, size_t first,
                        uint64_t ranges)
{
    const struct rt_range_place *places = translation->places.items;
    struct rt_placement *next = chunk->placements.items + chunk->placements.count;
    uint64_t *last_hand_over = translation->translator->last_hand_over.items,
             hand_over = ++translation->translator->hand_overs;

    if (translation->places.count <= 64) {
        for (; ranges; ranges &= ranges - 1)
            *next++ =
                (struct rt_placement){ first, __builtin_ctzll(ranges), places[__builtin_ctzll(ranges)].bias };
    } else {
        for (size_t i = first; i < chunk->walks.count; i++) {
            uint32_t range = chunk->walks.items[i]->range;
            *next = (struct rt_placement){ first, range, places[range].bias };
            next += last_hand_over[range] != hand_over;
            last_hand_over[range] = hand_over;
        }
    }
    chunk->placements.count = next - chunk->placements.items;
}

void rt_builder_add_walks(struct rt_chunk_builder *builder, const struct rt_memo *memo,
                          const struct rt_lane *lane, size_t count)
{
    struct rt_chunk *chunk = builder->chunk;
    size_t first = chunk->walks.count;

    if (!state_context(builder) ||
        !check_memory(builder, RT_RESERVE(&chunk->walks, first + count) &&
                                   RT_RESERVE(&chunk->placements, chunk->placements.count + count) &&
                                   RT_EXTEND(&lane->translation->translator->last_hand_over,
                                             lane->translation->places.count)))
        return;
    uint64_t ranges = memo->walks           ? list_walks(builder, memo, lane->walks, count, true, true)
                      : builder->keeps_time ? list_walks(builder, memo, lane->walks, count, true, false)
                                            : list_walks(builder, memo, lane->walks, count, false, false);
    place_walks(chunk, lane->translation, first, ranges);
}
