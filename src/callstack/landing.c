/* Which frame goes on after a longjmp or an exception. With recursion, the function alone does not say. */
#include "callstack/stack.h"

/* Beyond so many frames, a thread searches no more of them than it has run instructions, so cost is linear.
 */
enum { FREE_SEARCH = 256 };

/* What the exception tables say of the target. */
struct pad {
    const struct rt_unwind_info *info;
    struct rt_unwind_range range;
    uint64_t link_address;
    bool has_table, is_listed; /* in its own part of the function; another part's table may list it too */
};

static struct pad find_pad(struct rt_join *join, const struct retread_block *block)
{
    struct retread_binary *binary = retread_block_binary(block);
    struct pad pad = { rt_functions_unwind_info(&join->block_infos.functions, binary) };

    pad.has_table = rt_join_has(join, pad.info) &&
                    retread_binary_link_address(binary, block->offset, &pad.link_address) &&
                    rt_unwind_info_range(pad.info, pad.link_address, &pad.range) && pad.range.call_sites;
    pad.is_listed =
        pad.has_table && rt_unwind_info_lands(pad.info, &pad.range, RT_ANY_CALL, pad.link_address);
    return pad;
}

/* Whether an exception from this frame's callee lands at the target. */
static bool throws_to(const struct rt_frame *frame, const struct rt_arrival *arrival, const struct pad *pad)
{
    const struct rt_frame *callee = frame + 1;
    uint64_t call = callee->return_address - !(callee->flags & RETREAD_FRAME_HANDLER) - arrival->address +
                    pad->link_address;
    bool may_own_target =
        frame->function == arrival->info.function || arrival->info.flags & RT_INFO_UNNAMED_COLD;
    struct rt_unwind_range range = pad->range;

    if (call - range.start >= range.end - range.start &&
        !(may_own_target && rt_unwind_info_range(pad->info, call, &range)))
        return false;
    return rt_unwind_info_lands(pad->info, &range, call, pad->link_address);
}

static bool goes_on(const struct rt_thread *thread, const struct rt_frame *frame,
                    const struct rt_arrival *arrival, const struct pad *pad)
{
    const struct rt_frame *callee = frame + 1;

    if (frame != rt_top(thread)) {
        if (callee->flags & RETREAD_FRAME_TAIL)
            return false;
        if (callee->return_address == arrival->address || (pad->has_table && throws_to(frame, arrival, pad)))
            return true;
    }
    return !pad->is_listed && rt_frame_set_jump_to(frame, arrival);
}

/* The recorder's notes tell apart the frames of a recursive function that have all called setjmp. */
static bool has_other_stack_pointer(const struct rt_frame *frame, const struct rt_arrival *arrival,
                                    uint64_t stack_pointer)
{
    return stack_pointer && frame->stack_pointer && frame->stack_pointer != stack_pointer &&
           frame->last_setjmp_site == arrival->address;
}

enum rt_landing rt_stack_land(struct rt_thread *thread, const struct rt_arrival *arrival,
                              uint64_t stack_pointer)
{
    struct pad pad = find_pad(thread->join, arrival->block);
    size_t depth = rt_depth(thread), innermost = 0, inferred = 0;
    uint64_t budget =
        FREE_SEARCH + thread->instructions - RT_MIN(thread->frames_searched, thread->instructions);

    for (; depth && rt_depth(thread) - depth < budget; depth--) {
        const struct rt_frame *frame = &thread->frames.items[depth];
        if (has_other_stack_pointer(frame, arrival, stack_pointer))
            continue;
        if (goes_on(thread, frame, arrival, &pad)) {
            rt_stack_cut(thread, depth, RETREAD_FRAME_UNWOUND);
            return RT_LANDED;
        }
        if (!innermost && frame->function == arrival->info.function)
            innermost = depth;
        if (!inferred && frame->function == arrival->info.function && frame->flags & RETREAD_FRAME_INFERRED)
            inferred = depth;
    }
    if (rt_depth(thread) - depth > FREE_SEARCH)
        thread->frames_searched += rt_depth(thread) - depth - FREE_SEARCH;

    /* No call that was seen leads to this pad, so its frame is older than the trace. */
    if (pad.is_listed)
        return RT_LANDING_PAD_UNCLAIMED;
    if (!innermost)
        return RT_LANDING_UNCLAIMED;
    /* Only a frame that is older than the trace can have called setjmp unseen. */
    rt_stack_cut(thread, inferred && rt_block_follows_call(arrival->block) ? inferred : innermost,
                 RETREAD_FRAME_UNWOUND);
    return RT_LANDED;
}
