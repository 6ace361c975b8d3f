#include "views/report/picker.h"

#include "base/error.h"
#include "callstack/plain_code.h"

enum { FEW_LATE_CALLS = 1024 };

/* The result of one batch. Until it is taken, its parts have counts and no pointers. */
struct picked {
    struct rt_picker *picker;
    struct rt_latencies *latencies;
    bool timed, keeps_all, is_sample;
    uint64_t threshold;
    struct rt_picked_part part; /* that is being replayed */
    size_t deepest;
    RT_ARRAY(struct rt_picked_part) parts;
    RT_ARRAY(struct rt_kept_call) calls, open, joined;
    RT_ARRAY(struct rt_picked_record) records;
    rt_late_calls all;
};

static void free_picked(void *result)
{
    struct picked *picked = result;

    RT_RELEASE(&picked->parts);
    RT_RELEASE(&picked->calls);
    RT_RELEASE(&picked->open);
    RT_RELEASE(&picked->joined);
    RT_RELEASE(&picked->records);
    RT_RELEASE(&picked->all);
    free(picked);
}

RT_INLINE uint64_t moment_of(const struct picked *picked, const struct rt_moment *now)
{
    return picked->timed ? now->time : now->instructions;
}

RT_INLINE struct rt_kept_call call_of(const struct picked *picked, const struct rt_replay *replay,
                                      const struct rt_moment *now)
{
    const struct rt_open_frame *frame = now->top;

    return (struct rt_kept_call){ picked->timed ? frame->start_time : frame->start_instructions,
                                  moment_of(picked, now),
                                  now->instructions - frame->start_instructions,
                                  frame->flags & RT_FRAME_PUBLIC_FLAGS,
                                  frame->function,
                                  rt_replay_depth(replay, frame) - 1 };
}

static void pick(struct picked *picked, struct rt_replay *replay, struct rt_moment now)
{
    struct rt_kept_call call = call_of(picked, replay, &now);

    if (call.end < picked->picker->from || call.start > picked->picker->to)
        return;
    replay->out_of_memory |= !RT_PUSH(&picked->calls, call);
    picked->part.call_count++;
}

static void add_latency(struct picked *picked, struct rt_replay *replay, struct rt_moment now)
{
    struct rt_kept_call call = call_of(picked, replay, &now);
    struct rt_example_call example = { call.start, call.end - call.start, call.instructions,
                                       call.flags, picked->part.tid,      call.depth };
    bool is_deferred = now.top->joined && picked->picker->leaves_out_pauses;

    picked->part.joined_count += is_deferred;
    replay->out_of_memory |= is_deferred
                                 ? !RT_PUSH(&picked->joined, call)
                                 : !rt_latencies_add_slowly(picked->latencies, call.function, &example);
}

RT_INLINE void leave(void *view, struct rt_replay *replay, const struct rt_moment *now)
{
    struct picked *picked = view;
    const struct rt_open_frame *frame = now->top;
    uint64_t start = picked->timed ? frame->start_time : frame->start_instructions,
             end = moment_of(picked, now);

    picked->part.ended_calls++;
    picked->deepest = RT_MAX(picked->deepest, rt_replay_depth(replay, frame));
    if (picked->latencies &&
        RT_UNLIKELY(frame->joined || !rt_latencies_add_quickly(picked->latencies, frame->function, start,
                                                               end - start, frame->flags)))
        add_latency(picked, replay, *now);
    if (picked->keeps_all &&
        !RT_PUSH(&picked->all, (struct rt_late_call){ call_of(picked, replay, now), picked->part.tid }))
        replay->out_of_memory = true;
    /* This is the call's rank against the least, for either rule. */
    if (RT_UNLIKELY((picked->is_sample ? start ^ end : end - start) >= picked->threshold))
        pick(picked, replay, *now);
}

struct plain_state {
    struct picked *picked;
    struct rt_replay *replay;
    uint64_t instructions; /* the thread's count, less the position */
};

RT_INLINE void enter_plainly(void *context, struct rt_open_frame *frame, const struct rt_stack_op *op,
                             struct rt_plain_moment now)
{
    frame->flags = op->kind == RT_OP_TAIL_CALL ? RETREAD_FRAME_TAIL : 0;
    frame->start_time = now.time;
    frame->start_instructions = ((struct plain_state *)context)->instructions + now.position;
    frame->joined = NULL;
}

RT_INLINE void leave_plainly(void *context, struct rt_open_frame *frame, struct rt_plain_moment now)
{
    const struct plain_state *state = context;

    leave(state->picked, state->replay,
          &(struct rt_moment){ frame, now.time, state->instructions + now.position });
}

RT_NOINLINE void pick_in_plain_code(void *picked, struct rt_replay *replay, struct rt_open_frame *top,
                                    const struct rt_item *item)
{
    static const struct rt_plain_hooks hooks = { enter_plainly, leave_plainly };

    rt_replay_plain_code(
        top, item, &hooks,
        &(struct plain_state){ picked, replay, item->instructions - item->code.start.position }, true);
}

static void carry_out(void *view, struct rt_replay *replay, const struct rt_moment *now)
{
    struct picked *picked = view;

    picked->deepest = RT_MAX(picked->deepest, rt_replay_depth(replay, now->top));
    picked->part.open_count++;
    replay->out_of_memory |= !RT_PUSH(&picked->open, call_of(picked, replay, now));
}

