/*
 * A chunk is decoded without any state from the chunk before it. In the rare case that it needs some (the
 * caller of a compressed return, or whether it starts inside a gap), a second cursor decodes the trace before
 * it again, from further back each time, until it has the answer. Such a replay also finds out whether TIPs
 * are deferred.
 */
#include "flow/step/cursor.h"

#include "base/error.h"
#include "base/search.h"

enum {
    BUFFER_SIZE = 4 * RT_WINDOW_LEAST,
    FIRST_LOOK_BACK = 12 << 10,
    DEFERRAL_SAMPLE = 256 << 10,
    DEFERRAL_SAMPLES = 16,
    DEFERRAL_NEARBY = 32 << 10,
    CONVINCING_GAPS = 64,
    MOST_GAPS_IN_SAMPLE = 256,
    /* Damage can look like a few deferred TIPs; a processor that defers does so all the time. */
    CONVINCING_DEFERRALS = 16,
    STRETCHES_SEARCHED = 64,
};

static struct rt_cursor *create_replay(struct rt_cursor *cursor)
{
    struct rt_cursor *replay = rt_cursor_create(cursor->flow, cursor->stepper.fetcher, BUFFER_SIZE);
    if (replay)
        replay->replaying = true;
    else
        (void)rt_fail_memory(&cursor->error);
    return replay;
}

static bool end_replay(struct rt_cursor *cursor, struct rt_cursor *replay, enum rt_move last)
{
    if (last == RT_MOVE_FAILED)
        cursor->error = replay->error;
    rt_cursor_destroy(replay);
    return last != RT_MOVE_FAILED;
}

/* TNT bits that have been read and not used. */
static unsigned unused_tnt_bits(const struct rt_stepper *stepper)
{
    const struct rt_trace_event *next = &stepper->events.queue[stepper->events.head];
    return stepper->bit_count + (stepper->events.queued && next->kind == RT_TRACE_TNT ? next->tnt.count : 0);
}

static bool is_at_same_return(const struct rt_stepper *a, const struct rt_stepper *b)
{
    return a->events.window.position == b->events.window.position && a->held_end == b->held_end &&
           unused_tnt_bits(a) == unused_tnt_bits(b);
}

static bool start_with_stack(struct rt_cursor *replay, const struct rt_checkpoint *start, uint64_t until)
{
    if (!rt_cursor_start(replay, start->stretch, start->offset, until))
        return false;
    replay->stepper.returns = start->returns;
    return true;
}

/* Decodes from `start` up to the cursor's own start. Gives RT_MOVE_END, and the stack there, if it can. */
static enum rt_move replay_to_chunk(struct rt_cursor *replay, const struct rt_checkpoint *start,
                                    struct rt_checkpoint *chunk)
{
    enum rt_move move;

    if (start->offset == chunk->offset) {
        *chunk = *start;
        return RT_MOVE_END;
    }
    if (!start_with_stack(replay, start, chunk->offset))
        return RT_MOVE_NEEDS_PAST;
    do
        move = rt_cursor_skip_to_move(replay, UINT64_MAX);
    while (move < RT_MOVE_END);
    chunk->returns = replay->stepper.returns;
    if (move == RT_MOVE_END && !chunk->returns.partial)
        rt_checkpoints_add(&replay->flow->checkpoints, chunk);
    return move;
}

/* Gives RT_MOVE_BLOCK if it comes to the return at which the cursor waits. */
static enum rt_move replay_to_return(struct rt_cursor *replay, const struct rt_checkpoint *chunk,
                                     const struct rt_cursor *cursor)
{
    uint64_t offset = cursor->stepper.events.packet_offset;
    enum rt_move move;

    if (!start_with_stack(replay, chunk, cursor->stop))
        return RT_MOVE_END;
    do
        move = rt_cursor_skip_to_move(replay, offset - RT_MIN(offset, RT_WINDOW_SLACK));
    while (move < RT_MOVE_END &&
           !(move == RT_MOVE_BLOCK && is_at_same_return(&replay->stepper, &cursor->stepper)));
    return move;
}

bool rt_cursor_recall_callers(struct rt_cursor *cursor)
{
    struct rt_cursor *replay = create_replay(cursor);
    if (!replay)
        return false;
    replay->seeks_callers = true;

    const struct rt_return_stack *found = &replay->stepper.returns;
    struct rt_checkpoint chunk = { cursor->stretch_index, cursor->first_psb }, start;
    struct rt_checkpoint whole =
        rt_checkpoints_before(&cursor->flow->checkpoints, chunk.stretch, chunk.offset);
    enum rt_move move;
    uint64_t back = FIRST_LOOK_BACK;
    do {
        start = back < chunk.offset - whole.offset
                    ? (struct rt_checkpoint){ chunk.stretch, chunk.offset - back, { .partial = true } }
                    : whole;
        back *= 2;
        move = replay_to_chunk(replay, &start, &chunk);
        if (move == RT_MOVE_END)
            move = replay_to_return(replay, &chunk, cursor);
    } while (start.returns.partial && move != RT_MOVE_FAILED &&
             !(move == RT_MOVE_BLOCK && (found->depth || !found->partial)));

    if (move == RT_MOVE_BLOCK)
        cursor->stepper.returns = *found;
    else
        cursor->stepper.returns.partial = false;
    return end_replay(cursor, replay, move);
}

