/*
 * Replays a batch for a view: every frame that opens and closes, and all that runs in between. It is inline,
 * and takes constant hooks, so that each view gets a loop of its own with only what it uses.
 */
#ifndef RT_CALLSTACK_REPLAY_H
#define RT_CALLSTACK_REPLAY_H

#include "callstack/batch.h"

struct rt_open_frame {
    uint32_t function;
    uint16_t flags;  /* enum retread_frame_flag, and RT_FRAME_CLIPPED_*; only `leave` sees how it ended */
    uint64_t offset; /* at which it was entered */
    uint64_t start_time, start_instructions; /* of this piece of the call, on this thread */
    const struct rt_joined_frame *joined;    /* NULL for a plain call that opens and closes in this batch */
    uint64_t notes[2];                       /* the view's, within one part of the batch */
};

/* Whether a frame stands for a call that was made in the part of the trace that is in view. */
static inline bool rt_open_frame_is_call(const struct rt_open_frame *frame)
{
    return !(frame->flags & (RETREAD_FRAME_INFERRED | RETREAD_FRAME_RESUMED | RT_FRAME_CLIPPED_START));
}

/* Reads the thread's time at rising positions of a chunk. */
struct rt_code_clock {
    struct rt_interpolation times;
    uint64_t floor, ceiling;
};

RT_INLINE uint64_t rt_code_time(struct rt_code_clock *clock, uint32_t position)
{
    uint64_t time = rt_time_at(&clock->times, position);
    return RT_MIN(RT_MAX(time, clock->floor), clock->ceiling);
}

/* Something that takes instructions or time, and during which the stack does not change. */
struct rt_span {
    enum rt_span_kind kind;
    uint32_t function; /* for a stub or a cold part, it is not that of the top frame */
    uint64_t instructions, time;
    bool straddles; /* one block, whose later instructions are past its function's end */

    /* For code: rt_chunk_next_block() gives its blocks, from `start` up to `end_position`. */
    const struct rt_chunk *chunk;
    struct rt_chunk_place start;
    uint32_t end_position;
    uint32_t end_run;               /* the one after its last; 0 if the span of time cuts it */
    const struct rt_item *item;     /* that holds it */
    const struct rt_anchor *anchor; /* one at or before its start */
};

/* For a span of code, with `needs_time`. */
static inline struct rt_code_clock rt_span_clock(const struct rt_span *span)
{
    return (struct rt_code_clock){ rt_interpolation_from(span->anchor), span->item->time,
                                   span->item->end_time };
}

/* One worker's. */
struct rt_replay {
    size_t worker; /* from 0, below rt_pass_workers() */
    const struct rt_code *code;
    struct rt_functions *functions; /* for this thread alone; ids are the same in all of them */
    bool out_of_memory;             /* a hook may set it; the replay then stops at the next item */

    const struct rt_batch_part *part; /* the thread */
    /* The first is only a floor, of no function, so a top frame always has one before it. */
    RT_ARRAY(struct rt_open_frame) frames;
};

/* Where the thread is. Without `needs_time`, the time moves only at what the join has seen. */
struct rt_moment {
    struct rt_open_frame *top; /* the floor if there are no frames */
    uint64_t time, instructions;
    /* For `enter`: the run of the chunk that control has come to; `chunk` is NULL if the frame is joined. */
    const struct rt_chunk *chunk;
    uint32_t run;
    const struct retread_block *last_block; /* for `record`: the last that the thread has run; may be NULL */
};

static inline size_t rt_replay_depth(const struct rt_replay *replay, const struct rt_open_frame *frame)
{
    return frame - replay->frames.items;
}

