/* Which frame goes on after a longjmp or an exception. With recursion, the function alone does not say. */
#include "analysis/stack.h"

/* Beyond these, a search that fails must be paid for by instructions, which keeps the total linear. */
enum { FREE_SEARCH = 256 };

/* The exception table that makes the target a landing pad. */
struct pad {
    const struct rt_unwind_info *info;
    struct rt_unwind_range range;
    uint64_t link_address;
};

static bool find_pad(struct rt_walker *walker, const struct retread_block *block, struct pad *pad)
{
    struct retread_binary *binary = retread_block_binary(block);

    pad->info = rt_functions_unwind_info(&walker->facts.functions, binary);
    return rt_walker_has(walker, pad->info) &&
           retread_binary_link_address(binary, block->offset, &pad->link_address) &&
           rt_unwind_info_range(pad->info, pad->link_address, &pad->range) &&
           rt_unwind_info_lands(pad->info, &pad->range, RT_ANY_CALL, pad->link_address);
}

/* Whether an exception from this callee lands at the pad. */
static bool throws_to(const struct rt_frame *callee, const struct pad *pad, uint64_t pad_address)
{
    uint64_t call = callee->return_address - !(callee->flags & RETREAD_FRAME_HANDLER);
    return rt_unwind_info_lands(pad->info, &pad->range, call - pad_address + pad->link_address,
                                pad->link_address);
}

/* `pad` is NULL if the target is none. */
static bool goes_on(const struct rt_thread *thread, const struct rt_frame *frame,
                    const struct rt_arrival *arrival, const struct pad *pad)
{
    const struct rt_frame *callee = frame + 1;

    if (frame != rt_top(thread)) {
        if (callee->flags & RETREAD_FRAME_TAIL)
            return false;
        if (callee->return_address == arrival->address || (pad && throws_to(callee, pad, arrival->address)))
            return true;
    }
    return !pad && frame->function == arrival->fact.function &&
           frame->returned_to & rt_return_site_bit(arrival->address);
}

enum rt_landing rt_stack_land(struct rt_thread *thread, const struct rt_arrival *arrival)
{
    struct pad pad;
    bool is_pad = find_pad(thread->walker, arrival->block, &pad);
    size_t depth = rt_depth(thread), innermost = 0;
    uint64_t budget = FREE_SEARCH + thread->instructions - RT_MIN(thread->searched, thread->instructions);

    for (; depth && rt_depth(thread) - depth < budget; depth--) {
        const struct rt_frame *frame = &thread->frames.items[depth];
        if (goes_on(thread, frame, arrival, is_pad ? &pad : NULL)) {
            rt_stack_cut(thread, depth, RETREAD_FRAME_UNWOUND);
            return RT_LANDED;
        }
        if (!innermost && frame->function == arrival->fact.function)
            innermost = depth;
    }
    if (rt_depth(thread) - depth > FREE_SEARCH)
        thread->searched += rt_depth(thread) - depth - FREE_SEARCH;

    /* No call that was seen leads to this pad, so its frame is older than the trace. */
    if (is_pad)
        return RT_LANDING_PAD_UNCLAIMED;
    if (!innermost)
        return RT_LANDING_UNCLAIMED;
    rt_stack_cut(thread, innermost, RETREAD_FRAME_UNWOUND);
    return RT_LANDED;
}
