/* When an event is due, and what it does to the flow. The errata that need code are here too. */
#include "flow/step/stepper_private.h"

static bool has_erratum(const struct rt_stepper *stepper, enum retread_erratum erratum)
{
    return stepper->events.options.processor->errata & erratum;
}

static bool is_outside_filters(const struct retread_processor *processor, uint64_t address)
{
    for (size_t i = 0; i < RT_MIN(processor->filter_count, RETREAD_MAX_FILTERS); i++)
        if (processor->filters[i].first <= address && address <= processor->filters[i].last)
            return false;
    return processor->filter_count;
}

static bool stops_tracing(const struct rt_stepper *stepper, const struct retread_event *event)
{
    const struct rt_block *block = stepper->held;
    bool has_target = event->flags & RETREAD_EVENT_HAS_TARGET;

    if (rt_block_needs_trace(block))
        return true;
    if (block->shown.branch == RETREAD_BRANCH_NONE)
        return !has_target && (rt_block_traits(block) & RT_BLOCK_ROLE) == RT_X86_MOV_CR3;

    /* SKL014. On other processors such a branch gives its target, so there is no need to ask which this is.
     */
    uint64_t target = rt_direct_target(block, stepper->held_end);
    return has_target ? target == event->target
                      : is_outside_filters(stepper->events.options.processor, target);
}

bool rt_stepper_causes(const struct rt_stepper *stepper, const struct rt_trace_event *item)
{
    const struct retread_event *event = &item->event;
    enum rt_x86_role role = rt_block_traits(stepper->held) & RT_BLOCK_ROLE;
    bool is_far = stepper->held->shown.branch >= RETREAD_BRANCH_FAR_JUMP;

    if (item->binding != RT_BIND_TO_INSTRUCTION || stepper->held_events >> event->type & 1)
        return false;
    if (event->flags & RETREAD_EVENT_HAS_ADDRESS)
        return event->address == rt_stepper_held_address(stepper);
    switch (event->type) {
    case RETREAD_EVENT_DISABLE: return stops_tracing(stepper, event);
    case RETREAD_EVENT_PAGING: return is_far || role == RT_X86_MOV_CR3;
    case RETREAD_EVENT_VMCS: return is_far || role == RT_X86_VMPTRLD;
    case RETREAD_EVENT_PTWRITE: return role == RT_X86_PTWRITE;
    case RETREAD_EVENT_MAINTENANCE:
        return stepper->held->shown.branch == RETREAD_BRANCH_CALL; /* RT_NOTE_CALL */
    default:
        return role == (event->control.type == RETREAD_CFE_IRET    ? RT_X86_INTERRUPT_RETURN
                        : event->control.type == RETREAD_CFE_UIRET ? RT_X86_UIRET
                                                                   : RT_X86_VM_ENTRY);
    }
}

static void start_tracing(struct rt_stepper *stepper, uint64_t address)
{
    stepper->tracing = true;
    stepper->lost = false;
    rt_stepper_jump(stepper, address);
}

static void stop_tracing(struct rt_stepper *stepper, const struct retread_event *event)
{
    enum retread_branch branch = stepper->held ? stepper->held->shown.branch : RETREAD_BRANCH_JUMP;
    bool comes_back = branch == RETREAD_BRANCH_NONE || branch == RETREAD_BRANCH_CALL ||
                      branch == RETREAD_BRANCH_INDIRECT_CALL || branch == RETREAD_BRANCH_FAR_CALL;

    stepper->resume_address = comes_back ? stepper->held_end : event->address;
    stepper->tracing = stepper->lost = false;
    stepper->held = NULL;
}

static void set_mode(struct rt_stepper *stepper, enum retread_mode mode)
{
    if (stepper->mode != mode)
        stepper->place.block = NULL;
    stepper->mode = mode;
}

enum rt_stepper_outcome rt_stepper_deliver(struct rt_stepper *stepper, struct rt_trace_event *item,
                                           struct rt_stepper_result *step)
{
    struct retread_event *event = &item->event;