/* Each hook may be NULL. The frame that it is about is `now->top`. */
struct rt_replay_hooks {
    /* At the start of a part, for each frame that is open already, from the outside in. */
    void (*carry_in)(void *view, struct rt_replay *replay, const struct rt_moment *now);
    void (*enter)(void *view, struct rt_replay *replay, const struct rt_moment *now);
    void (*leave)(void *view, struct rt_replay *replay, const struct rt_moment *now);
    /* At the end of a part, for each frame that stays open, from the inside out. */
    void (*carry_out)(void *view, struct rt_replay *replay, const struct rt_moment *now);
    /* `now` is at the span's end. */
    void (*span)(void *view, struct rt_replay *replay, const struct rt_moment *now,
                 const struct rt_span *span);
    /* An event, a gap or a snapshot. The frames that it cuts have just left. It lasts as long as the batch.
     */
    void (*record)(void *view, struct rt_replay *replay, const struct rt_moment *now,
                   const struct retread_record *record);
    /*
     * Takes the place of `enter`, `leave` and `span` for an item of code that `is_plain`, as nearly all code
     * is. It usually calls rt_replay_plain_code().
     */
    void (*plain_code)(void *view, struct rt_replay *replay, struct rt_open_frame *top,
                       const struct rt_item *item);
    bool needs_time, needs_offsets;
    bool skips_code; /* it sees only joined frames, idle spans and records, which takes almost no time */
};

/* The offset of the first instruction of a run, and of the last. */
static inline uint64_t rt_run_offset(const struct rt_code *code, const struct rt_run *run)
{
    return RT_LIKELY(!run->is_far) ? run->start : rt_run_first_block(code, run)->offset;
}

uint64_t rt_run_last_offset(const struct rt_code *code, const struct rt_run *run);

/* For `enter`: where the frame was called from. The binary is NULL if that is not known. */
struct retread_location rt_replay_call_site(const struct rt_replay *replay, struct rt_moment now);

/* Makes room for so many frames above the top one, which may move. False, with `out_of_memory` set, if not.
 */
bool rt_replay_grow(struct rt_replay *replay, struct rt_moment *now, size_t more);

RT_INLINE void rt_replay_span_until(struct rt_replay *replay, struct rt_moment *now, struct rt_span *span,
                                    uint32_t position, struct rt_code_clock *clock, bool is_counted,
                                    const struct rt_replay_hooks *hooks, void *view)
{
    if (hooks->needs_time)
        span->anchor = clock->times.first;
    uint64_t time = hooks->needs_time ? rt_code_time(clock, position) : now->time;

    span->instructions = is_counted ? position - span->start.position : 0;
    span->time = time - now->time;
    span->end_position = position;
    now->instructions += span->instructions;
    now->time = time;
    if (hooks->span)
        hooks->span(view, replay, now, span);
}

RT_INLINE void rt_replay_code(struct rt_replay *replay, struct rt_moment *moment, const struct rt_item *item,
                              const struct rt_replay_hooks *hooks, void *view)
{
    const struct rt_item_code *code = &item->code;
    struct rt_code_clock clock = { rt_interpolation_from(code->anchor), item->time, item->end_time };
    struct rt_span span = { RT_SPAN_CODE, code->function, .straddles = code->straddles, code->chunk,
                            code->start,  .item = item,   .anchor = code->anchor };

    if (!rt_replay_grow(replay, moment, rt_reduced_depth(code->chunk)))
        return;
    struct rt_moment now = *moment; /* a copy can stay in registers */
    now.chunk = code->chunk;
    for (const struct rt_stack_op *op = code->first_op, *end = code->end_op; op < end; op++) {
        unsigned kind = op->kind;
        span.end_run = op->run;
        rt_replay_span_until(replay, &now, &span, op->position, &clock, true, hooks, view);
        span.function = op->function;
        span.straddles = kind == RT_OP_STRADDLE;
        span.start = (struct rt_chunk_place){ op->position, op->run };
        if (kind == RT_OP_LEAVE) {
            if (hooks->leave)
                hooks->leave(view, replay, &now);
            now.top--;
        } else if (kind == RT_OP_CALL || kind == RT_OP_TAIL_CALL) {
            struct rt_open_frame *frame = ++now.top;
            frame->function = op->function;
            frame->flags = kind == RT_OP_TAIL_CALL ? RETREAD_FRAME_TAIL : 0;
            frame->start_time = now.time;
            frame->start_instructions = now.instructions;
            frame->joined = NULL;
            if (hooks->needs_offsets)
                frame->offset = rt_run_offset(replay->code, rt_chunk_run(code->chunk, op->run));
            now.run = op->run;
            if (hooks->enter)
                hooks->enter(view, replay, &now);
        }
    }
    span.end_run = code->end_run;
    rt_replay_span_until(replay, &now, &span, code->end_position, &clock, !code->is_uncounted, hooks, view);
    moment->time = item->end_time;
    moment->instructions = now.instructions;
}

