#include "flow.h"

#include "events.h"

bool ipt_flow_init(struct ipt_flow *flow, const struct pt_config *config)
{
    ipt_memory_init(&flow->memory);
    flow->cursor.stepper.fetcher = &flow->memory.fetcher;
    flow->obstacle = -pte_no_enable;
    return ipt_cursor_init(&flow->cursor, config);
}

/* The error stays until the next synchronization. */
static int fail(struct ipt_flow *flow, int error)
{
    return flow->obstacle = error;
}

static int set_status(struct ipt_flow *flow, int flags)
{
    if (flow->enabled)
        flow->obstacle = flags & pts_event_pending ? -pte_event_ignored : 0;
    else
        flow->obstacle = flags & pts_eos ? -pte_eos : -pte_no_enable;
    return flow->status = flags | (flow->enabled ? 0 : pts_ip_suppressed);
}

static int offer_event(struct ipt_flow *flow, const struct rt_trace_event *item)
{
    ipt_event_export(&item->event, &flow->event);
    int error = ipt_cursor_error_before(&flow->cursor, rt_events_peek(&flow->cursor.stepper.events));
    if (error)
        return fail(flow, error);
    flow->has_event = true;
    flow->cursor.early_event = IPT_NO_EARLY_EVENT;
    return set_status(flow, pts_event_pending);
}

/* The next trace event is an event. */
static int await_event(struct ipt_flow *flow)
{
    struct rt_stepper *stepper = &flow->cursor.stepper;
    int error = ipt_cursor_error_before(&flow->cursor, rt_events_peek_second(&stepper->events));
    const struct rt_trace_event *item = rt_events_peek(&stepper->events);
    struct rt_stepper_result step;

    flow->cursor.early_event = IPT_EVENT_IS_NEXT;
    if (error)
        return fail(flow, error);
    if (!stepper->tracing &&
        (item->event.type == RETREAD_EVENT_DISABLE || item->event.type == RETREAD_EVENT_INTERRUPT))
        return set_status(flow, 0);

    enum retread_mode mode = stepper->mode;
    bool is_status = item->event.flags & RETREAD_EVENT_STATUS;
    enum rt_stepper_outcome kind = rt_stepper_poll(stepper, &step);
    stepper->place.block = NULL; /* an erratum's workaround may have looked into other sections */
    if (kind == RT_STEPPER_READY)
        return set_status(flow, 0);
    if (kind == RT_STEPPER_FAULT) {
        flow->event_error = -pte_bad_context;
        return set_status(flow, pts_event_pending);
    }
    int status = offer_event(flow, step.item);
    if (is_status && mode && mode != stepper->mode) {
        flow->has_event = false;
        flow->event_error = -pte_bad_status_update;
    }
    return status;
}

static void note_event_at_target(struct ipt_cursor *cursor)
{
    struct rt_event_reader *events = &cursor->stepper.events;
    struct rt_trace_event *item = rt_events_peek(events);

    if (item->kind == RT_TRACE_TIP && events->queued > 1 && !cursor->stepper.bit_count) {
        cursor->early_event = IPT_EVENT_IS_AT_TARGET;
        item->last_offset = item->offset;
    }
}

int ipt_flow_look_ahead(struct ipt_flow *flow)
{
    struct ipt_cursor *cursor = &flow->cursor;
    int flags = ipt_cursor_status(cursor);

    flow->must_look = false;
    note_event_at_target(cursor);
    if (!(flags & pts_event_pending))
        return set_status(flow, flags);
    return ipt_cursor_item(cursor, 0)->kind == RT_TRACE_EVENT
               ? await_event(flow)
               : fail(flow, ipt_cursor_refusal(cursor, IPT_DAMAGE_EVENT));
}

