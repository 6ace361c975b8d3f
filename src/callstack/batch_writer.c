#include "callstack/batch_writer.h"

#include "callstack/join.h"

void rt_outer_frames_release(struct rt_outer_frames *outer_frames)
{
    if (!outer_frames || --outer_frames->references)
        return;
    RT_RELEASE(&outer_frames->frames);
    free(outer_frames);
}

struct rt_joined_frame rt_joined_frame_of(const struct rt_frame *frame)
{
    uint64_t interrupted_call =
        frame->interrupted_exit == RT_EXIT_CALL ? frame->interrupted_return_address : 0;

    return (struct rt_joined_frame){ frame->function,
                                     frame->flags & RT_FRAME_PUBLIC_FLAGS,
                                     frame->offset,
                                     frame->site,
                                     0,
                                     frame->start_time,
                                     frame->start_instructions,
                                     frame->call,
                                     frame->return_address,
                                     interrupted_call };
}

static struct rt_batch_writer *writer_of(const struct rt_thread *thread)
{
    return &thread->join->writer;
}

/* Adds to the thread's part, which is open. NULL when memory runs out. */
static struct rt_item *append(struct rt_thread *thread, enum rt_item_kind kind, uint64_t time)
{
    struct rt_batch *batch = writer_of(thread)->batch;
    __auto_type items = &batch->parts.items[thread->output.part].items;

    if (!rt_join_has(thread->join, RT_RESERVE(items, items->count + 1)))
        return NULL;
    batch->work += RT_ITEM_WORK;

    struct rt_item *item = &items->items[items->count++];
    item->kind = kind;
    item->is_carried = false;
    item->flags = 0;
    item->time = item->end_time = time;
    item->instructions = thread->instructions;
    return item;
}

/* Whether a frame with this start was open before the thread came into the window. */
static bool is_clipped(const struct rt_thread *thread, uint64_t start_time)
{
    return writer_of(thread)->clips && start_time < writer_of(thread)->from;
}

static void append_outer_frames(struct rt_thread *thread, uint64_t time, bool is_carried)
{
    struct rt_batch *batch = writer_of(thread)->batch;
    struct rt_outer_frames *outer = thread->is_rooted ? NULL : rt_join_outer_frames(thread);

    if (!outer || !rt_join_has(thread->join, RT_PUSH(&batch->outer_frames, outer)))
        return;
    outer->references++;
    batch->carried_frames += outer->frames.count - RT_MIN(outer->frames.count, thread->revealed.count);

    struct rt_item *item = append(thread, RT_ITEM_OUTER_FRAMES, time);
    if (!item)
        return;
    bool clipped = is_clipped(thread, thread->stack_start_time);
    item->is_carried = is_carried;
    item->flags = clipped ? RT_FRAME_CLIPPED_START : 0;
    item->outer.all = outer;
    item->outer.revealed = thread->revealed.count;
    item->outer.start_time = clipped ? thread->output.first_time : thread->stack_start_time;
    item->outer.start_instructions =
        clipped ? thread->output.first_instructions : thread->stack_start_instructions;
}

static void append_frame(struct rt_thread *thread, const struct rt_frame *frame, uint64_t time,
                         bool is_carried)
{
    struct rt_item *item = append(thread, RT_ITEM_ENTER, time);

    if (!item)
        return;
    item->is_carried = is_carried;
    item->frame = rt_joined_frame_of(frame);
    item->frame.caller_site = frame[-1].site;
    if (is_clipped(thread, frame->start_time)) {
        item->frame.flags |= RT_FRAME_CLIPPED_START;
        item->frame.start_time = thread->output.first_time;
        item->frame.start_instructions = thread->output.first_instructions;
    }
}

/* Adds the outermost `depth` frames, and the outer frames around them. */
static void append_stack(struct rt_thread *thread, size_t depth, uint64_t time, bool is_carried)
{
    if (thread->stack_serial)
        append_outer_frames(thread, time, is_carried);
    for (size_t i = 1; i <= depth; i++)
        append_frame(thread, &thread->frames.items[i], time, is_carried);
}

static bool has_open_part(const struct rt_thread *thread)
{
    const struct rt_batch_writer *writer = writer_of(thread);
    return thread->output.batch == writer->batch_number &&
           (!writer->interleaves_threads || thread->output.part + 1 == writer->batch->part_count) &&
           thread->output.part < writer->batch->part_count &&
           writer->batch->parts.items[thread->output.part].pid == thread->pid;
}

static bool open_part(struct rt_thread *thread)
{
    struct rt_batch_writer *writer = writer_of(thread);
    struct rt_batch *batch = writer->batch;

    if (!rt_join_has(thread->join, RT_EXTEND(&batch->parts, batch->part_count + 1)))
        return false;
    struct rt_batch_part *part = &batch->parts.items[thread->output.part = batch->part_count++];
    part->pid = thread->pid;
    part->tid = thread->tid;
    part->thread = thread->index;
    part->items.count = 0;
    thread->output.batch = writer->batch_number;
    return true;
}

