/* Events: most take several packets, and wait here until the last one comes. */
#include "flow/events/private.h"

typedef struct retread_packet packet_t;

static struct rt_trace_event *emit_event(struct rt_event_reader *events, const packet_t *packet,
                                         struct retread_event event, enum rt_binding binding)
{
    struct rt_trace_event *item = rt_events_emit(events, RT_TRACE_EVENT, packet->type);
    item->event = event;
    item->binding = binding;
    return item;
}

/* Keeps an event until its last packet comes. `binding` applies once it has its address. */
static void hold(struct rt_event_reader *events, const packet_t *packet, struct retread_event event,
                 enum rt_binding binding)
{
    if (events->waiting_count == RT_EVENTS_WAITING) {
        rt_events_damage(events, RT_DAMAGE_OUT_OF_PLACE);
        return;
    }
    events->waiting[events->waiting_count++] = *emit_event(events, packet, event, binding);
    events->queued--;
}

static struct rt_trace_event *waiting(struct rt_event_reader *events, enum retread_event_type type)
{
    for (unsigned i = 0; i < events->waiting_count; i++)
        if (events->waiting[i].event.type == type)
            return &events->waiting[i];
    return NULL;
}

static struct rt_trace_event withdraw(struct rt_event_reader *events, struct rt_trace_event *held)
{
    struct rt_trace_event copy = *held;
    memmove(held, held + 1, (&events->waiting[--events->waiting_count] - held) * sizeof *held);
    return copy;
}

/* Queues a waiting event. It keeps the time of its first packet. */
static struct rt_trace_event *release(struct rt_event_reader *events, struct rt_trace_event *held,
                                      enum retread_packet_type packet)
{
    struct rt_trace_event *item = &events->queue[events->head + events->queued++];
    *item = withdraw(events, held);
    item->packet = packet;
    item->last_offset = events->packet_offset;
    item->end_offset = events->window.position;
    return item;
}

static void set_address(struct rt_trace_event *item, uint64_t address)
{
    item->event.address = address;
    item->event.flags |= RETREAD_EVENT_HAS_ADDRESS;
}

/* Queues all waiting events. They happen at once, and at `address` if that is not NULL. */
static void release_rest(struct rt_event_reader *events, enum retread_packet_type packet,
                         const uint64_t *address)
{
    while (events->waiting_count) {
        struct rt_trace_event *item = release(events, events->waiting, packet);
        item->binding = RT_BIND_NOW;
        if (address && item->event.type != RETREAD_EVENT_POWER_ENTRY)
            set_address(item, *address);
    }
}

bool rt_events_give_up_waiting(struct rt_event_reader *events, enum retread_packet_type packet)
{
    struct rt_trace_event *interrupt = waiting(events, RETREAD_EVENT_INTERRUPT);
    bool is_cut_off = packet == RETREAD_PACKET_UNKNOWN || packet == RETREAD_PACKET_OVF;

    if (events->in_psb || (interrupt && !is_cut_off)) {
        rt_events_damage(events, RT_DAMAGE_OUT_OF_PLACE);
        return false;
    }
    if (interrupt)
        withdraw(events, interrupt);
    release_rest(events, packet, NULL);
    events->has_data = 0;
    events->skip_fup = events->skip_pgd = events->seeking_address = false;
    return true;
}

/* An event of one packet. In a PSB+, `restates` makes it a status. */
static void take_simple(struct rt_event_reader *events, const packet_t *packet, struct retread_event event,
                        bool restates)
{
    event.flags |= events->in_psb && restates ? RETREAD_EVENT_STATUS : 0;
    if (events->in_psb)
        hold(events, packet, event, RT_BIND_NOW);
    else
        emit_event(events, packet, event, RT_BIND_NOW);
}

static void take_psb(struct rt_event_reader *events, const packet_t *packet)
{
    if (!rt_events_give_up_waiting(events, packet->type))
        return;
    rt_clock_update(&events->clock, events->options.processor, packet, true);
    events->last_ip = 0;
    events->in_psb = true;
    events->psb_has_tsc = false;
    events->psb = (struct rt_trace_event){ .offset = events->packet_offset,
                                           .psb.stands_alone = !events->options.timed };
}