static int error_of_branch(struct ipt_flow *flow, const struct rt_block *block, enum rt_fault fault)
{
    switch (fault) {
    case RT_FAULT_NO_TARGET: return -pte_noip;
    case RT_FAULT_RETURN_NOT_TAKEN: return -pte_bad_retcomp;
    case RT_FAULT_NO_CALLER: return -pte_retstack_empty;
    default: break;
    }
    bool is_conditional = block->shown.branch == RETREAD_BRANCH_CONDITIONAL;
    return ipt_cursor_refusal(&flow->cursor, is_conditional ? IPT_DAMAGE_OUTCOMES : IPT_DAMAGE_TARGET);
}

/* Says that a branch used the trace at another time than that of the last event. */
static int offer_tick(struct ipt_flow *flow, const struct rt_block *block)
{
    const struct rt_stepper *stepper = &flow->cursor.stepper;

    memset(&flow->event, 0, sizeof flow->event);
    flow->event.type = ptev_tick;
    flow->event.has_tsc = stepper->has_tsc;
    flow->event.tsc = stepper->tsc;
    flow->event.lost_mtc = stepper->lost_mtc;
    flow->event.lost_cyc = stepper->lost_cyc;
    flow->event.variant.tick.ip =
        stepper->held_end - (flow->gives_blocks ? block->shown.lengths[block->shown.instructions - 1] : 0);
    flow->has_event = true;
    return set_status(flow, pts_event_pending);
}

int ipt_flow_after_branch(struct ipt_flow *flow, const struct rt_block *block)
{
    struct ipt_cursor *cursor = &flow->cursor;
    int error = ipt_cursor_error_before(cursor, rt_events_peek(&cursor->stepper.events));

    if (error)
        return fail(flow, error);
    if (flow->wants_ticks && rt_block_needs_trace(block) && !cursor->early_event &&
        cursor->stepper.tsc != flow->event.tsc)
        return offer_tick(flow, block) & ~(flow->must_look ? pts_event_pending : 0);
    return flow->must_look ? set_status(flow, ipt_cursor_status(cursor) & pts_eos)
                           : ipt_flow_look_ahead(flow);
}

int ipt_flow_branch_unusual(struct ipt_flow *flow)
{
    struct ipt_cursor *cursor = &flow->cursor;
    struct rt_stepper *stepper = &cursor->stepper;
    const struct rt_block *block = stepper->held;
    bool may_cause_event = !stepper->bit_count && ipt_cursor_item(cursor, 0)->kind == RT_TRACE_EVENT;
    int error =
        block->shown.branch > RETREAD_BRANCH_RETURN && !may_cause_event ? ipt_cursor_reach_target(cursor) : 0;

    if (error)
        return fail(flow, error);

    struct rt_stepper_result step = { .fault = RT_FAULT_WRONG_ITEM };
    if (rt_stepper_finish_block(stepper, &step) == RT_STEPPER_EVENT) {
        /* After a direct branch, libipt expects tracing to resume at the target. */
        if (!stepper->tracing && block->shown.branch && !rt_block_needs_trace(block))
            stepper->resume_address = rt_direct_target(block, stepper->held_end);
        return offer_event(flow, step.item);
    }
    if (stepper->lost) {
        error = ipt_cursor_error_before(cursor, rt_events_peek(&stepper->events));
        return fail(flow, error ?: error_of_branch(flow, block, step.fault));
    }
    return ipt_flow_after_branch(flow, block);
}

void ipt_flow_refresh(struct ipt_flow *flow)
{
    ipt_memory_refresh(&flow->memory);
    rt_stepper_set_view(&flow->cursor.stepper, flow->cursor.stepper.view + 1);
}

static int error_of_fetch(struct ipt_flow *flow)
{
    struct ipt_memory *memory = &flow->memory;

    if (memory->fetcher.writer.out_of_memory)
        return -pte_nomem;
    if (memory->error && memory->error != -pte_nomap)
        return memory->error;
    return memory->first_piece ? -pte_bad_insn : -pte_nomap;
}