/* Decodes up to the cursor's start, from far enough back to know `open_gap` if that is wanted. */
static enum rt_move replay_to_start(struct rt_cursor *replay, const struct rt_cursor *cursor, bool wants_gap)
{
    enum rt_move move = RT_MOVE_END;

    for (uint64_t back = FIRST_LOOK_BACK, from = 1; from && move != RT_MOVE_FAILED; back *= 2) {
        from = cursor->first_psb - RT_MIN(back, cursor->first_psb);
        if (!rt_cursor_start(replay, cursor->stretch_index, from, cursor->first_psb))
            continue;
        do
            move = rt_cursor_skip_to_move(replay, UINT64_MAX);
        while (move < RT_MOVE_END);
        if (move == RT_MOVE_END && (replay->open_gap.known || !wants_gap))
            break;
    }
    return move;
}

bool rt_cursor_recall_gap(struct rt_cursor *cursor)
{
    struct rt_cursor *replay = create_replay(cursor);
    if (!replay)
        return false;

    enum rt_move move = replay_to_start(replay, cursor, true);
    cursor->open_gap = replay->open_gap;
    return end_replay(cursor, replay, move);
}

bool rt_cursor_recall_resume_address(struct rt_cursor *cursor)
{
    if (!cursor->from || rt_events_peek(&cursor->stepper.events)->psb.tracing)
        return true;
    struct rt_cursor *replay = create_replay(cursor);
    if (!replay)
        return false;

    enum rt_move move = replay_to_start(replay, cursor, false);
    cursor->stepper.resume_address = replay->stepper.resume_address;
    return end_replay(cursor, replay, move);
}

/* What a sample of the trace shows when it is decoded with trust in every TIP. */
struct deferral_evidence {
    uint64_t gaps;
    uint64_t misled; /* how often going on from a TIP after missing code soon ended in a mismatch */
    bool saw_mismatch, after_missing_code;
};

/* Returns the last move. */
static enum rt_move gather_evidence(struct rt_cursor *probe, size_t stretch, uint64_t from, uint64_t until,
                                    struct deferral_evidence *evidence)
{
    enum rt_move move;

    if (evidence->gaps >= MOST_GAPS_IN_SAMPLE || !rt_cursor_start(probe, stretch, from, until))
        return RT_MOVE_END;
    /* A probe must start no replay: a fault in that would start another probe, and so on without end. */
    probe->stepper.returns.partial = false;
    do {
        if ((move = rt_cursor_skip_to_move(probe, until)) != RT_MOVE_GAP)
            continue;
        enum retread_gap_cause cause = probe->gap.cause;
        evidence->gaps++;
        evidence->misled += evidence->after_missing_code && cause == RETREAD_GAP_MISMATCH;
        evidence->saw_mismatch |= cause == RETREAD_GAP_MISMATCH || cause == RETREAD_GAP_DAMAGE;
        evidence->after_missing_code = cause == RETREAD_GAP_NO_CODE || cause == RETREAD_GAP_NO_MAPPING;
    } while (move < RT_MOVE_END && evidence->gaps < MOST_GAPS_IN_SAMPLE &&
             probe->stepper.events.window.position < until + DEFERRAL_SAMPLE);
    return move;
}

static bool shows_deferral(const struct rt_cursor *probe, const struct deferral_evidence *evidence)
{
    return probe->stepper.deferred_targets + evidence->misled >=
           (evidence->saw_mismatch ? CONVINCING_DEFERRALS : 1);
}

/* The samples cover all of a short trace, and are spread evenly over a long one. Returns the last move. */
static enum rt_move sample_deferral(struct rt_cursor *probe, enum rt_deferral *deferral)
{
    const struct retread_flow *flow = probe->flow;
    uint64_t last_start = flow->trace_size - RT_MIN(flow->trace_size, DEFERRAL_SAMPLE);
    uint64_t spacing = RT_MAX(last_start / (DEFERRAL_SAMPLES - 1), DEFERRAL_SAMPLE);
    uint64_t stretch_start = 0, gaps = 0; /* the start is with all stretches laid end to end */
    size_t stretch = 0;

    *deferral = RT_DEFERRAL_SEEN;
    for (uint64_t start = 0; start < flow->trace_size; start += spacing) {
        struct deferral_evidence evidence = { 0 };
        probe->stepper.deferred_targets = 0;
        for (uint64_t end = start + DEFERRAL_SAMPLE; stretch < flow->stretch_count; stretch++) {
            uint64_t size = retread_recording_stretch(flow->recording, stretch)->size;
            uint64_t from = start - RT_MIN(start, stretch_start), until = RT_MIN(end - stretch_start, size);
            if (from < until && gather_evidence(probe, stretch, from, until, &evidence) == RT_MOVE_FAILED)
                return RT_MOVE_FAILED;
            if (stretch_start + size >= end)
                break;
            stretch_start += size;
        }
        if (shows_deferral(probe, &evidence))
            return RT_MOVE_END;
        gaps += evidence.gaps;
    }
    /* Many gaps that misled nobody settle the question. Where gaps are rare, a closer look at each costs
     * little. */
    *deferral = spacing == DEFERRAL_SAMPLE || gaps >= CONVINCING_GAPS ? RT_DEFERRAL_ABSENT
                                                                      : RT_DEFERRAL_NOT_IN_SAMPLES;
    return RT_MOVE_END;
}