static void end_psb(struct rt_event_reader *events, const packet_t *packet)
{
    struct rt_trace_event *item = rt_events_emit(events, RT_TRACE_PSB, packet->type);

    item->offset = events->psb.offset;
    item->psb = events->psb.psb;
    item->psb.tracing =
        item->psb.tracing && packet->type == RETREAD_PACKET_PSBEND && !rt_events_psb_is_early(events);
    if (item->psb.tracing)
        item->psb.stands_alone &= item->psb.mode != RETREAD_MODE_UNKNOWN;
    else
        item->psb.stands_alone &= events->options.cuts_while_disabled &&
                                  packet->type == RETREAD_PACKET_PSBEND &&
                                  rt_events_enable_follows(events, item->psb.mode != RETREAD_MODE_UNKNOWN);
    events->tracing &= !item->psb.stands_alone;
    for (unsigned i = 0; i < events->waiting_count; i++) {
        events->waiting[i].has_tsc = item->has_tsc;
        events->waiting[i].tsc = item->tsc;
        events->waiting[i].coarse_tsc = item->coarse_tsc;
    }
    events->tracing |= item->psb.tracing;
    events->in_psb = false;
    release_rest(events, packet->type, item->psb.tracing ? &item->psb.address : NULL);
}

static void take_overflow(struct rt_event_reader *events, const packet_t *packet)
{
    struct retread_event event = { .type = RETREAD_EVENT_OVERFLOW };

    if (events->in_psb)
        end_psb(events, packet);
    rt_events_give_up_waiting(events, packet->type);
    rt_clock_overflow(&events->clock.calibration, events->options.keep_calibration_on_overflow);
    events->tracing = false;

    enum rt_after_overflow after = rt_events_after_overflow(events);
    events->skip_fup = after == RT_OVERFLOW_HAS_STRAY_FUP;
    events->skip_pgd = after == RT_OVERFLOW_HAS_STRAY_PGD;
    events->seeking_address = after == RT_OVERFLOW_LACKS_ITS_ADDRESS;
    if (after == RT_OVERFLOW_ENDS_AT_FUP || events->seeking_address)
        hold(events, packet, event, RT_BIND_NOW);
    else
        emit_event(events, packet, event, RT_BIND_NOW);
}

/* Ends the overflow that waits, if one does, with tracing on at the last address. */
static bool resume_after_overflow(struct rt_event_reader *events, const packet_t *packet)
{
    struct rt_trace_event *held = waiting(events, RETREAD_EVENT_OVERFLOW);
    if (!held)
        return false;

    struct rt_trace_event *item = release(events, held, packet->type);
    set_address(item, events->last_ip);
    item->tsc = events->clock.tsc;
    item->coarse_tsc = events->clock.coarse;
    item->has_tsc = events->clock.has_tsc;
    events->tracing = true;
    events->seeking_address = false;
    return true;
}

/* Whether the event is the start of an interrupt, whose FUP it shares. */
static bool shares_fup(const struct rt_trace_event *item)
{
    return item->event.flags & RETREAD_EVENT_ASYNCHRONOUS;
}

static bool target_follows(const struct rt_event_reader *events)
{
    struct rt_lookahead lookahead = rt_events_lookahead(events);
    enum retread_packet_type next;
    do
        next = rt_lookahead_next(&lookahead).type;
    while (next == RETREAD_PACKET_PIP || next == RETREAD_PACKET_VMCS || next == RETREAD_PACKET_MODE_EXEC);
    return next == RETREAD_PACKET_TIP || next == RETREAD_PACKET_TIP_PGD;
}

/* Gives the FUP's address to the events that wait for one. Returns whether that is all the FUP is for. */
static bool release_at_fup(struct rt_event_reader *events, const packet_t *packet)
{
    bool used_up = false;

    for (struct rt_trace_event *held = events->waiting; held < events->waiting + events->waiting_count;) {
        /* Only a branch changes the code segment, so such a MODE belongs to the interrupt's target. */
        bool at_target = held->event.type == RETREAD_EVENT_MODE && shares_fup(held) && target_follows(events);
        if (held->event.type == RETREAD_EVENT_POWER_ENTRY || at_target) {
            held++;
            continue;
        }
        struct rt_trace_event *item = release(events, held, packet->type);
        set_address(item, events->last_ip);
        used_up |= !shares_fup(item) || item->event.type == RETREAD_EVENT_MODE;
    }
    if (used_up)
        release_rest(events, packet->type, NULL);
    return used_up;
}

