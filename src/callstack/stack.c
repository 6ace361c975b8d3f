#include "callstack/stack.h"
#include "callstack/suspended.h"

enum { MOST_RESTORED_BY_ABORT = 32 };

void rt_stack_push(struct rt_thread *thread, struct rt_frame frame)
{
    if (!thread->stack_serial) {
        thread->stack_start_time = thread->time;
        thread->stack_start_instructions = thread->instructions;
    }
    thread->was_huge |= rt_depth(thread) > RT_HUGE_STACK;
    frame.start_time = thread->time;
    frame.start_instructions = thread->instructions;
    if (rt_depth(thread) + 1 >= RT_DEEPEST_STACK)
        thread->join->failure = RETREAD_ERR_LIMIT;
    else if (rt_join_has(thread->join, RT_PUSH(&thread->frames, frame)))
        rt_batch_enter(thread, rt_top(thread));
}

void rt_stack_pop(struct rt_thread *thread, unsigned ending)
{
    if (RT_UNLIKELY(thread->base_depth) && rt_shard_is_at_base(thread)) {
        rt_shard_needs_past(thread);
        thread->base_depth = 0;
    }
    rt_batch_leave(thread, ending);
    rt_top(thread)->flags |= ending;
    thread->frames.count--;
}

static void push_outer(struct rt_thread *thread, uint32_t function, uint64_t offset)
{
    struct rt_frame frame = { .offset = offset,
                              .site = offset,
                              .flags = RETREAD_FRAME_INFERRED | RT_FRAME_OUTER,
                              .function = function };

    frame.call = (struct rt_frame_call){ thread->stack_start_time,
                                         thread->stack_start_instructions,
                                         thread->stack_start_instructions,
                                         0,
                                         thread->index,
                                         RT_CALL_UNSEEN };
    rt_stack_push(thread, frame);
}

/* 0 when memory runs out. */
static uint32_t function_at(struct rt_thread *thread, const struct retread_location *location)
{
    const struct rt_extent *extent =
        rt_functions_find(&thread->join->block_infos.functions, location->binary, location->offset);
    return rt_join_has(thread->join, extent) ? extent->function : 0;
}

void rt_stack_infer_caller(struct rt_thread *thread, const struct rt_arrival *arrival)
{
    if (thread->caller_count && function_at(thread, thread->callers) == arrival->info.function) {
        thread->callers++;
        thread->caller_count--;
    } else {
        thread->caller_count = 0;
    }
    push_outer(thread, arrival->info.function, arrival->block->offset - !!arrival->block->offset);
    if (arrival->info.flags & RT_INFO_UNNAMED_COLD)
        rt_top(thread)->flags |= RT_FRAME_MAY_BE_PART;
}

void rt_stack_close(struct rt_thread *thread, unsigned ending)
{
    rt_shard_end_stack(thread);
    rt_stack_cut(thread, 0, ending);
    for (; thread->caller_count; thread->callers++, thread->caller_count--) {
        uint32_t function = function_at(thread, thread->callers);
        if (function)
            push_outer(thread, function, thread->callers->offset);
        rt_stack_cut(thread, 0, ending);
    }
    rt_join_end_stack(thread);
    thread->context = 0;
    thread->transaction = RT_NO_TRANSACTION;
}

void rt_stack_reset(struct rt_thread *thread)
{
    rt_stack_close(thread, RETREAD_FRAME_UNFINISHED);
    rt_stack_forget_suspended(thread);
    thread->is_in_gap = true;
    thread->stack_use = RT_STACK_UNUSED;
    thread->transfer = (struct rt_transfer){ 0 };
    thread->pause = RT_PAUSE_UNKNOWN;
    thread->just_enabled = false;
}

/* Whether the outermost call, or one of its tail calls, is the function at this location. */
static bool is_outermost(struct rt_thread *thread, const struct retread_location *location)
{
    uint32_t function = function_at(thread, location);
    const struct rt_frame *frame = &thread->frames.items[1];

    while (frame->function != function)
        if (frame++ == rt_top(thread) || !(frame->flags & RETREAD_FRAME_TAIL))
            return false;
    return true;
}

/* The two stacks may be a few calls apart, so the nearest frame of the right function joins them. */
void rt_stack_adopt(struct rt_thread *thread, const struct retread_known_stack *known)
{
    size_t expected = thread->transfer.exit == RT_EXIT_CALL;

    if (!rt_depth(thread) || !known->count)
        return;
    for (const struct rt_frame *frame = &thread->frames.items[2]; frame <= rt_top(thread); frame++)
        expected += !(frame->flags & RETREAD_FRAME_TAIL);
    expected -= expected && thread->transfer.exit == RT_EXIT_RETURN;
    expected = RT_MIN(expected, known->count - 1);

    for (size_t step = 0; step < 2 * known->count; step++) {
        size_t place = step % 2 ? expected + (step + 1) / 2 : expected - step / 2;
        if (place < known->count && is_outermost(thread, &known->frames[place])) {
            thread->callers = &known->frames[place + 1];
            thread->caller_count = known->count - place - 1;
            return;
        }
    }
}

void rt_stack_release(struct rt_thread *thread)
{
    rt_suspended_drop_likely_caller(thread);
    RT_RELEASE(&thread->resuming);
    free(thread->before_transaction.frames);
    RT_RELEASE(&thread->frames);
}

static struct rt_saved_stack copy_top(struct rt_thread *thread, size_t most)
{
    size_t count = RT_MIN(rt_depth(thread), most);
    struct rt_frame *frames = count ? malloc(count * sizeof *frames) : NULL;

    if (!count || !rt_join_has(thread->join, frames))
        return (struct rt_saved_stack){ 0 };
    memcpy(frames, rt_top(thread) + 1 - count, count * sizeof *frames);
    return (struct rt_saved_stack){ frames, count };
}

static void reopen(struct rt_thread *thread, const struct rt_frame *frames, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct rt_frame frame = frames[i];
        frame.flags = (frame.flags & ~RT_FRAME_OUTER) | RETREAD_FRAME_RESUMED;
        if (!rt_depth(thread)) {
            frame.flags &= ~RETREAD_FRAME_TAIL;
            frame.return_address = 0;
        }
        rt_stack_push(thread, frame);
    }
}

void rt_stack_begin_transaction(struct rt_thread *thread)
{
    free(thread->before_transaction.frames);
    thread->before_transaction = copy_top(thread, MOST_RESTORED_BY_ABORT);
    thread->transaction_depth = thread->lowest_depth = rt_depth(thread);
    thread->transaction = RT_TRANSACTION_OPEN;
}

/* An elided lock returns inside its transaction, so an abort also brings frames back. */
void rt_stack_abort_transaction(struct rt_thread *thread)
{
    const struct rt_saved_stack *before = &thread->before_transaction;
    size_t returned = RT_MIN(thread->transaction_depth - thread->lowest_depth, before->count);

    rt_shard_needs_past(thread);
    /* A caller that the transaction revealed was there all along. */
    bool keeps_outer =
        !thread->lowest_depth && rt_depth(thread) && thread->frames.items[1].flags & RT_FRAME_OUTER;
    rt_stack_cut(thread, thread->lowest_depth + keeps_outer, RETREAD_FRAME_ABORTED);
    if (returned)
        reopen(thread, before->frames + before->count - returned, returned);
}