RT_INLINE void rt_replay_plain_item(struct rt_replay *replay, struct rt_moment *now,
                                    const struct rt_item *item, const struct rt_replay_hooks *hooks,
                                    void *view)
{
    if (rt_replay_grow(replay, now, rt_reduced_depth(item->code.chunk)))
        hooks->plain_code(view, replay, now->top, item);
    now->time = item->end_time;
    now->instructions += item->code.end_position - item->code.start.position;
}

RT_INLINE void rt_replay_push(struct rt_replay *replay, struct rt_moment *now, const struct rt_item *item,
                              struct rt_open_frame frame, const struct rt_replay_hooks *hooks, void *view)
{
    *++now->top = frame;
    if (item->is_carried && hooks->carry_in)
        hooks->carry_in(view, replay, now);
    if (!item->is_carried && hooks->enter)
        hooks->enter(view, replay, now);
}

RT_INLINE void rt_replay_frames(struct rt_replay *replay, struct rt_moment *now, const struct rt_item *item,
                                const struct rt_replay_hooks *hooks, void *view)
{
    bool is_outer = item->kind == RT_ITEM_OUTER_FRAMES;
    size_t count = is_outer ? item->outer.all->frames.count - item->outer.revealed : 1;

    if (!rt_replay_grow(replay, now, count))
        return;
    while (count--) {
        const struct rt_joined_frame *joined =
            is_outer ? &item->outer.all->frames.items[item->outer.revealed + count] : &item->frame;
        rt_replay_push(replay, now, item,
                       (struct rt_open_frame){
                           joined->function, joined->flags | item->flags, joined->offset,
                           is_outer ? item->outer.start_time : joined->start_time,
                           is_outer ? item->outer.start_instructions : joined->start_instructions, joined },
                       hooks, view);
    }
}

RT_INLINE void rt_replay_item(struct rt_replay *replay, struct rt_moment *now, const struct rt_item *item,
                              const struct rt_replay_hooks *hooks, void *view)
{
    now->time = item->time;
    now->instructions = item->instructions;
    if (item->kind == RT_ITEM_CODE) {
        if (hooks->plain_code && item->code.is_plain)
            rt_replay_plain_item(replay, now, item, hooks, view);
        else if (!hooks->skips_code)
            rt_replay_code(replay, now, item, hooks, view);
    } else if (item->kind == RT_ITEM_OUTER_FRAMES || item->kind == RT_ITEM_ENTER) {
        rt_replay_frames(replay, now, item, hooks, view);
    } else if (item->kind == RT_ITEM_LEAVE || item->kind == RT_ITEM_LEAVE_ALL) {
        for (bool more = true; more && rt_replay_depth(replay, now->top); now->top--) {
            now->top->flags |= item->flags;
            if (item->kind == RT_ITEM_LEAVE)
                now->top->joined = &item->frame; /* for its last site */
            if (hooks->leave)
                hooks->leave(view, replay, now);
            more = item->kind == RT_ITEM_LEAVE_ALL;
        }
    } else if (item->kind == RT_ITEM_IDLE) {
        now->time = item->end_time;
        /* The join has no function for a thread that waits in a caller which is yet to be revealed. */
        uint32_t function = item->idle.function ?: now->top->function;
        if (hooks->span && function && item->idle.kind != RT_SPAN_UNCOUNTED)
            hooks->span(view, replay, now,
                        &(struct rt_span){ item->idle.kind, function, 0, item->end_time - item->time });
    } else if (hooks->record) {
        now->last_block = item->record.last_block;
        hooks->record(view, replay, now, &item->record.shown);
    }
}

/* False when memory runs out. */
RT_INLINE bool rt_replay_batch(struct rt_replay *replay, const struct rt_batch *batch,
                               const struct rt_replay_hooks *hooks, void *view)
{
    for (size_t i = 0; i < batch->part_count && !replay->out_of_memory; i++) {
        struct rt_moment now = { replay->frames.items };
        replay->part = &batch->parts.items[i];
        for (size_t k = 0; k < replay->part->items.count && !replay->out_of_memory; k++)
            rt_replay_item(replay, &now, &replay->part->items.items[k], hooks, view);
        for (; hooks->carry_out && rt_replay_depth(replay, now.top) && !replay->out_of_memory; now.top--)
            hooks->carry_out(view, replay, &now);
    }
    return !replay->out_of_memory;
}

#endif