static void take_fup(struct rt_event_reader *events, const packet_t *packet)
{
    if (events->in_psb) {
        events->psb.psb.address = events->last_ip;
        events->psb.psb.tracing = packet->ip.compression;
    } else if (events->skip_fup) {
        events->skip_fup = false;
    } else if (!packet->ip.compression) {
        rt_events_damage(events, RT_DAMAGE_NO_ADDRESS);
    } else if (waiting(events, RETREAD_EVENT_INTERRUPT)) {
        rt_events_damage(events, RT_DAMAGE_OUT_OF_PLACE);
    } else {
        bool is_borrowed = events->seeking_address;
        if (resume_after_overflow(events, packet) && !is_borrowed)
            return;
        if (release_at_fup(events, packet) || (is_borrowed && !target_follows(events)))
            return;
        hold(events, packet,
             (struct retread_event){ RETREAD_EVENT_INTERRUPT,
                                     RETREAD_EVENT_HAS_ADDRESS | RETREAD_EVENT_ASYNCHRONOUS,
                                     events->last_ip },
             RT_BIND_AT_ADDRESS);
    }
}

/* TIP and TIP.PGD. */
static void take_branch(struct rt_event_reader *events, const packet_t *packet)
{
    struct rt_trace_event *item = waiting(events, RETREAD_EVENT_INTERRUPT);
    bool disables = packet->type == RETREAD_PACKET_TIP_PGD, known = packet->ip.compression;

    if (events->in_psb) {
        rt_events_damage(events, RT_DAMAGE_OUT_OF_PLACE);
        return;
    }
    if (disables && (events->skip_pgd || events->seeking_address)) {
        rt_events_give_up_waiting(events, packet->type);
        return;
    }
    if (events->seeking_address) {
        if (known && resume_after_overflow(events, packet))
            release_rest(events, packet->type, &events->last_ip);
        return;
    }
    if (item) {
        item = release(events, item, packet->type);
    } else if (disables) {
        item = emit_event(events, packet, (struct retread_event){ 0 }, RT_BIND_TO_INSTRUCTION);
    } else {
        item = rt_events_emit(events, RT_TRACE_TIP, packet->type);
        item->tip.address = events->last_ip;
        item->tip.known = known;
    }
    if (item->kind == RT_TRACE_EVENT) {
        item->event.type = disables ? RETREAD_EVENT_DISABLE : RETREAD_EVENT_INTERRUPT;
        item->event.target = known ? events->last_ip : 0;
        item->event.flags |= known ? RETREAD_EVENT_HAS_TARGET : 0;
    }
    events->tracing = !disables;

    /* The VMCS is the outer of the two address spaces. */
    struct rt_trace_event *vmcs = waiting(events, RETREAD_EVENT_VMCS),
                          *paging = waiting(events, RETREAD_EVENT_PAGING);
    if (vmcs && paging && paging < vmcs) {
        struct rt_trace_event first = *vmcs;
        *vmcs = *paging;
        *paging = first;
    }
    release_rest(events, packet->type, known ? &events->last_ip : NULL);
}

static void take_enable(struct rt_event_reader *events, const packet_t *packet)
{
    if (!packet->ip.compression) {
        rt_events_damage(events, RT_DAMAGE_NO_ADDRESS);
        return;
    }
    struct rt_trace_event *held = events->in_psb ? NULL : waiting(events, RETREAD_EVENT_MODE), mode;
    if (held)
        mode = withdraw(events, held);
    if (!rt_events_give_up_waiting(events, packet->type))
        return;
    set_address(emit_event(events, packet, (struct retread_event){ RETREAD_EVENT_ENABLE }, RT_BIND_NOW),
                events->last_ip);
    if (held)
        set_address(emit_event(events, packet, mode.event, RT_BIND_NOW), events->last_ip);
    events->tracing = true;
}

static void take_mode(struct rt_event_reader *events, const packet_t *packet)
{
    enum retread_mode mode = rt_mode_of(packet);
    struct retread_event event = { RETREAD_EVENT_MODE, .mode = { mode, packet->exec.interrupts } };
    struct rt_trace_event *earlier = waiting(events, RETREAD_EVENT_MODE);

    if (earlier)
        withdraw(events, earlier);
    if (events->in_psb) {
        events->psb.psb.mode = mode;
        take_simple(events, packet, event, true);
    } else {
        event.flags =
            events->tracing && events->mode && mode != events->mode ? RETREAD_EVENT_ASYNCHRONOUS : 0;
        hold(events, packet, event, RT_BIND_AT_ADDRESS);
    }
    events->mode = mode;
}

static void take_transaction(struct rt_event_reader *events, const packet_t *packet)
{
    struct retread_event event = { RETREAD_EVENT_TRANSACTION,
                                   .transaction = { packet->tsx.in_transaction, packet->tsx.aborted } };

    if (events->in_psb || !(events->tracing || events->seeking_address)) {
        take_simple(events, packet, event, true);
        return;
    }
    event.flags = packet->tsx.aborted ? RETREAD_EVENT_ASYNCHRONOUS : 0;
    hold(events, packet, event, RT_BIND_AT_ADDRESS);
}

