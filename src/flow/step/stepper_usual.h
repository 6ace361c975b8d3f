/*
 * Inline forms of the stepper's commonest steps, for a caller that must stop after every block and so cannot
 * use a lane. Each gives false, and has done nothing, if the general form is needed. The next trace
 * event must have been read.
 */
#ifndef RT_FLOW_STEP_STEPPER_USUAL_H
#define RT_FLOW_STEP_STEPPER_USUAL_H

#include "flow/step/stepper_private.h"

/* After this many, the general form looks for an endless loop. */
enum { RT_USUAL_DIRECT_BLOCKS = 32 };

/* For rt_stepper_walk(), when the stepper has its place. */
RT_INLINE bool rt_stepper_walk_usual(struct rt_stepper *stepper)
{
    const struct rt_event_reader *events = &stepper->events;
    struct rt_block *block = stepper->place.block;

    if (RT_UNLIKELY(events->queue[events->head].kind > RT_TRACE_TIP ||
                    stepper->blocks_since_packet >= RT_USUAL_DIRECT_BLOCKS))
        return false;
    stepper->loop_mark = stepper->ip;
    stepper->blocks_since_packet++;
    rt_stepper_hold(stepper, block);
    return true;
}

/*
 * Walks and finishes the linked blocks before the first that has one of `last_branches`, a bit for each, and
 * counts their instructions. The next trace event must be TNT bits or a target. rt_stepper_walk_usual() then
 * cannot fail.
 */
RT_INLINE bool rt_stepper_pass_direct(struct rt_stepper *stepper, uint32_t last_branches,
                                      unsigned *instructions)
{
    struct rt_return_stack *returns = &stepper->returns;
    struct rt_block *block = stepper->place.block;
    uint64_t bias = stepper->ip - block->shown.offset, direct = stepper->blocks_since_packet;
    uint32_t top = returns->top;

    for (*instructions = 0; !(last_branches >> block->shown.branch & 1);) {
        *instructions += block->shown.instructions;
        if (block->shown.branch == RETREAD_BRANCH_CALL)
            returns->entries[top++ % RT_RETURN_STACK_RING] = bias + block->shown.offset + block->shown.size;
        block = rt_block_link(block, block->shown.branch != RETREAD_BRANCH_NONE);
        if (RT_UNLIKELY(!block || ++direct >= RT_USUAL_DIRECT_BLOCKS))
            return false;
    }
    returns->depth = RT_MIN(returns->depth + (top - returns->top), RT_RETURN_STACK_DEPTH);
    returns->top = top;
    stepper->place.block = block;
    stepper->ip = bias + block->shown.offset;
    stepper->blocks_since_packet = direct;
    stepper->instructions_since_packet += *instructions;
    return true;
}

RT_INLINE void rt_stepper_follow_usual(struct rt_stepper *stepper, struct rt_block *block, uint64_t link)
{
    stepper->ip = stepper->held_end + (block->displacement & -link);
    stepper->place.block = rt_code_follow(&stepper->fetcher->writer, block, link);
}

/* For rt_stepper_finish_block(), if the view has not changed since the walk. */
RT_INLINE bool rt_stepper_finish_usual(struct rt_stepper *stepper)
{
    struct rt_block *block = stepper->held;
    const struct rt_trace_event *item = &stepper->events.queue[stepper->events.head];
    struct rt_return_stack *returns = &stepper->returns;
    enum retread_branch branch = block->shown.branch;

    if (RT_UNLIKELY(item->kind > RT_TRACE_TIP || block->shown.mode != RETREAD_MODE_64))
        return false;
    if (RT_LIKELY(branch == RETREAD_BRANCH_CONDITIONAL)) {
        if (!stepper->bit_count) {
            if (RT_UNLIKELY(item->kind != RT_TRACE_TNT))
                return false;
            rt_stepper_load_tnt_bits(stepper, item);
        }
        rt_stepper_follow_usual(stepper, block, stepper->bits >> --stepper->bit_count & 1);
        rt_stepper_mark_progress(stepper);
    } else if (branch < RETREAD_BRANCH_CONDITIONAL) {
        if (branch == RETREAD_BRANCH_CALL)
            rt_return_stack_push(returns, stepper->held_end);
        rt_stepper_follow_usual(stepper, block, branch != RETREAD_BRANCH_NONE);
    } else if (item->kind == RT_TRACE_TIP && item->tip.known && !stepper->bit_count) {
        rt_stepper_use(stepper, item);
        rt_stepper_go_to_target(stepper, item->tip.address);
    } else if (branch == RETREAD_BRANCH_RETURN && stepper->bit_count && returns->depth &&
               stepper->bits >> (stepper->bit_count - 1) & 1) {
        stepper->bit_count--;
        returns->depth--;
        rt_stepper_jump(stepper, returns->entries[--returns->top % RT_RETURN_STACK_RING]);
    } else {
        return false;
    }
    stepper->held = NULL;
    return true;
}

/* Both at once, for a linked block that ends in a conditional branch whose TNT bit is at hand. */
RT_INLINE bool rt_stepper_pass_conditional(struct rt_stepper *stepper)
{
    const struct rt_block *block = stepper->place.block;

    if (!stepper->bit_count || block->shown.branch != RETREAD_BRANCH_CONDITIONAL ||
        RT_UNLIKELY(block->shown.mode != RETREAD_MODE_64))
        return false;

    uint64_t taken = stepper->bits >> (stepper->bit_count - 1) & 1;
    struct rt_block *next = rt_block_link(block, taken);
    if (RT_UNLIKELY(!next))
        return false;
    stepper->bit_count--;
    stepper->ip += block->shown.size + (block->displacement & -taken);
    stepper->place.block = next;
    rt_stepper_mark_progress(stepper);
    return true;
}

#endif