    if (stepper->held && item->binding == RT_BIND_TO_INSTRUCTION) {
        stepper->held_events |= 1U << event->type;
        /* A trigger counts from the last address in the trace: here that of the instruction which just ran.
         */
        if (event->flags & RETREAD_EVENT_HAS_ADDRESS)
            stepper->instructions_since_packet = 1;
        if (event->type == RETREAD_EVENT_PTWRITE || event->type == RETREAD_EVENT_CONTROL) {
            event->address = rt_stepper_held_address(stepper);
            event->flags |= RETREAD_EVENT_HAS_ADDRESS;
        }
    }
    switch (event->type) {
    case RETREAD_EVENT_ENABLE:
        event->flags |=
            event->address && event->address == stepper->resume_address ? RETREAD_EVENT_RESUMED : 0;
        start_tracing(stepper, event->address);
        break;
    case RETREAD_EVENT_DISABLE: stop_tracing(stepper, event); break;
    case RETREAD_EVENT_INTERRUPT:
        if (event->flags & RETREAD_EVENT_HAS_TARGET)
            rt_stepper_jump(stepper, event->target);
        else
            rt_stepper_lose_track(stepper);
        break;
    case RETREAD_EVENT_OVERFLOW:
        rt_stepper_lose_track(stepper);
        stepper->lost = stepper->tracing = stepper->speculative = false;
        if (event->flags & RETREAD_EVENT_HAS_ADDRESS)
            start_tracing(stepper, event->address);
        break;
    case RETREAD_EVENT_TRIGGER:
        if (item->binding == RT_BIND_AFTER_COUNT && stepper->tracing && !stepper->lost) {
            event->address = stepper->ip;
            event->flags |= RETREAD_EVENT_HAS_ADDRESS;
        }
        break;
    case RETREAD_EVENT_MODE: set_mode(stepper, event->mode.mode); break;
    case RETREAD_EVENT_TRANSACTION: stepper->speculative = event->transaction.in_transaction; break;
    default: break;
    }
    if (item->binding == RT_BIND_TO_INSTRUCTION)
        stepper->blocks_since_packet = 0;
    else if (item->binding != RT_BIND_NOW)
        rt_stepper_mark_progress(stepper);
    rt_stepper_use(stepper, item);
    step->item = item;
    return RT_STEPPER_EVENT;
}

static const struct rt_block *block_at(struct rt_stepper *stepper, uint64_t address)
{
    return rt_fetch(stepper->fetcher, stepper->view, rt_stepper_mode(stepper), address).block;
}

/* Whether the flow comes to the address before it needs the trace. In doubt, it does. */
static bool can_reach(struct rt_stepper *stepper, uint64_t address)
{
    enum { MOST_BLOCKS = 4096 };
    uint64_t ip = stepper->ip;

    for (unsigned i = 0; i < MOST_BLOCKS; i++) {
        const struct rt_block *block = block_at(stepper, ip);
        if (!block)
            return false;
        for (unsigned k = 0; k < block->shown.instructions; ip += block->shown.lengths[k++])
            if (ip == address)
                return true;
        if (rt_block_needs_trace(block))
            return false;
        ip = rt_direct_target(block, ip);
    }
    return true;
}

static void work_around_errata(struct rt_stepper *stepper, struct rt_trace_event *item)
{
    struct retread_event *event = &item->event;

    if (event->type == RETREAD_EVENT_TRANSACTION && event->transaction.aborted &&
        !stepper->blocks_since_packet && has_erratum(stepper, RETREAD_ERRATUM_BDM64) &&
        !can_reach(stepper, event->address))
        rt_stepper_jump(stepper, event->address);

    if (event->type == RETREAD_EVENT_DISABLE && stepper->ip == event->address &&
        has_erratum(stepper, RETREAD_ERRATUM_SKD022)) {
        const struct rt_block *block = block_at(stepper, stepper->ip);
        if (block && block->shown.instructions == 1 &&
            (rt_block_traits(block) & RT_BLOCK_ROLE) == RT_X86_VM_ENTRY) {
            event->flags &= ~(RETREAD_EVENT_HAS_ADDRESS | RETREAD_EVENT_ASYNCHRONOUS);
            event->address = 0;
            item->binding = RT_BIND_TO_INSTRUCTION;
        }
    }
}