static void take_address_space(struct rt_event_reader *events, const packet_t *packet,
                               struct retread_event event)
{
    if (events->in_psb) {
        take_simple(events, packet, event, true);
    } else if (waiting(events, RETREAD_EVENT_INTERRUPT) || events->seeking_address) {
        event.flags |= RETREAD_EVENT_ASYNCHRONOUS;
        hold(events, packet, event, RT_BIND_NOW);
    } else {
        emit_event(events, packet, event, RT_BIND_TO_INSTRUCTION);
    }
}

/* An event that may have a FUP of its own. */
static void take_with_fup(struct rt_event_reader *events, const packet_t *packet, struct retread_event event,
                          enum rt_binding with_fup, enum rt_binding without)
{
    if (events->seeking_address && without != RT_BIND_NOW && !packet->fup_follows)
        without = RT_BIND_NOW;
    if (packet->fup_follows || events->in_psb)
        hold(events, packet, event, with_fup);
    else
        emit_event(events, packet, event, without);
}

static void take_exstop(struct rt_event_reader *events, const packet_t *packet)
{
    struct rt_trace_event *mwait = waiting(events, RETREAD_EVENT_MWAIT), *entry;

    if (mwait && (packet->fup_follows || events->in_psb)) {
        struct rt_trace_event moved = withdraw(events, mwait);
        events->waiting[events->waiting_count++] = moved;
    } else if (mwait) {
        release(events, mwait, packet->type)->binding = RT_BIND_NOW;
    }
    take_with_fup(events, packet, (struct retread_event){ RETREAD_EVENT_EXSTOP }, RT_BIND_AT_ADDRESS,
                  RT_BIND_NOW);
    while (!packet->fup_follows && !events->in_psb && (entry = waiting(events, RETREAD_EVENT_POWER_ENTRY)))
        release(events, entry, packet->type);
}

static void take_power_exit(struct rt_event_reader *events, const packet_t *packet)
{
    struct rt_trace_event *held;
    while (!events->in_psb &&
           (held = waiting(events, RETREAD_EVENT_MWAIT) ?: waiting(events, RETREAD_EVENT_POWER_ENTRY)))
        release(events, held, packet->type)->binding = RT_BIND_NOW;
    take_simple(events, packet,
                (struct retread_event){
                    RETREAD_EVENT_POWER_EXIT,
                    .power_exit = { packet->pwrx.last, packet->pwrx.deepest, packet->pwrx.wake } },
                false);
}

enum { CR2_DATA = 1 << RETREAD_EVD_CR2 };

static void take_data(struct rt_event_reader *events, const packet_t *packet)
{
    if (packet->evd.type >= RT_COUNT(events->data))
        return;
    unsigned has_data = events->has_data | 1 << packet->evd.type;
    if (has_data & CR2_DATA && has_data != CR2_DATA) {
        rt_events_damage(events, RT_DAMAGE_OUT_OF_PLACE);
        return;
    }
    events->has_data = has_data;
    events->data[packet->evd.type] = packet->evd.payload;
}

static void take_control(struct rt_event_reader *events, const packet_t *packet)
{
    unsigned type = packet->cfe.type, has_data = events->has_data;
    struct retread_event event = {
        RETREAD_EVENT_CONTROL, .control = { .type = type, .vector = packet->cfe.vector, .has_data = has_data }
    };
    bool is_exit = type == RETREAD_CFE_VMEXIT || type == RETREAD_CFE_VMEXIT_INTR;

    for (size_t i = 0; i < RT_COUNT(events->data); i++)
        event.control.data[i] = has_data >> i & 1 ? events->data[i] : 0;
    events->has_data = 0;
    if (!type || type > RETREAD_CFE_SYSCALL || type == RETREAD_CFE_SHUTDOWN + 1) {
        events->skip_fup = packet->fup_follows;
    } else if (has_data && (has_data == CR2_DATA ? type != RETREAD_CFE_INTR : !is_exit)) {
        rt_events_damage(events, RT_DAMAGE_OUT_OF_PLACE);
    } else if (type == RETREAD_CFE_IRET || type == RETREAD_CFE_UIRET || type == RETREAD_CFE_VMENTRY) {
        take_with_fup(events, packet, event, RT_BIND_TO_INSTRUCTION, RT_BIND_TO_INSTRUCTION);
    } else if (packet->fup_follows || !events->tracing || type == RETREAD_CFE_RSM ||
               type == RETREAD_CFE_SIPI) {
        take_with_fup(events, packet, event, RT_BIND_AT_ADDRESS, RT_BIND_NOW);
    } else {
        event.flags = RETREAD_EVENT_ASYNCHRONOUS;
        hold(events, packet, event, RT_BIND_AT_ADDRESS);
    }
}