static void note_record(void *view, struct rt_replay *replay, const struct rt_moment *now,
                        const struct retread_record *record)
{
    struct picked *picked = view;

    picked->part.record_count++;
    replay->out_of_memory |=
        !RT_PUSH(&picked->records, (struct rt_picked_record){ record, moment_of(picked, now) });
}

static struct rt_picked_part outline(const struct rt_batch_part *source, bool timed)
{
    const struct rt_item *first = source->items.items;
    struct rt_picked_part part = { source->pid, source->tid, timed ? first->time : first->instructions,
                                   .source = source };

    RT_EACH (item, &source->items) {
        bool is_code = item->kind == RT_ITEM_CODE;
        uint64_t count =
            is_code && !item->code.is_uncounted ? item->code.end_position - item->code.start.position : 0;
        uint64_t end_time = is_code || item->kind == RT_ITEM_IDLE ? item->end_time : item->time;
        part.instructions += count;
        part.end = RT_MAX(part.end, timed ? end_time : item->instructions + count);
    }
    return part;
}

static bool pick_calls(void *context, struct rt_replay *replay, const struct rt_batch *batch, void **result)
{
    static const struct rt_replay_hooks hooks = { .leave = leave,
                                                  .carry_out = carry_out,
                                                  .record = note_record,
                                                  .plain_code = pick_in_plain_code,
                                                  .needs_time = true };
    struct rt_picker *picker = context;
    struct picked *picked = *result = *result ?: calloc(1, sizeof *picked);
    unsigned least = picker->least_rank;

    if (!picked)
        return false;
    picked->picker = picker;
    picked->latencies = picker->latencies ? &picker->latencies[replay->worker] : NULL;
    picked->timed = picker->timed;
    picked->keeps_all = picker->late_room;
    picked->is_sample = picker->rule == RT_KEEP_SAMPLE;
    picked->threshold = !least              ? 0
                        : picked->is_sample ? rt_sample_step(least)
                                            : rt_log_rank_start(least, RT_CUTOFF_BITS);
    picked->parts.count = picked->calls.count = picked->open.count = picked->joined.count =
        picked->records.count = picked->all.count = 0;

    for (size_t i = 0; i < batch->part_count; i++) {
        struct rt_batch one = { .parts = { &batch->parts.items[i], 1, 1 }, .part_count = 1 };
        if (!batch->parts.items[i].items.count)
            continue;
        picked->part = outline(&batch->parts.items[i], picker->timed);
        picked->deepest = 0;
        if (!rt_replay_batch(replay, &one, &hooks, picked))
            return false;
        picked->part.levels = picked->deepest;
        if (!RT_PUSH(&picked->parts, picked->part))
            return false;
    }
    return true;
}

/* A large list changes hands, and one that is no longer needed goes back in its place. */
static bool keep_late_calls(struct rt_picker *picker, rt_late_calls *added)
{
    rt_late_calls *newest = picker->late.count ? &picker->late.items[picker->late.count - 1] : NULL;

    picker->late_count += added->count;
    if (newest && newest->count < FEW_LATE_CALLS && added->count < FEW_LATE_CALLS) {
        RT_EACH (call, added)
            if (!RT_PUSH(newest, *call))
                return false;
    } else if (RT_PUSH(&picker->late, *added)) {
        *added = (rt_late_calls){ 0 };
    } else {
        return false;
    }
    for (rt_late_calls *oldest = picker->late.items;
         picker->late_count - oldest->count >= picker->late_room;) {
        picker->late_count -= oldest->count;
        RT_RELEASE(added);
        *added = *oldest;
        memmove(oldest, oldest + 1, --picker->late.count * sizeof *oldest);
    }
    return true;
}

static enum retread_status take_batch(void *context, struct rt_replay *replay, const struct rt_batch *batch,
                                      void *result, struct retread_error *error)
{
    struct rt_picker *picker = context;
    struct picked *picked = result;
    size_t calls = 0, open = 0, records = 0, joined = 0;

    (void)batch;
    RT_EACH (part, &picked->parts) {
        part->calls = part->call_count ? picked->calls.items + calls : NULL;
        part->open = part->open_count ? picked->open.items + open : NULL;
        part->records = part->record_count ? picked->records.items + records : NULL;
        part->joined = part->joined_count ? picked->joined.items + joined : NULL;
        joined += part->joined_count;
        calls += part->call_count;
        open += part->open_count;
        records += part->record_count;
        enum retread_status status = picker->take(picker->context, replay->functions, part);
        if (status != RETREAD_OK)
            return status == RETREAD_END ? status : rt_fail_memory(error);
    }
    return !picked->all.count || keep_late_calls(picker, &picked->all) ? RETREAD_OK : rt_fail_memory(error);
}

static void start_over(void *context)
{
    struct rt_picker *picker = context;

    rt_picker_release(picker);
    picker->start_over(picker->context);
}

struct rt_view rt_picker_view(struct rt_picker *picker)
{
    return (struct rt_view){ picker, pick_calls, take_batch, free_picked,
                             picker->start_over ? start_over : NULL };
}

void rt_picker_release(struct rt_picker *picker)
{
    RT_EACH (calls, &picker->late)
        RT_RELEASE(calls);
    RT_RELEASE(&picker->late);
    picker->late_count = 0;
}
