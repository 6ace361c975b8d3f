/* Blocks and branches. */
#include "flow/step/stepper_private.h"

void rt_stepper_lose_track(struct rt_stepper *stepper)
{
    stepper->lost = true;
    stepper->held = NULL;
    stepper->bit_count = 0;
    stepper->resume_address = 0;
    stepper->returns.depth = 0;
    stepper->returns.partial = false;
    rt_stepper_jump(stepper, stepper->ip);
}

void rt_stepper_restart(struct rt_stepper *stepper, uint64_t offset)
{
    rt_stepper_lose_track(stepper);
    stepper->ip = stepper->tsc = stepper->coarse_tsc = 0;
    stepper->mode = RETREAD_MODE_UNKNOWN;
    stepper->lost = stepper->tracing = stepper->speculative = stepper->has_tsc = false;
    rt_events_restart(&stepper->events, offset);
}

enum rt_stepper_outcome rt_stepper_fault(struct rt_stepper *stepper, struct rt_stepper_result *step,
                                         enum rt_fault fault)
{
    step->fault = fault;
    step->address = stepper->held ? rt_stepper_held_address(stepper) : stepper->ip;
    rt_stepper_lose_track(stepper);
    return RT_STEPPER_FAULT;
}

static bool has_tnt_bit(struct rt_stepper *stepper)
{
    return stepper->bit_count || rt_events_peek(&stepper->events)->kind == RT_TRACE_TNT;
}

static bool take_tnt_bit(struct rt_stepper *stepper)
{
    if (!stepper->bit_count)
        rt_stepper_load_tnt_bits(stepper, rt_events_peek(&stepper->events));
    rt_stepper_mark_progress(stepper);
    return stepper->bits >> --stepper->bit_count & 1;
}

static void follow(struct rt_stepper *stepper, enum rt_link link)
{
    struct rt_block *block = RT_TAKE(stepper->held);
    uint64_t end = stepper->held_end;

    stepper->ip = link ? rt_direct_target(block, end) : end;
    /* The region is forgotten when the view changes. */
    stepper->place.block =
        stepper->place.region ? rt_code_follow(&stepper->fetcher->writer, block, link) : NULL;
}

/* The branch needs the trace, and the next trace event is not what it needs. */
static enum rt_stepper_outcome lack_branch(struct rt_stepper *stepper, struct rt_trace_event *item,
                                           struct rt_stepper_result *step)
{
    bool is_event = item->kind == RT_TRACE_EVENT;

    if (item->kind >= RT_TRACE_DAMAGE || (is_event && item->event.type == RETREAD_EVENT_OVERFLOW)) {
        rt_stepper_lose_track(stepper);
        return RT_STEPPER_AGAIN;
    }
    if (is_event && item->binding == RT_BIND_NOW && item->event.type != RETREAD_EVENT_ENABLE)
        return rt_stepper_deliver(stepper, item, step);
    return rt_stepper_fault(stepper, step, RT_FAULT_WRONG_ITEM);
}

static enum rt_stepper_outcome take_target(struct rt_stepper *stepper, struct rt_stepper_result *step)
{
    struct rt_trace_event *item = rt_events_peek(&stepper->events);

    /* A deferred TIP comes after the TNT bits of later branches. */
    while (item->kind == RT_TRACE_TNT && stepper->bit_count + item->tnt.count <= RT_TNT64_BITS &&
           stepper->bit_count < RT_TNT8_BITS) {
        rt_stepper_load_tnt_bits(stepper, item);
        item = rt_events_peek(&stepper->events);
    }
    if (item->kind != RT_TRACE_TIP)
        return lack_branch(stepper, item, step);
    if (stepper->bit_count && stepper->bit_count > stepper->deferral_limit)
        return rt_stepper_fault(stepper, step, RT_FAULT_WRONG_ITEM);
    rt_stepper_use(stepper, item);
    if (!item->tip.known)
        return rt_stepper_fault(stepper, step, RT_FAULT_NO_TARGET);

    rt_stepper_go_to_target(stepper, item->tip.address);
    return RT_STEPPER_AGAIN;
}