void rt_events_take_event_packet(struct rt_event_reader *events, const packet_t *packet)
{
    const packet_t *p = packet;
    struct retread_event event = { 0 };

    if (p->type >= RETREAD_PACKET_TIP && p->type <= RETREAD_PACKET_FUP)
        events->last_ip = retread_packet_address(p, events->last_ip);
    switch (p->type) {
    case RETREAD_PACKET_TIP:
    case RETREAD_PACKET_TIP_PGD: take_branch(events, p); break;
    case RETREAD_PACKET_TIP_PGE: take_enable(events, p); break;
    case RETREAD_PACKET_FUP: take_fup(events, p); break;
    case RETREAD_PACKET_MODE_EXEC: take_mode(events, p); break;
    case RETREAD_PACKET_MODE_TSX: take_transaction(events, p); break;
    case RETREAD_PACKET_PSB: take_psb(events, p); break;
    case RETREAD_PACKET_OVF: take_overflow(events, p); break;
    case RETREAD_PACKET_EXSTOP: take_exstop(events, p); break;
    case RETREAD_PACKET_PWRX: take_power_exit(events, p); break;
    case RETREAD_PACKET_EVD: take_data(events, p); break;
    case RETREAD_PACKET_CFE: take_control(events, p); break;
    case RETREAD_PACKET_BEP: events->skip_fup = p->fup_follows; break;
    case RETREAD_PACKET_PSBEND:
        if (events->in_psb)
            end_psb(events, p);
        else
            rt_events_damage(events, RT_DAMAGE_OUT_OF_PLACE);
        break;
    case RETREAD_PACKET_STOP:
        if (rt_events_give_up_waiting(events, p->type))
            emit_event(events, p, (struct retread_event){ RETREAD_EVENT_STOP }, RT_BIND_NOW);
        break;
    case RETREAD_PACKET_CBR:
        rt_clock_update(&events->clock, events->options.processor, p, events->in_psb);
        take_simple(events, p, (struct retread_event){ RETREAD_EVENT_FREQUENCY, .value = p->value }, true);
        break;
    case RETREAD_PACKET_MNT:
        event = (struct retread_event){ RETREAD_EVENT_MAINTENANCE, .value = p->value };
        if (!rt_events_take_note(events, p->value))
            take_simple(events, p, event, false);
        break;
    case RETREAD_PACKET_PIP:
        event = (struct retread_event){ RETREAD_EVENT_PAGING, .paging = { p->pip.cr3, p->pip.non_root } };
        take_address_space(events, p, event);
        break;
    case RETREAD_PACKET_VMCS:
        take_address_space(events, p, (struct retread_event){ RETREAD_EVENT_VMCS, .value = p->value });
        break;
    case RETREAD_PACKET_PTW:
        event = (struct retread_event){ RETREAD_EVENT_PTWRITE, .ptwrite = { p->ptw.payload, p->ptw.bytes } };
        take_with_fup(events, p, event, RT_BIND_TO_INSTRUCTION, RT_BIND_TO_INSTRUCTION);
        break;
    case RETREAD_PACKET_MWAIT:
        event =
            (struct retread_event){ RETREAD_EVENT_MWAIT, .mwait = { p->mwait.hints, p->mwait.extensions } };
        hold(events, p, event, RT_BIND_AT_ADDRESS);
        break;
    case RETREAD_PACKET_PWRE:
        event =
            (struct retread_event){ RETREAD_EVENT_POWER_ENTRY,
                                    .power_entry = { p->pwre.state, p->pwre.sub_state, p->pwre.hardware } };
        hold(events, p, event, RT_BIND_NOW);
        break;
    case RETREAD_PACKET_TRIG:
        event = (struct retread_event){ RETREAD_EVENT_TRIGGER,
                                        .trigger = { p->trig.instructions, p->trig.triggers, p->trig.counted,
                                                     p->trig.multiple } };
        take_with_fup(events, p, event, RT_BIND_AT_ADDRESS,
                      p->trig.counted ? RT_BIND_AFTER_COUNT : RT_BIND_NOW);
        break;
    default: break;
    }
}