static bool is_due(struct rt_stepper *stepper, struct rt_trace_event *item)
{
    if (item->binding == RT_BIND_AT_ADDRESS)
        work_around_errata(stepper, item);
    if (item->binding == RT_BIND_AT_ADDRESS && stepper->ip == item->event.address) {
        if (item->event.type != RETREAD_EVENT_TRIGGER)
            return true;
        item->binding = RT_BIND_AFTER_COUNT;
        rt_stepper_mark_progress(stepper);
    }
    if (item->binding == RT_BIND_AFTER_COUNT)
        return stepper->instructions_since_packet >= item->event.trigger.instructions;
    return item->binding == RT_BIND_NOW;
}

/* TIP.PGE in a gap: the TIP.PGD before it was lost too. */
static enum rt_stepper_outcome make_up_disable(struct rt_stepper *stepper,
                                               const struct rt_trace_event *enable,
                                               struct rt_stepper_result *step)
{
    stepper->made = *enable;
    stepper->made.event = (struct retread_event){ RETREAD_EVENT_DISABLE };
    stop_tracing(stepper, &stepper->made.event);
    step->item = &stepper->made;
    return RT_STEPPER_EVENT;
}

static enum rt_stepper_outcome take_event(struct rt_stepper *stepper, struct rt_trace_event *item,
                                          struct rt_stepper_result *step)
{
    const struct retread_event *event = &item->event;
    bool is_flow = event->type == RETREAD_EVENT_DISABLE || event->type == RETREAD_EVENT_INTERRUPT;

    if (event->type == RETREAD_EVENT_ENABLE && stepper->tracing)
        return stepper->lost ? make_up_disable(stepper, item, step)
                             : rt_stepper_fault(stepper, step, RT_FAULT_TRACING);
    if (is_flow && !stepper->tracing && !stepper->lost)
        return rt_stepper_fault(stepper, step, RT_FAULT_NOT_TRACING);
    if (stepper->lost && (stepper->tracing || is_flow) && item->binding != RT_BIND_NOW &&
        event->flags & RETREAD_EVENT_HAS_ADDRESS && !item->resumed_at) {
        item->resumed_at = true;
        start_tracing(stepper, event->address);
    }
    if (stepper->tracing && !stepper->lost && !is_due(stepper, item))
        return RT_STEPPER_READY;
    return rt_stepper_deliver(stepper, item, step);
}

static enum rt_stepper_outcome take_psb(struct rt_stepper *stepper, const struct rt_trace_event *item,
                                        struct rt_stepper_result *step)
{
    if (stepper->tracing && !stepper->lost && item->psb.tracing) {
        if (stepper->ip != item->psb.address)
            return RT_STEPPER_READY;
        if (stepper->mode && item->psb.mode && stepper->mode != item->psb.mode)
            return rt_stepper_fault(stepper, step, RT_FAULT_WRONG_MODE);
    }
    /* The state after such a PSB must be that of a stepper which starts there. */
    if (item->psb.stands_alone && !item->psb.tracing) {
        if (stepper->tracing && !stepper->lost)
            return rt_stepper_fault(stepper, step, RT_FAULT_TRACING);
        stepper->speculative = false;
    }
    if (item->psb.tracing)
        start_tracing(stepper, item->psb.address);
    else if (stepper->lost)
        stepper->tracing = stepper->lost = false;
    if (item->psb.mode)
        set_mode(stepper, item->psb.mode);
    rt_stepper_use(stepper, item);
    step->item = item;
    return RT_STEPPER_PSB;
}

enum rt_stepper_outcome rt_stepper_take_item(struct rt_stepper *stepper, struct rt_trace_event *item,
                                             struct rt_stepper_result *step)
{
    switch (item->kind) {
    case RT_TRACE_EVENT: return take_event(stepper, item, step);
    case RT_TRACE_PSB: return take_psb(stepper, item, step);
    case RT_TRACE_DAMAGE:
        rt_stepper_use(stepper, item);
        step->item = item;
        return rt_stepper_fault(stepper, step, RT_FAULT_DAMAGE);
    default: return RT_STEPPER_END;
    }
}