static enum rt_stepper_outcome take_compressed_return(struct rt_stepper *stepper,
                                                      struct rt_stepper_result *step)
{
    struct rt_return_stack *returns = &stepper->returns;

    if (!returns->depth && returns->partial)
        return RT_STEPPER_NEEDS_CALLER;
    if (!take_tnt_bit(stepper))
        return rt_stepper_fault(stepper, step, RT_FAULT_RETURN_NOT_TAKEN);
    if (!returns->depth)
        return rt_stepper_fault(stepper, step, RT_FAULT_NO_CALLER);
    returns->depth--;
    stepper->held = NULL;
    rt_stepper_jump(stepper, returns->entries[--returns->top % RT_RETURN_STACK_RING]);
    return RT_STEPPER_AGAIN;
}

static enum rt_stepper_outcome branch(struct rt_stepper *stepper, struct rt_stepper_result *step)
{
    if (!stepper->bit_count) {
        struct rt_trace_event *item = rt_events_peek(&stepper->events);
        if (RT_UNLIKELY(item->kind == RT_TRACE_EVENT) && rt_stepper_causes(stepper, item))
            return rt_stepper_deliver(stepper, item, step);
    }
    switch (stepper->held->shown.branch) {
    case RETREAD_BRANCH_NONE: follow(stepper, RT_LINK_FOLLOWING); return RT_STEPPER_AGAIN;
    case RETREAD_BRANCH_CALL: rt_return_stack_push(&stepper->returns, stepper->held_end); /* fall through */
    case RETREAD_BRANCH_CALL_NEXT:
    case RETREAD_BRANCH_JUMP: follow(stepper, RT_LINK_TARGET); return RT_STEPPER_AGAIN;
    case RETREAD_BRANCH_CONDITIONAL:
        if (!has_tnt_bit(stepper))
            return lack_branch(stepper, rt_events_peek(&stepper->events), step);
        follow(stepper, take_tnt_bit(stepper));
        return RT_STEPPER_AGAIN;
    case RETREAD_BRANCH_RETURN:
        if (has_tnt_bit(stepper))
            return take_compressed_return(stepper, step);
        /* fall through */
    default: return take_target(stepper, step);
    }
}

/* TNT bits and targets, while it is not known what code they belong to. */
static void skip_branch(struct rt_stepper *stepper, const struct rt_trace_event *item)
{
    rt_stepper_use(stepper, item);
    if (item->kind == RT_TRACE_TIP && item->tip.known && !stepper->distrust_targets) {
        stepper->lost = false;
        stepper->tracing = true;
        rt_stepper_jump(stepper, item->tip.address);
    }
}

static void skip_to_target(struct rt_stepper *stepper)
{
    while (stepper->lost) {
        rt_events_skip_short_tnts(&stepper->events);
        const struct rt_trace_event *item = rt_events_peek(&stepper->events);
        if (item->kind > RT_TRACE_TIP)
            return;
        skip_branch(stepper, item);
    }
}

void rt_stepper_settle(struct rt_stepper *stepper)
{
    const struct rt_block *block = stepper->held;
    if (!block)
        return;

    struct rt_trace_event *item = stepper->bit_count ? NULL : rt_events_peek(&stepper->events);
    bool has_bit = !item || item->kind == RT_TRACE_TNT, usual;
    switch (block->shown.branch) {
    case RETREAD_BRANCH_CONDITIONAL: usual = has_bit; break;
    case RETREAD_BRANCH_RETURN:
        if (has_bit) {
            usual = stepper->returns.depth && (item ? item->tnt.bits >> (item->tnt.count - 1)
                                                    : stepper->bits >> (stepper->bit_count - 1) & 1);
            break;
        }
        /* fall through */
    default: usual = rt_block_needs_trace(block) && item && item->kind == RT_TRACE_TIP && item->tip.known;
    }
    if (usual)
        branch(stepper, &(struct rt_stepper_result){ 0 });
}

bool rt_stepper_prepare_for_lane(struct rt_stepper *stepper)
{
    skip_to_target(stepper);
    rt_stepper_settle(stepper);
    return stepper->tracing && !stepper->lost && !stepper->held && !stepper->blocks_since_packet &&
           rt_event_reader_is_plain(&stepper->events);
}