int ipt_flow_locate_anew(struct ipt_flow *flow)
{
    struct rt_stepper *stepper = &flow->cursor.stepper;
    struct ipt_memory *memory = &flow->memory;

    memory->error = memory->first_piece = 0;
    struct rt_place place = rt_fetch(&memory->fetcher, stepper->view, rt_stepper_mode(stepper), stepper->ip);
    if (!place.block)
        return error_of_fetch(flow);
    if (!stepper->mode)
        return -pte_bad_insn;
    ipt_flow_set_place(flow, place);
    return 0;
}

int ipt_flow_walk_unusual(struct ipt_flow *flow)
{
    struct rt_stepper_result step;
    enum rt_stepper_outcome kind = rt_stepper_walk(&flow->cursor.stepper, &step);

    return kind == RT_STEPPER_BLOCK ? 0
                                    : fail(flow, kind == RT_STEPPER_NO_MEMORY ? -pte_nomem : -pte_bad_query);
}

int ipt_flow_sync(struct ipt_flow *flow, enum ipt_direction direction, uint64_t offset)
{
    if (!flow)
        return -pte_invalid;

    flow->has_event = flow->enabled = false;
    flow->event_error = 0;
    pt_asid_init(&flow->memory.asid);
    ipt_memory_mark_changed(&flow->memory);
    int status = ipt_cursor_sync(&flow->cursor, direction, offset);
    if (status < 0) {
        fail(flow, -pte_no_enable);
        return status;
    }
    flow->enabled = flow->cursor.stepper.tracing;
    return ipt_flow_look_ahead(flow);
}

static void switch_space(struct ipt_memory *memory, uint64_t *field, uint64_t value)
{
    if (*field != value)
        ipt_memory_mark_changed(memory);
    *field = value;
}

int ipt_flow_event(struct ipt_flow *flow, struct pt_event *event, size_t size)
{
    if (!flow || !event)
        return -pte_invalid;
    if (!flow->has_event)
        return flow->event_error ?: -pte_bad_query;

    struct rt_stepper *stepper = &flow->cursor.stepper;
    const struct pt_event *taken = &flow->event;
    memcpy(event, taken, RT_MIN(size, sizeof *taken));
    flow->has_event = false;
    flow->enabled = stepper->tracing;
    if (taken->type == ptev_paging || taken->type == ptev_async_paging)
        switch_space(&flow->memory, &flow->memory.asid.cr3, taken->variant.paging.cr3);
    else if (taken->type == ptev_vmcs || taken->type == ptev_async_vmcs)
        switch_space(&flow->memory, &flow->memory.asid.vmcs, taken->variant.vmcs.base);

    if (stepper->lost)
        return fail(flow, -pte_noip);
    if (!stepper->held) {
        if (ipt_memory_has_changed(&flow->memory))
            ipt_flow_refresh(flow);
        return ipt_flow_look_ahead(flow);
    }
    if (ipt_cursor_item(&flow->cursor, 0)->kind == RT_TRACE_DAMAGE &&
        flow->cursor.damage.role == IPT_DAMAGE_EVENT)
        return fail(flow, ipt_cursor_refusal(&flow->cursor, IPT_DAMAGE_EVENT));
    note_event_at_target(&flow->cursor);
    flow->must_look = flow->gives_blocks && !flow->cursor.early_event &&
                      !(ipt_cursor_status(&flow->cursor) & pts_event_pending);
    return ipt_flow_branch_unusual(flow);
}

int ipt_flow_asid(const struct ipt_flow *flow, struct pt_asid *asid, size_t size)
{
    if (!flow || !asid || size < sizeof asid->size)
        return -pte_invalid;

    struct pt_asid ours = flow->memory.asid;
    ours.size = RT_MIN(size, sizeof ours);
    memcpy(asid, &ours, ours.size);
    return 0;
}

int ipt_flow_set_image(struct ipt_flow *flow, struct pt_image *image)
{
    if (!flow)
        return -pte_invalid;
    flow->memory.image = image ?: &flow->memory.default_image;
    ipt_memory_mark_changed(&flow->memory);
    return 0;
}