/* For a thread inside the window, which has `depth` frames at `time`. Gives whether items are to be added. */
static bool prepare(struct rt_thread *thread, size_t depth, uint64_t time)
{
    const struct rt_batch_writer *writer = writer_of(thread);

    if (!writer->batch || writer->is_muted || thread->output.is_muted || thread->join->failure ||
        thread->join->assumed_wrongly) {
        thread->output.batch = 0;
        return false;
    }
    if (has_open_part(thread))
        return true;
    /* The frames of a thread's further parts would be as many in a larger batch. */
    size_t carried = writer->batch->carried_frames;
    bool is_first = thread->output.batch != writer->batch_number;
    if (!open_part(thread))
        return false;
    append_stack(thread, depth, time, true);
    writer->batch->carried_frames = is_first ? writer->batch->carried_frames + depth : carried;
    return true;
}

static void come_into_window(struct rt_thread *thread, size_t depth)
{
    const struct rt_batch_writer *writer = writer_of(thread);
    uint64_t time = RT_MAX(writer->from, thread->time);

    thread->output.side = RT_IN_WINDOW;
    thread->output.first_time = time;
    thread->output.first_instructions = thread->instructions;
    if (writer->batch && !writer->is_muted && !thread->output.is_muted && open_part(thread)) {
        append_stack(thread, depth, time, false);
        writer->batch->carried_frames += depth;
    }
}

static void leave_all(struct rt_thread *thread, size_t depth, uint64_t time, unsigned flags)
{
    struct rt_item *item =
        thread->stack_serial && prepare(thread, depth, time) ? append(thread, RT_ITEM_LEAVE_ALL, time) : NULL;

    if (item)
        item->flags = flags;
    thread->output.side = RT_AFTER_WINDOW;
}

static void go_out_of_window(struct rt_thread *thread, size_t depth)
{
    leave_all(thread, depth, writer_of(thread)->until, RT_FRAME_CLIPPED_END);
}

/* For something that happens at the thread's time. Gives whether items are to be added for it. */
static bool reach_now(struct rt_thread *thread, size_t depth)
{
    const struct rt_batch_writer *writer = writer_of(thread);

    if (RT_UNLIKELY(thread->output.side == RT_BEFORE_WINDOW) && thread->time >= writer->from) {
        if (thread->time >= writer->until)
            thread->output.side = RT_AFTER_WINDOW;
        else
            come_into_window(thread, depth);
    }
    if (RT_UNLIKELY(thread->time >= writer->until) && thread->output.side == RT_IN_WINDOW)
        go_out_of_window(thread, depth);
    return thread->output.side == RT_IN_WINDOW && prepare(thread, depth, thread->time);
}

void rt_batch_enter(struct rt_thread *thread, struct rt_frame *frame)
{
    bool is_shown = reach_now(thread, rt_depth(thread) - 1);

    if (!thread->stack_serial) {
        rt_join_begin_stack(thread);
        if (is_shown)
            append_outer_frames(thread, thread->time, false);
    }
    if (frame->flags & RT_FRAME_OUTER && !thread->is_rooted)
        rt_join_reveal(thread, frame); /* batches have had it open all along */
    else if (is_shown)
        append_frame(thread, frame, thread->time, false);
}

void rt_batch_leave(struct rt_thread *thread, unsigned ending)
{
    const struct rt_batch_writer *writer = writer_of(thread);
    enum rt_side_of_window side = thread->output.side;

    /* A frame that ends just where the window begins is not in it, and one that ends where it ends is whole.
     */
    if (side == RT_BEFORE_WINDOW && thread->time == writer->from && writer->clips)
        return;

    bool is_shown = side == RT_IN_WINDOW && thread->time == writer->until
                        ? prepare(thread, rt_depth(thread), thread->time)
                        : reach_now(thread, rt_depth(thread));
    struct rt_item *item = is_shown ? append(thread, RT_ITEM_LEAVE, thread->time) : NULL;
    if (item) {
        item->flags = ending;
        item->frame = rt_joined_frame_of(rt_top(thread));
    }
}

/* For something that lasts from the thread's time until then. Gives whether items are to be added for it. */
static bool reach_interval(struct rt_thread *thread, uint64_t until)
{
    const struct rt_batch_writer *writer = writer_of(thread);

    if (thread->output.side != RT_BEFORE_WINDOW || thread->time >= writer->from)
        return reach_now(thread, rt_depth(thread));
    if (until <= writer->from || writer->from >= writer->until)
        return false;
    come_into_window(thread, rt_depth(thread));
    return prepare(thread, rt_depth(thread), writer->from);
}