enum rt_stepper_outcome rt_stepper_finish_block(struct rt_stepper *stepper, struct rt_stepper_result *step)
{
    enum rt_stepper_outcome kind = stepper->held ? branch(stepper, step) : RT_STEPPER_AGAIN;
    return kind == RT_STEPPER_AGAIN ? RT_STEPPER_READY : kind;
}

enum rt_stepper_outcome rt_stepper_poll(struct rt_stepper *stepper, struct rt_stepper_result *step)
{
    for (;;) {
        enum rt_stepper_outcome kind = RT_STEPPER_AGAIN;
        if (stepper->held) {
            kind = branch(stepper, step);
        } else if (stepper->bit_count) {
            return RT_STEPPER_READY;
        } else {
            struct rt_trace_event *item = rt_events_peek(&stepper->events);
            if (item->kind > RT_TRACE_TIP)
                kind = rt_stepper_take_item(stepper, item, step);
            else if (stepper->lost)
                skip_branch(stepper, item);
            else
                return stepper->tracing ? RT_STEPPER_READY
                                        : rt_stepper_fault(stepper, step, RT_FAULT_NOT_TRACING);
        }
        if (kind != RT_STEPPER_AGAIN)
            return kind;
    }
}

/* How many of the block's instructions run before the trace event is due. */
static unsigned instructions_before(const struct rt_stepper *stepper, const struct retread_block *block,
                                    const struct rt_trace_event *item)
{
    if (item->kind == RT_TRACE_EVENT && item->binding == RT_BIND_AFTER_COUNT)
        return RT_MIN(block->instructions,
                      item->event.trigger.instructions - stepper->instructions_since_packet);
    if (item->kind == RT_TRACE_EVENT && !(item->event.flags & RETREAD_EVENT_HAS_ADDRESS))
        return block->instructions;

    bool is_psb = item->kind == RT_TRACE_PSB;
    uint64_t distance = (is_psb ? item->psb.address : item->event.address) - stepper->ip, at = 0;
    for (unsigned i = 0; i < block->instructions && at <= distance; at += block->lengths[i++])
        if (at == distance)
            return i + (!is_psb && item->binding == RT_BIND_TO_INSTRUCTION);
    return block->instructions;
}

/* Brent's method. Without the trace, the next address depends on the last alone. */
static bool is_in_endless_loop(struct rt_stepper *stepper)
{
    uint64_t blocks = stepper->blocks_since_packet++;
    if (blocks && stepper->ip == stepper->loop_mark)
        return true;
    if (!(blocks & (blocks + 1)))
        stepper->loop_mark = stepper->ip;
    return false;
}

enum rt_stepper_outcome rt_stepper_walk(struct rt_stepper *stepper, struct rt_stepper_result *step)
{
    struct rt_fetcher *fetcher = stepper->fetcher;
    const struct rt_trace_event *item = stepper->bit_count ? NULL : rt_events_peek(&stepper->events);

    if (RT_UNLIKELY(is_in_endless_loop(stepper)) && !(item && item->binding == RT_BIND_AFTER_COUNT))
        return rt_stepper_fault(stepper, step, RT_FAULT_ENDLESS_LOOP);
    if (!stepper->place.block)
        stepper->place = rt_fetch(fetcher, stepper->view, rt_stepper_mode(stepper), stepper->ip);

    struct rt_block *block = stepper->place.block;
    if (RT_UNLIKELY(block && item && (item->kind == RT_TRACE_EVENT || item->kind == RT_TRACE_PSB))) {
        unsigned instructions = instructions_before(stepper, &block->shown, item);
        if (instructions < block->shown.instructions)
            block = rt_code_cut(&fetcher->writer, block, instructions);
    }
    if (RT_UNLIKELY(!block))
        return fetcher->writer.out_of_memory ? RT_STEPPER_NO_MEMORY
                                             : rt_stepper_fault(stepper, step, RT_FAULT_FETCH);

    step->place = (struct rt_place){ block, stepper->place.region };
    step->address = stepper->ip;
    rt_stepper_hold(stepper, block);
    return RT_STEPPER_BLOCK;
}
