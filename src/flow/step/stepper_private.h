/* What the stepper's files share, with each other and with the lanes that borrow its state. */
#ifndef RT_FLOW_STEP_STEPPER_PRIVATE_H
#define RT_FLOW_STEP_STEPPER_PRIVATE_H

#include "flow/step/stepper.h"

/* For the functions below: nothing to report, and the poll goes on. */
#define RT_STEPPER_AGAIN ((enum rt_stepper_outcome)(RT_STEPPER_NO_MEMORY + 1))

static inline void rt_stepper_mark_progress(struct rt_stepper *stepper)
{
    stepper->blocks_since_packet = stepper->instructions_since_packet = 0;
}

static inline void rt_stepper_use(struct rt_stepper *stepper, const struct rt_trace_event *item)
{
    stepper->tsc = item->tsc;
    stepper->coarse_tsc = item->coarse_tsc;
    stepper->has_tsc = item->has_tsc;
    stepper->cbr = item->cbr;
    stepper->lost_mtc = item->lost_mtc;
    stepper->lost_cyc = item->lost_cyc;
    rt_events_pop(&stepper->events);
}

static inline void rt_stepper_load_tnt_bits(struct rt_stepper *stepper, const struct rt_trace_event *item)
{
    stepper->bits = stepper->bits << item->tnt.count | item->tnt.bits;
    stepper->bit_count += item->tnt.count;
    stepper->deferral_limit = RT_MAX(item->tnt.count, RT_TNT8_BITS);
    stepper->bits_offset = item->offset;
    rt_stepper_use(stepper, item);
}

static inline void rt_stepper_jump(struct rt_stepper *stepper, uint64_t address)
{
    stepper->ip = address;
    stepper->place.block = NULL;
    rt_stepper_mark_progress(stepper);
}

/* The block at the stepper's address has run, but for its branch. */
static inline void rt_stepper_hold(struct rt_stepper *stepper, struct rt_block *block)
{
    stepper->held = block;
    stepper->held_end = stepper->ip + block->shown.size;
    stepper->held_events = 0;
    stepper->instructions_since_packet += block->shown.instructions;
}

/* The held block branches to the address of a TIP. */
static inline void rt_stepper_go_to_target(struct rt_stepper *stepper, uint64_t address)
{
    struct rt_return_stack *returns = &stepper->returns;
    enum retread_branch branch = stepper->held->shown.branch;
    stepper->last_jump.from = RT_TAKE(stepper->held);
    stepper->last_jump.to = address;
    stepper->last_jump.coarse_tsc = stepper->coarse_tsc;
    if (branch == RETREAD_BRANCH_INDIRECT_CALL) {
        rt_return_stack_push(returns, stepper->held_end);
    } else if (branch == RETREAD_BRANCH_RETURN && returns->depth) {
        returns->top--;
        returns->depth--;
    }
    stepper->deferred_targets += stepper->bit_count != 0;
    rt_stepper_jump(stepper, address);
}

/* The address of the held block's last instruction. */
static inline uint64_t rt_stepper_held_address(const struct rt_stepper *stepper)
{
    const struct retread_block *block = &stepper->held->shown;
    return stepper->held_end - block->lengths[block->instructions - 1];
}

enum rt_stepper_outcome rt_stepper_fault(struct rt_stepper *stepper, struct rt_stepper_result *step,
                                         enum rt_fault fault);

/* Takes a trace event that is neither TNT bits nor a TIP. No block is held. */
enum rt_stepper_outcome rt_stepper_take_item(struct rt_stepper *stepper, struct rt_trace_event *item,
                                             struct rt_stepper_result *step);

/* Whether the held block's last instruction causes the event. */
bool rt_stepper_causes(const struct rt_stepper *stepper, const struct rt_trace_event *item);
enum rt_stepper_outcome rt_stepper_deliver(struct rt_stepper *stepper, struct rt_trace_event *item,
                                           struct rt_stepper_result *step);

#endif