/* The part that is looked at depends only on the place of the fault. Returns the last move. */
static enum rt_move sample_near_fault(struct rt_cursor *probe, struct rt_cursor *cursor, uint64_t until)
{
    struct deferral_evidence evidence = { 0 };

    probe->stepper.deferred_targets = 0;
    enum rt_move move =
        gather_evidence(probe, cursor->stretch_index, until - RT_MIN(until, 2 * DEFERRAL_NEARBY),
                        until + DEFERRAL_NEARBY, &evidence);
    cursor->nearby_until = until;
    cursor->nearby_defers = shows_deferral(probe, &evidence);
    return move;
}

/* Every thread that asks comes to the same answer, so there is no lock. */
bool rt_cursor_probe_deferral(struct rt_cursor *cursor)
{
    uint64_t until = ((cursor->gap.offset - cursor->stretch->offset) / DEFERRAL_NEARBY + 1) * DEFERRAL_NEARBY;
    enum rt_deferral deferral = cursor->flow->defers;

    if (deferral == RT_DEFERRAL_UNKNOWN ||
        (deferral == RT_DEFERRAL_NOT_IN_SAMPLES && cursor->nearby_until != until)) {
        struct rt_cursor *probe = create_replay(cursor);
        if (!probe)
            return false;
        probe->probing = true;
        enum rt_move move = deferral == RT_DEFERRAL_UNKNOWN ? sample_deferral(probe, &deferral) : RT_MOVE_END;
        if (move != RT_MOVE_FAILED && deferral == RT_DEFERRAL_NOT_IN_SAMPLES)
            move = sample_near_fault(probe, cursor, until);
        if (!end_replay(cursor, probe, move))
            return false;
        cursor->flow->defers = deferral;
    }
    cursor->stepper.distrust_targets =
        deferral == RT_DEFERRAL_SEEN || (deferral == RT_DEFERRAL_NOT_IN_SAMPLES && cursor->nearby_defers);
    return true;
}

static enum retread_status end_probe(struct rt_cursor *probe, struct retread_error *error)
{
    enum retread_status status = probe->stepper.events.window.failed ? probe->error.code : RETREAD_OK;

    if (status != RETREAD_OK && error)
        *error = probe->error;
    rt_cursor_destroy(probe);
    return status;
}

enum retread_status rt_cursor_probe_time(struct retread_flow *flow, struct retread_error *error)
{
    struct rt_cursor *probe = rt_cursor_create(flow, NULL, BUFFER_SIZE);
    if (!probe)
        return rt_fail_memory(error);

    /* A few trace events, in case the first PSB+ is damaged. */
    struct rt_event_reader *events = &probe->stepper.events;
    for (size_t i = 0, searched = 0; i < flow->stretch_count && searched < STRETCHES_SEARCHED && !flow->timed;
         i++) {
        searched += retread_recording_stretch(flow->recording, i)->size != 0;
        rt_cursor_start(probe, i, 0, 1);
        for (unsigned seen = 0; seen < RT_EVENTS_QUEUE && rt_events_peek(events)->kind != RT_TRACE_END;
             seen++) {
            flow->timed |= rt_events_peek(events)->has_tsc;
            rt_events_pop(events);
        }
    }
    return end_probe(probe, error);
}

static uint64_t place_with_tracing_on(struct rt_cursor *probe, uint64_t place)
{
    const struct rt_chunk_plan *plan = &probe->flow->chunk_plan;
    size_t stretch = RT_LAST_AT_MOST(plan->starts, plan->stretch_count + 1, place, place);
    uint64_t start = plan->starts[stretch].place;

    if (place == start)
        return place;
    uint64_t size = retread_recording_stretch(probe->flow->recording, stretch)->size;
    for (uint64_t from = place - start;
         rt_cursor_start(probe, stretch, from, size) && !probe->stepper.events.window.failed;
         from = probe->first_psb + 1)
        if (rt_events_peek(&probe->stepper.events)->psb.tracing)
            return start + probe->first_psb;
    return start + size;
}

enum retread_status rt_cursor_align_shard(struct retread_flow *flow, struct retread_error *error)
{
    struct rt_shard_plan *shard = &flow->shard_plan;
    struct rt_cursor *probe = rt_cursor_create(flow, NULL, BUFFER_SIZE);
    if (!probe)
        return rt_fail_memory(error);

    shard->from = place_with_tracing_on(probe, shard->from);
    shard->until = place_with_tracing_on(probe, shard->until);
    return end_probe(probe, error);
}
