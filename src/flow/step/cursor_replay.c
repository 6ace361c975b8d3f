/*
 * Segments nearly always decode alone, so nothing is handed from one to the next. In the rare case that one
 * needs something from before its start, it decodes ever more of what came before, until it knows.
 */
#include "flow/step/cursor.h"

#include "base/error.h"

enum {
    BUFFER_SIZE = 4 * RT_WINDOW_LEAST,
    FIRST_LOOK_BACK = 32 << 10,
    DEFERRAL_SAMPLE = 256 << 10,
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

/* One move, after as much as a fast walk can do before the offset. */
static enum rt_move try_fast_path(struct rt_cursor *replay, uint64_t offset_limit)
{
    if (rt_cursor_allows_fast_path(replay))
        rt_cursor_pass_over(replay, offset_limit);
    return rt_cursor_move(replay);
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
        move = try_fast_path(replay, UINT64_MAX);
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
        move = try_fast_path(replay, offset - RT_MIN(offset, RT_WINDOW_SLACK));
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

bool rt_cursor_recall_gap(struct rt_cursor *cursor)
{
    struct rt_cursor *replay = create_replay(cursor);
    if (!replay)
        return false;

    enum rt_move move = RT_MOVE_END;
    for (uint64_t back = FIRST_LOOK_BACK, from = 1; from && move != RT_MOVE_FAILED; back *= 2) {
        from = cursor->first_psb - RT_MIN(back, cursor->first_psb);
        if (!rt_cursor_start(replay, cursor->stretch_index, from, cursor->first_psb))
            continue;
        do
            move = try_fast_path(replay, UINT64_MAX);
        while (move < RT_MOVE_END);
        if (move == RT_MOVE_END && replay->open_gap.known)
            break;
    }
    cursor->open_gap = replay->open_gap;
    return end_replay(cursor, replay, move);
}

/* Decodes the start of the recording, trusting every TIP. Returns the last move. */
static enum rt_move sample_deferral(struct rt_cursor *probe, bool *defers)
{
    enum rt_move move = RT_MOVE_END;
    uint64_t misled = 0;
    bool saw_mismatch = false, after_missing_code = false;

    for (size_t i = 0, left = DEFERRAL_SAMPLE;
         i < probe->flow->stretch_count && left && move != RT_MOVE_FAILED; i++) {
        rt_cursor_start(probe, i, 0, UINT64_MAX);
        do {
            if ((move = rt_cursor_move(probe)) != RT_MOVE_GAP)
                continue;
            enum retread_gap_cause cause = probe->gap.cause;
            /* Going on from a deferred TIP soon ends in a mismatch. */
            misled += after_missing_code && cause == RETREAD_GAP_MISMATCH;
            saw_mismatch |= cause == RETREAD_GAP_MISMATCH || cause == RETREAD_GAP_DAMAGE;
            after_missing_code = cause == RETREAD_GAP_NO_CODE || cause == RETREAD_GAP_NO_MAPPING;
        } while (move < RT_MOVE_END && probe->stepper.events.window.position < left);
        left -= RT_MIN(left, probe->stretch->size);
    }
    *defers = probe->stepper.deferred_targets + misled >= (saw_mismatch ? CONVINCING_DEFERRALS : 1);
    return move;
}

/* Every thread that asks comes to the same answer, so there is no lock. */
bool rt_cursor_probe_deferral(struct rt_cursor *cursor)
{
    struct retread_flow *flow = cursor->flow;

    if (flow->defers < 0) {
        struct rt_cursor *probe = create_replay(cursor);
        bool defers;
        if (!probe)
            return false;
        probe->probing = true;
        if (!end_replay(cursor, probe, sample_deferral(probe, &defers)))
            return false;
        flow->defers = defers;
    }
    cursor->stepper.distrust_targets = flow->defers;
    return true;
}

enum retread_status rt_cursor_probe_time(struct retread_flow *flow, struct retread_error *error)
{
    struct rt_cursor *probe = rt_cursor_create(flow, NULL, BUFFER_SIZE);
    if (!probe)
        return rt_fail_memory(error);

    /* A few trace events, in case the first PSB+ is damaged. */
    struct rt_event_reader *events = &probe->stepper.events;
    for (size_t i = 0; i < RT_MIN(flow->stretch_count, STRETCHES_SEARCHED) && !flow->timed; i++) {
        rt_cursor_start(probe, i, 0, 1);
        for (unsigned seen = 0; seen < RT_EVENTS_QUEUE && rt_events_peek(events)->kind != RT_TRACE_END;
             seen++) {
            flow->timed |= rt_events_peek(events)->has_tsc;
            rt_events_pop(events);
        }
    }
    enum retread_status status = events->window.failed ? probe->error.code : RETREAD_OK;
    if (status != RETREAD_OK && error)
        *error = probe->error;
    rt_cursor_destroy(probe);
    return status;
}