void rt_batch_idle(struct rt_thread *thread, uint64_t until, enum rt_span_kind kind, uint32_t function)
{
    const struct rt_batch_writer *writer = writer_of(thread);
    struct rt_item *item = reach_interval(thread, until)
                               ? append(thread, RT_ITEM_IDLE, RT_MAX(thread->time, writer->from))
                               : NULL;

    if (item) {
        item->end_time = RT_MIN(until, writer->until);
        item->idle.kind = kind;
        item->idle.function = function;
    }
    if (until > writer->until && thread->output.side == RT_IN_WINDOW)
        go_out_of_window(thread, rt_depth(thread));
}

static void hold_chunk(struct rt_thread *thread, struct rt_chunk *chunk)
{
    struct rt_batch_writer *writer = writer_of(thread);

    if (chunk->last_batch != writer->batch_number &&
        rt_join_has(thread->join, RT_PUSH(&writer->batch->chunks, chunk))) {
        chunk->references++;
        chunk->last_batch = writer->batch_number;
    }
}

static void append_code(struct rt_thread *thread, struct rt_chunk *chunk, const struct rt_item_code *code,
                        uint64_t time, uint64_t end_time)
{
    struct rt_item *item = append(thread, RT_ITEM_CODE, time);

    hold_chunk(thread, chunk);
    if (!item)
        return;
    item->end_time = end_time;
    item->code = *code;
    writer_of(thread)->batch->work +=
        code->end_op - code->first_op + (code->end_position - code->start.position) / 64;
}

bool rt_batch_cuts_code(const struct rt_thread *thread, uint64_t end_time)
{
    const struct rt_batch_writer *writer = writer_of(thread);
    return (thread->time < writer->from && end_time >= writer->from) ||
           (thread->time < writer->until && end_time >= writer->until);
}

/* Moves the place on to the first block that starts at `time` or later, and gives when that is. */
static uint64_t pass_blocks_before(const struct rt_thread *thread, const struct rt_item_code *code,
                                   struct rt_chunk_place *place, uint64_t time)
{
    struct rt_interpolation times = rt_interpolation_from(code->anchor);

    for (;; rt_chunk_next_block(code->chunk, place)) {
        uint64_t start = rt_time_at(&times, place->position);
        start = RT_MAX(start, thread->time);
        if (start >= time || place->position == code->end_position)
            return start;
    }
}

/* A block belongs to the window in which it starts, but its time is divided. */
static void append_cut_code(struct rt_thread *thread, struct rt_chunk *chunk, const struct rt_item_code *code)
{
    const struct rt_batch_writer *writer = writer_of(thread);
    struct rt_item_code before = *code, within = *code;
    uint64_t time = thread->time, instructions = thread->instructions;
    uint64_t start = pass_blocks_before(thread, code, &within.start, writer->from);
    struct rt_chunk_place end = within.start;
    uint64_t end_time = pass_blocks_before(thread, code, &end, writer->until);

    before.end_position = within.start.position;
    before.is_uncounted = true;
    before.end_run = within.end_run = 0;
    within.end_position = end.position;
    thread->instructions += within.start.position - code->start.position;
    if (before.end_position > before.start.position && reach_interval(thread, start))
        append_code(thread, chunk, &before, writer->from, RT_MIN(start, writer->until));
    thread->time = start;
    if (within.end_position > within.start.position && reach_now(thread, rt_depth(thread)))
        append_code(thread, chunk, &within, start, RT_MIN(end_time, writer->until));
    thread->instructions += end.position - within.start.position;
    if (thread->output.side == RT_IN_WINDOW &&
        (end_time > writer->until || end.position < code->end_position))
        go_out_of_window(thread, rt_depth(thread));
    thread->time = time;
    thread->instructions = instructions;
}

void rt_batch_code(struct rt_thread *thread, struct rt_chunk *chunk, struct rt_item_code code,
                   uint64_t end_time)
{
    if (RT_UNLIKELY(rt_batch_cuts_code(thread, end_time)))
        append_cut_code(thread, chunk, &code);
    else if (reach_now(thread, rt_depth(thread)))
        append_code(thread, chunk, &code, thread->time, end_time);
}

bool rt_batch_record(struct rt_thread *thread, struct rt_chunk *chunk, struct retread_record record)
{
    const struct rt_batch_writer *writer = writer_of(thread);

    if (writer->orders_records && writer->batch && thread->output.part < writer->batch->part_of_last_record)
        thread->output.part = SIZE_MAX; /* it needs a new one */

    struct rt_item *item =
        reach_now(thread, rt_depth(thread)) ? append(thread, RT_ITEM_RECORD, thread->time) : NULL;
    if (item) {
        writer->batch->part_of_last_record = thread->output.part;
        item->record.shown = record;
        item->record.last_block = thread->last_block;
        hold_chunk(thread, chunk);
    }
    return item;
}

void rt_batch_end_thread(struct rt_thread *thread, unsigned flags)
{
    if (thread->output.side == RT_IN_WINDOW)
        leave_all(thread, rt_depth(thread), RT_MIN(thread->time, writer_of(thread)->until), flags);
    thread->output.side = RT_AFTER_WINDOW;
}
