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
    rt_items_restart(&stepper->items, offset);
}

enum rt_step_kind rt_stepper_fault(struct rt_stepper *stepper, struct rt_step *step, enum rt_fault fault)
{
    step->fault = fault;
    step->address = stepper->held ? rt_stepper_held_address(stepper) : stepper->ip;
    rt_stepper_lose_track(stepper);
    return RT_STEP_FAULT;
}

static bool has_outcome(struct rt_stepper *stepper)
{
    return stepper->bit_count || rt_items_peek(&stepper->items)->kind == RT_ITEM_OUTCOMES;
}

static bool take_outcome(struct rt_stepper *stepper)
{
    if (!stepper->bit_count)
        rt_stepper_load_outcomes(stepper, rt_items_peek(&stepper->items));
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

/* The branch needs the trace, and the next item is not what it needs. */
static enum rt_step_kind lack_branch(struct rt_stepper *stepper, struct rt_item *item, struct rt_step *step)
{
    bool is_event = item->kind == RT_ITEM_EVENT;

    if (item->kind >= RT_ITEM_DAMAGE || (is_event && item->event.type == RETREAD_EVENT_OVERFLOW)) {
        rt_stepper_lose_track(stepper);
        return RT_STEP_AGAIN;
    }
    if (is_event && item->binding == RT_BIND_NOW && item->event.type != RETREAD_EVENT_ENABLE)
        return rt_stepper_deliver(stepper, item, step);
    return rt_stepper_fault(stepper, step, RT_FAULT_WRONG_ITEM);
}

static enum rt_step_kind take_target(struct rt_stepper *stepper, struct rt_step *step)
{
    struct rt_item *item = rt_items_peek(&stepper->items);

    /* A deferred TIP comes after the outcomes of later branches. */
    while (item->kind == RT_ITEM_OUTCOMES && stepper->bit_count + item->outcomes.count <= RT_LONG_OUTCOMES &&
           stepper->bit_count < RT_SHORT_OUTCOMES) {
        rt_stepper_load_outcomes(stepper, item);
        item = rt_items_peek(&stepper->items);
    }
    if (item->kind != RT_ITEM_TARGET)
        return lack_branch(stepper, item, step);
    if (stepper->bit_count && stepper->bit_count > stepper->deferral_limit)
        return rt_stepper_fault(stepper, step, RT_FAULT_WRONG_ITEM);
    rt_stepper_use(stepper, item);
    if (!item->target.known)
        return rt_stepper_fault(stepper, step, RT_FAULT_NO_TARGET);

    rt_stepper_go_to_target(stepper, item->target.address);
    return RT_STEP_AGAIN;
}

static enum rt_step_kind take_compressed_return(struct rt_stepper *stepper, struct rt_step *step)
{
    struct rt_return_stack *returns = &stepper->returns;

    if (!returns->depth && returns->partial)
        return RT_STEP_NEEDS_CALLER;
    if (!take_outcome(stepper))
        return rt_stepper_fault(stepper, step, RT_FAULT_RETURN_NOT_TAKEN);
    if (!returns->depth)
        return rt_stepper_fault(stepper, step, RT_FAULT_NO_CALLER);
    returns->depth--;
    stepper->held = NULL;
    rt_stepper_jump(stepper, returns->entries[--returns->top % RT_RETURN_STACK_RING]);
    return RT_STEP_AGAIN;
}

static enum rt_step_kind branch(struct rt_stepper *stepper, struct rt_step *step)
{
    if (!stepper->bit_count) {
        struct rt_item *item = rt_items_peek(&stepper->items);
        if (RT_UNLIKELY(item->kind == RT_ITEM_EVENT) && rt_stepper_causes(stepper, item))
            return rt_stepper_deliver(stepper, item, step);
    }
    switch (stepper->held->shown.branch) {
    case RETREAD_BRANCH_NONE: follow(stepper, RT_LINK_FOLLOWING); return RT_STEP_AGAIN;
    case RETREAD_BRANCH_CALL: rt_return_stack_push(&stepper->returns, stepper->held_end); /* fall through */
    case RETREAD_BRANCH_CALL_NEXT:
    case RETREAD_BRANCH_JUMP: follow(stepper, RT_LINK_TARGET); return RT_STEP_AGAIN;
    case RETREAD_BRANCH_CONDITIONAL:
        if (!has_outcome(stepper))
            return lack_branch(stepper, rt_items_peek(&stepper->items), step);
        follow(stepper, take_outcome(stepper));
        return RT_STEP_AGAIN;
    case RETREAD_BRANCH_RETURN:
        if (has_outcome(stepper))
            return take_compressed_return(stepper, step);
        /* fall through */
    default: return take_target(stepper, step);
    }
}

void rt_stepper_settle(struct rt_stepper *stepper)
{
    const struct rt_block *block = stepper->held;
    if (!block)
        return;

    struct rt_item *item = stepper->bit_count ? NULL : rt_items_peek(&stepper->items);
    bool has_bit = !item || item->kind == RT_ITEM_OUTCOMES, usual;
    switch (block->shown.branch) {
    case RETREAD_BRANCH_CONDITIONAL: usual = has_bit; break;
    case RETREAD_BRANCH_RETURN:
        if (has_bit) {
            usual = stepper->returns.depth && (item ? item->outcomes.bits >> (item->outcomes.count - 1)
                                                    : stepper->bits >> (stepper->bit_count - 1) & 1);
            break;
        }
        /* fall through */
    default:
        usual = rt_block_needs_trace(block) && item && item->kind == RT_ITEM_TARGET && item->target.known;
    }
    if (usual)
        branch(stepper, &(struct rt_step){ 0 });
}

/* Outcomes and targets, while it is not known what code they belong to. */
static void skip_branch(struct rt_stepper *stepper, const struct rt_item *item)
{
    rt_stepper_use(stepper, item);
    if (item->kind == RT_ITEM_TARGET && item->target.known && !stepper->distrust_targets) {
        stepper->lost = false;
        stepper->tracing = true;
        rt_stepper_jump(stepper, item->target.address);
    }
}

enum rt_step_kind rt_stepper_finish_block(struct rt_stepper *stepper, struct rt_step *step)
{
    enum rt_step_kind kind = stepper->held ? branch(stepper, step) : RT_STEP_AGAIN;
    return kind == RT_STEP_AGAIN ? RT_STEP_READY : kind;
}

enum rt_step_kind rt_stepper_poll(struct rt_stepper *stepper, struct rt_step *step)
{
    for (;;) {
        enum rt_step_kind kind = RT_STEP_AGAIN;
        if (stepper->held) {
            kind = branch(stepper, step);
        } else if (stepper->bit_count) {
            return RT_STEP_READY;
        } else {
            struct rt_item *item = rt_items_peek(&stepper->items);
            if (item->kind > RT_ITEM_TARGET)
                kind = rt_stepper_take_item(stepper, item, step);
            else if (stepper->lost)
                skip_branch(stepper, item);
            else
                return stepper->tracing ? RT_STEP_READY
                                        : rt_stepper_fault(stepper, step, RT_FAULT_NOT_TRACING);
        }
        if (kind != RT_STEP_AGAIN)
            return kind;
    }
}

/* How many of the block's instructions run before the item is due. */
static unsigned instructions_before(const struct rt_stepper *stepper, const struct retread_block *block,
                                    const struct rt_item *item)
{
    if (item->kind == RT_ITEM_EVENT && item->binding == RT_BIND_AFTER_COUNT)
        return RT_MIN(block->instructions, item->event.trigger.instructions - stepper->instructions_unaided);
    if (item->kind == RT_ITEM_EVENT && !(item->event.flags & RETREAD_EVENT_HAS_ADDRESS))
        return block->instructions;

    bool is_psb = item->kind == RT_ITEM_PSB;
    uint64_t distance = (is_psb ? item->psb.address : item->event.address) - stepper->ip, at = 0;
    for (unsigned i = 0; i < block->instructions && at <= distance; at += block->lengths[i++])
        if (at == distance)
            return i + (!is_psb && item->binding == RT_BIND_TO_INSTRUCTION);
    return block->instructions;
}

/* Brent's method. Without the trace, the next address depends on the last alone. */
static bool is_in_endless_loop(struct rt_stepper *stepper)
{
    uint64_t blocks = stepper->blocks_unaided++;
    if (blocks && stepper->ip == stepper->loop_mark)
        return true;
    if (!(blocks & (blocks + 1)))
        stepper->loop_mark = stepper->ip;
    return false;
}

enum rt_step_kind rt_stepper_walk(struct rt_stepper *stepper, struct rt_step *step)
{
    struct rt_fetcher *fetcher = stepper->fetcher;
    const struct rt_item *item = stepper->bit_count ? NULL : rt_items_peek(&stepper->items);

    if (RT_UNLIKELY(is_in_endless_loop(stepper)) && !(item && item->binding == RT_BIND_AFTER_COUNT))
        return rt_stepper_fault(stepper, step, RT_FAULT_ENDLESS_LOOP);
    if (!stepper->place.block)
        stepper->place = rt_fetch(fetcher, stepper->view, rt_stepper_mode(stepper), stepper->ip);

    struct rt_block *block = stepper->place.block;
    if (RT_UNLIKELY(block && item && (item->kind == RT_ITEM_EVENT || item->kind == RT_ITEM_PSB))) {
        unsigned instructions = instructions_before(stepper, &block->shown, item);
        if (instructions < block->shown.instructions)
            block = rt_code_cut(&fetcher->writer, block, instructions);
    }
    if (RT_UNLIKELY(!block))
        return fetcher->writer.out_of_memory ? RT_STEP_NO_MEMORY
                                             : rt_stepper_fault(stepper, step, RT_FAULT_FETCH);

    step->place = (struct rt_place){ block, stepper->place.region };
    step->address = stepper->ip;
    stepper->held = block;
    stepper->held_end = stepper->ip + block->shown.size;
    stepper->held_events = 0;
    stepper->instructions_unaided += block->shown.instructions;
    return RT_STEP_BLOCK;
}
