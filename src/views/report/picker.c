#include "views/report/picker.h"

#include "base/error.h"

enum { FEW_LATE_CALLS = 1024 };

/* The result of one batch. Until it is taken, its parts have counts and no pointers. */
struct picked {
    struct rt_picker *picker;
    struct rt_latencies *latencies;
    unsigned least_rank;
    const struct rt_batch_part *source; /* the batch's parts */
    RT_ARRAY(struct rt_picked_part) parts;
    RT_ARRAY(struct rt_kept_call) calls, open;
    RT_ARRAY(struct rt_picked_record) records;
    rt_late_calls all;
};

static void free_picked(void *result)
{
    struct picked *picked = result;

    RT_RELEASE(&picked->parts);
    RT_RELEASE(&picked->calls);
    RT_RELEASE(&picked->open);
    RT_RELEASE(&picked->records);
    RT_RELEASE(&picked->all);
    free(picked);
}

RT_INLINE uint64_t moment_of(const struct picked *picked, const struct rt_moment *now)
{
    return picked->picker->timed ? now->time : now->instructions;
}

/* Also notes that the thread has come so far. */
RT_INLINE struct rt_picked_part *part_of(struct picked *picked, const struct rt_replay *replay, uint64_t at)
{
    struct rt_picked_part *part = &picked->parts.items[replay->part - picked->source];
    part->end = at;
    return part;
}

RT_INLINE struct rt_kept_call call_of(const struct picked *picked, const struct rt_replay *replay,
                                      const struct rt_moment *now)
{
    const struct rt_open_frame *frame = now->top;

    return (struct rt_kept_call){ picked->picker->timed ? frame->start_time : frame->start_instructions,
                                  moment_of(picked, now),
                                  now->instructions - frame->start_instructions,
                                  frame->flags & RT_FRAME_PUBLIC_FLAGS,
                                  frame->function,
                                  rt_replay_depth(replay, frame) - 1 };
}

RT_INLINE bool is_picked(const struct picked *picked, const struct rt_kept_call *call)
{
    const struct rt_picker *picker = picked->picker;

    return rt_call_rank(picker->rule, call->start, call->end) >= picked->least_rank &&
           call->end >= picker->from && call->start <= picker->to;
}

RT_INLINE void leave(void *view, struct rt_replay *replay, const struct rt_moment *now)
{
    struct picked *picked = view;
    struct rt_kept_call call = call_of(picked, replay, now);
    struct rt_picked_part *part = part_of(picked, replay, call.end);

    part->ended_calls++;
    part->levels = RT_MAX(part->levels, call.depth + 1);
    if (picked->latencies && !rt_latencies_add(picked->latencies, part->tid, &call))
        replay->out_of_memory = true;
    if (picked->picker->late_room && !RT_PUSH(&picked->all, (struct rt_late_call){ call, part->tid }))
        replay->out_of_memory = true;
    if (RT_UNLIKELY(is_picked(picked, &call))) {
        replay->out_of_memory |= !RT_PUSH(&picked->calls, call);
        part->call_count++;
    }
}

static void carry_out(void *view, struct rt_replay *replay, const struct rt_moment *now)
{
    struct picked *picked = view;
    struct rt_kept_call call = call_of(picked, replay, now);
    struct rt_picked_part *part = part_of(picked, replay, call.end);

    part->levels = RT_MAX(part->levels, call.depth + 1);
    part->open_count++;
    replay->out_of_memory |= !RT_PUSH(&picked->open, call);
}

static void note_record(void *view, struct rt_replay *replay, const struct rt_moment *now,
                        const struct retread_record *record)
{
    struct picked *picked = view;
    uint64_t at = moment_of(picked, now);

    part_of(picked, replay, at)->record_count++;
    replay->out_of_memory |= !RT_PUSH(&picked->records, (struct rt_picked_record){ record, at });
}

RT_INLINE void count_span(void *view, struct rt_replay *replay, const struct rt_moment *now,
                          const struct rt_span *span)
{
    struct picked *picked = view;

    (void)now;
    picked->parts.items[replay->part - picked->source].instructions += span->instructions;
}

static bool begin_parts(struct picked *picked, const struct rt_batch *batch)
{
    picked->parts.count = picked->calls.count = picked->open.count = picked->records.count =
        picked->all.count = 0;
    picked->source = batch->parts.items;
    for (const struct rt_batch_part *part = picked->source; part < picked->source + batch->part_count;
         part++) {
        const struct rt_item *first = part->items.items;
        uint64_t start = !part->items.count ? 0 : picked->picker->timed ? first->time : first->instructions;
        if (!RT_PUSH(&picked->parts, (struct rt_picked_part){ part->pid, part->tid, start, start }))
            return false;
    }
    return true;
}

static bool replay_batch(void *context, struct rt_replay *replay, const struct rt_batch *batch, void **result)
{
    static const struct rt_replay_hooks hooks = {
        .leave = leave, .carry_out = carry_out, .span = count_span, .record = note_record, .needs_time = true
    };
    struct rt_picker *picker = context;
    struct picked *picked = *result = *result ?: calloc(1, sizeof *picked);

    if (!picked)
        return false;
    picked->picker = picker;
    picked->latencies = picker->latencies ? &picker->latencies[replay->worker] : NULL;
    picked->least_rank = picker->least_rank;
    return begin_parts(picked, batch) && rt_replay_batch(replay, batch, &hooks, picked);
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
    size_t calls = 0, open = 0, records = 0;

    RT_EACH (part, &picked->parts) {
        part->calls = part->call_count ? picked->calls.items + calls : NULL;
        part->open = part->open_count ? picked->open.items + open : NULL;
        part->records = part->record_count ? picked->records.items + records : NULL;
        calls += part->call_count;
        open += part->open_count;
        records += part->record_count;
        bool is_empty = !batch->parts.items[part - picked->parts.items].items.count;
        enum retread_status status =
            is_empty ? RETREAD_OK : picker->take(picker->context, replay->functions, part);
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
    return (struct rt_view){ picker, replay_batch, take_batch, free_picked,
                             picker->start_over ? start_over : NULL };
}

void rt_picker_release(struct rt_picker *picker)
{
    RT_EACH (calls, &picker->late)
        RT_RELEASE(calls);
    RT_RELEASE(&picker->late);
    picker->late_count = 0;
}
