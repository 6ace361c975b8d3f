/* Events: most take several packets, and wait here until the last one comes. */
#include "flow/events/private.h"

typedef struct retread_packet packet_t;

static struct rt_item *emit_event(struct rt_items *items, const packet_t *packet, struct retread_event event,
                                  enum rt_binding binding)
{
    struct rt_item *item = rt_items_emit(items, RT_ITEM_EVENT, packet->type);
    item->event = event;
    item->binding = binding;
    return item;
}

/* `binding` is the one that it gets with its address. */
static void hold(struct rt_items *items, const packet_t *packet, struct retread_event event,
                 enum rt_binding binding)
{
    if (items->waiting_count == RT_ITEMS_WAITING) {
        rt_items_damage(items, RT_DAMAGE_OUT_OF_PLACE);
        return;
    }
    items->waiting[items->waiting_count++] = *emit_event(items, packet, event, binding);
    items->queued--;
}

static struct rt_item *waiting(struct rt_items *items, enum retread_event_type type)
{
    for (unsigned i = 0; i < items->waiting_count; i++)
        if (items->waiting[i].event.type == type)
            return &items->waiting[i];
    return NULL;
}

static struct rt_item withdraw(struct rt_items *items, struct rt_item *held)
{
    struct rt_item copy = *held;
    memmove(held, held + 1, (&items->waiting[--items->waiting_count] - held) * sizeof *held);
    return copy;
}

/* Queues a waiting event. It keeps the time of its first packet. */
static struct rt_item *release(struct rt_items *items, struct rt_item *held, enum retread_packet_type packet)
{
    struct rt_item *item = &items->queue[items->head + items->queued++];
    *item = withdraw(items, held);
    item->packet = packet;
    item->last_offset = items->packet_offset;
    item->end_offset = items->window.position;
    return item;
}

static void set_address(struct rt_item *item, uint64_t address)
{
    item->event.address = address;
    item->event.flags |= RETREAD_EVENT_HAS_ADDRESS;
}

/* All that wait happen at once, and at `address` if that is not NULL. */
static void release_rest(struct rt_items *items, enum retread_packet_type packet, const uint64_t *address)
{
    while (items->waiting_count) {
        struct rt_item *item = release(items, items->waiting, packet);
        item->binding = RT_BIND_NOW;
        if (address && item->event.type != RETREAD_EVENT_POWER_ENTRY)
            set_address(item, *address);
    }
}

bool rt_items_give_up_waiting(struct rt_items *items, enum retread_packet_type packet)
{
    struct rt_item *interrupt = waiting(items, RETREAD_EVENT_INTERRUPT);
    bool is_cut_off = packet == RETREAD_PACKET_UNKNOWN || packet == RETREAD_PACKET_OVF;

    if (items->in_psb || (interrupt && !is_cut_off)) {
        rt_items_damage(items, RT_DAMAGE_OUT_OF_PLACE);
        return false;
    }
    if (interrupt)
        withdraw(items, interrupt);
    release_rest(items, packet, NULL);
    items->has_data = 0;
    items->skip_fup = items->skip_pgd = items->seeking_address = false;
    return true;
}

/* An event of one packet. In a PSB+, `restates` makes it a status. */
static void take_simple(struct rt_items *items, const packet_t *packet, struct retread_event event,
                        bool restates)
{
    event.flags |= items->in_psb && restates ? RETREAD_EVENT_STATUS : 0;
    if (items->in_psb)
        hold(items, packet, event, RT_BIND_NOW);
    else
        emit_event(items, packet, event, RT_BIND_NOW);
}

static void take_psb(struct rt_items *items, const packet_t *packet)
{
    if (!rt_items_give_up_waiting(items, packet->type))
        return;
    rt_clock_update(&items->clock, items->options.processor, packet, true);
    items->last_ip = 0;
    items->in_psb = true;
    items->psb =
        (struct rt_item){ .offset = items->packet_offset, .psb.stands_alone = !items->options.timed };
}

static void end_psb(struct rt_items *items, const packet_t *packet)
{
    struct rt_item *item = rt_items_emit(items, RT_ITEM_PSB, packet->type);

    item->offset = items->psb.offset;
    item->psb = items->psb.psb;
    item->psb.tracing =
        item->psb.tracing && packet->type == RETREAD_PACKET_PSBEND && !rt_items_psb_is_early(items);
    item->psb.stands_alone &= item->psb.tracing && item->psb.mode != RETREAD_MODE_UNKNOWN;
    for (unsigned i = 0; i < items->waiting_count; i++) {
        items->waiting[i].has_tsc = item->has_tsc;
        items->waiting[i].tsc = item->tsc;
        items->waiting[i].coarse_tsc = item->coarse_tsc;
    }
    items->tracing |= item->psb.tracing;
    items->in_psb = false;
    release_rest(items, packet->type, item->psb.tracing ? &item->psb.address : NULL);
}

static void take_overflow(struct rt_items *items, const packet_t *packet)
{
    struct retread_event event = { .type = RETREAD_EVENT_OVERFLOW };

    if (items->in_psb)
        end_psb(items, packet);
    rt_items_give_up_waiting(items, packet->type);
    rt_clock_overflow(&items->clock.calibration, items->options.keep_calibration_on_overflow);
    items->tracing = false;

    enum rt_after_overflow after = rt_items_after_overflow(items);
    items->skip_fup = after == RT_OVERFLOW_HAS_STRAY_FUP;
    items->skip_pgd = after == RT_OVERFLOW_HAS_STRAY_PGD;
    items->seeking_address = after == RT_OVERFLOW_LACKS_ITS_ADDRESS;
    if (after == RT_OVERFLOW_ENDS_AT_FUP || items->seeking_address)
        hold(items, packet, event, RT_BIND_NOW);
    else
        emit_event(items, packet, event, RT_BIND_NOW);
}

/* Ends the overflow that waits, if one does, with tracing on at the last address. */
static bool resume_after_overflow(struct rt_items *items, const packet_t *packet)
{
    struct rt_item *held = waiting(items, RETREAD_EVENT_OVERFLOW);
    if (!held)
        return false;

    struct rt_item *item = release(items, held, packet->type);
    set_address(item, items->last_ip);
    item->tsc = items->clock.tsc;
    item->coarse_tsc = items->clock.coarse;
    item->has_tsc = items->clock.has_tsc;
    items->tracing = true;
    items->seeking_address = false;
    return true;
}

/* Whether the event is the start of an interrupt, whose FUP it shares. */
static bool shares_fup(const struct rt_item *item)
{
    return item->event.flags & RETREAD_EVENT_ASYNCHRONOUS;
}

static bool target_follows(const struct rt_items *items)
{
    struct rt_scout scout = rt_items_scout(items);
    enum retread_packet_type next;
    do
        next = rt_scout_next(&scout).type;
    while (next == RETREAD_PACKET_PIP || next == RETREAD_PACKET_VMCS || next == RETREAD_PACKET_MODE_EXEC);
    return next == RETREAD_PACKET_TIP || next == RETREAD_PACKET_TIP_PGD;
}

/* Gives the FUP's address to the events that wait for one. Returns whether that is all the FUP is for. */
static bool release_at_fup(struct rt_items *items, const packet_t *packet)
{
    bool used_up = false;

    for (struct rt_item *held = items->waiting; held < items->waiting + items->waiting_count;) {
        /* Only a branch changes the code segment, so such a MODE belongs to the interrupt's target. */
        bool at_target = held->event.type == RETREAD_EVENT_MODE && shares_fup(held) && target_follows(items);
        if (held->event.type == RETREAD_EVENT_POWER_ENTRY || at_target) {
            held++;
            continue;
        }
        struct rt_item *item = release(items, held, packet->type);
        set_address(item, items->last_ip);
        used_up |= !shares_fup(item) || item->event.type == RETREAD_EVENT_MODE;
    }
    if (used_up)
        release_rest(items, packet->type, NULL);
    return used_up;
}

static void take_fup(struct rt_items *items, const packet_t *packet)
{
    if (items->in_psb) {
        items->psb.psb.address = items->last_ip;
        items->psb.psb.tracing = packet->ip.compression;
    } else if (items->skip_fup) {
        items->skip_fup = false;
    } else if (!packet->ip.compression) {
        rt_items_damage(items, RT_DAMAGE_NO_ADDRESS);
    } else if (waiting(items, RETREAD_EVENT_INTERRUPT)) {
        rt_items_damage(items, RT_DAMAGE_OUT_OF_PLACE);
    } else {
        bool is_borrowed = items->seeking_address;
        if (resume_after_overflow(items, packet) && !is_borrowed)
            return;
        if (release_at_fup(items, packet) || (is_borrowed && !target_follows(items)))
            return;
        hold(items, packet,
             (struct retread_event){ RETREAD_EVENT_INTERRUPT,
                                     RETREAD_EVENT_HAS_ADDRESS | RETREAD_EVENT_ASYNCHRONOUS, items->last_ip },
             RT_BIND_AT_ADDRESS);
    }
}

/* TIP and TIP.PGD. */
static void take_branch(struct rt_items *items, const packet_t *packet)
{
    struct rt_item *item = waiting(items, RETREAD_EVENT_INTERRUPT);
    bool disables = packet->type == RETREAD_PACKET_TIP_PGD, known = packet->ip.compression;

    if (items->in_psb) {
        rt_items_damage(items, RT_DAMAGE_OUT_OF_PLACE);
        return;
    }
    if (disables && (items->skip_pgd || items->seeking_address)) {
        rt_items_give_up_waiting(items, packet->type);
        return;
    }
    if (items->seeking_address) {
        if (known && resume_after_overflow(items, packet))
            release_rest(items, packet->type, &items->last_ip);
        return;
    }
    if (item) {
        item = release(items, item, packet->type);
    } else if (disables) {
        item = emit_event(items, packet, (struct retread_event){ 0 }, RT_BIND_TO_INSTRUCTION);
    } else {
        item = rt_items_emit(items, RT_ITEM_TARGET, packet->type);
        item->target.address = items->last_ip;
        item->target.known = known;
    }
    if (item->kind == RT_ITEM_EVENT) {
        item->event.type = disables ? RETREAD_EVENT_DISABLE : RETREAD_EVENT_INTERRUPT;
        item->event.target = known ? items->last_ip : 0;
        item->event.flags |= known ? RETREAD_EVENT_HAS_TARGET : 0;
    }
    items->tracing = !disables;

    /* The VMCS is the outer of the two address spaces. */
    struct rt_item *vmcs = waiting(items, RETREAD_EVENT_VMCS), *paging = waiting(items, RETREAD_EVENT_PAGING);
    if (vmcs && paging && paging < vmcs) {
        struct rt_item first = *vmcs;
        *vmcs = *paging;
        *paging = first;
    }
    release_rest(items, packet->type, known ? &items->last_ip : NULL);
}

static void take_enable(struct rt_items *items, const packet_t *packet)
{
    if (!packet->ip.compression) {
        rt_items_damage(items, RT_DAMAGE_NO_ADDRESS);
        return;
    }
    struct rt_item *held = items->in_psb ? NULL : waiting(items, RETREAD_EVENT_MODE), mode;
    if (held)
        mode = withdraw(items, held);
    if (!rt_items_give_up_waiting(items, packet->type))
        return;
    set_address(emit_event(items, packet, (struct retread_event){ RETREAD_EVENT_ENABLE }, RT_BIND_NOW),
                items->last_ip);
    if (held)
        set_address(emit_event(items, packet, mode.event, RT_BIND_NOW), items->last_ip);
    items->tracing = true;
}

static void take_mode(struct rt_items *items, const packet_t *packet)
{
    enum retread_mode mode = rt_mode_of(packet);
    struct retread_event event = { RETREAD_EVENT_MODE, .mode = { mode, packet->exec.interrupts } };
    struct rt_item *earlier = waiting(items, RETREAD_EVENT_MODE);

    if (earlier)
        withdraw(items, earlier);
    if (items->in_psb) {
        items->psb.psb.mode = mode;
        take_simple(items, packet, event, true);
    } else {
        event.flags = items->tracing && items->mode && mode != items->mode ? RETREAD_EVENT_ASYNCHRONOUS : 0;
        hold(items, packet, event, RT_BIND_AT_ADDRESS);
    }
    items->mode = mode;
}

static void take_transaction(struct rt_items *items, const packet_t *packet)
{
    struct retread_event event = { RETREAD_EVENT_TRANSACTION,
                                   .transaction = { packet->tsx.in_transaction, packet->tsx.aborted } };

    if (items->in_psb || !(items->tracing || items->seeking_address)) {
        take_simple(items, packet, event, true);
        return;
    }
    event.flags = packet->tsx.aborted ? RETREAD_EVENT_ASYNCHRONOUS : 0;
    hold(items, packet, event, RT_BIND_AT_ADDRESS);
}

static void take_address_space(struct rt_items *items, const packet_t *packet, struct retread_event event)
{
    if (items->in_psb) {
        take_simple(items, packet, event, true);
    } else if (waiting(items, RETREAD_EVENT_INTERRUPT) || items->seeking_address) {
        event.flags |= RETREAD_EVENT_ASYNCHRONOUS;
        hold(items, packet, event, RT_BIND_NOW);
    } else {
        emit_event(items, packet, event, RT_BIND_TO_INSTRUCTION);
    }
}

/* An event that may have a FUP of its own. */
static void take_with_fup(struct rt_items *items, const packet_t *packet, struct retread_event event,
                          enum rt_binding with_fup, enum rt_binding without)
{
    if (items->seeking_address && without != RT_BIND_NOW && !packet->fup_follows)
        without = RT_BIND_NOW;
    if (packet->fup_follows || items->in_psb)
        hold(items, packet, event, with_fup);
    else
        emit_event(items, packet, event, without);
}

static void take_exstop(struct rt_items *items, const packet_t *packet)
{
    struct rt_item *mwait = waiting(items, RETREAD_EVENT_MWAIT), *entry;

    if (mwait && (packet->fup_follows || items->in_psb)) {
        struct rt_item moved = withdraw(items, mwait);
        items->waiting[items->waiting_count++] = moved;
    } else if (mwait) {
        release(items, mwait, packet->type)->binding = RT_BIND_NOW;
    }
    take_with_fup(items, packet, (struct retread_event){ RETREAD_EVENT_EXSTOP }, RT_BIND_AT_ADDRESS,
                  RT_BIND_NOW);
    while (!packet->fup_follows && !items->in_psb && (entry = waiting(items, RETREAD_EVENT_POWER_ENTRY)))
        release(items, entry, packet->type);
}

static void take_power_exit(struct rt_items *items, const packet_t *packet)
{
    struct rt_item *held;
    while (!items->in_psb &&
           (held = waiting(items, RETREAD_EVENT_MWAIT) ?: waiting(items, RETREAD_EVENT_POWER_ENTRY)))
        release(items, held, packet->type)->binding = RT_BIND_NOW;
    take_simple(items, packet,
                (struct retread_event){
                    RETREAD_EVENT_POWER_EXIT,
                    .power_exit = { packet->pwrx.last, packet->pwrx.deepest, packet->pwrx.wake } },
                false);
}

enum { CR2_DATA = 1 << RETREAD_EVD_CR2 };

static void take_data(struct rt_items *items, const packet_t *packet)
{
    if (packet->evd.type >= RT_COUNT(items->data))
        return;
    unsigned has_data = items->has_data | 1 << packet->evd.type;
    if (has_data & CR2_DATA && has_data != CR2_DATA) {
        rt_items_damage(items, RT_DAMAGE_OUT_OF_PLACE);
        return;
    }
    items->has_data = has_data;
    items->data[packet->evd.type] = packet->evd.payload;
}

static void take_control(struct rt_items *items, const packet_t *packet)
{
    unsigned type = packet->cfe.type, has_data = items->has_data;
    struct retread_event event = {
        RETREAD_EVENT_CONTROL, .control = { .type = type, .vector = packet->cfe.vector, .has_data = has_data }
    };
    bool is_exit = type == RETREAD_CFE_VMEXIT || type == RETREAD_CFE_VMEXIT_INTR;

    for (size_t i = 0; i < RT_COUNT(items->data); i++)
        event.control.data[i] = has_data >> i & 1 ? items->data[i] : 0;
    items->has_data = 0;
    if (!type || type > RETREAD_CFE_SYSCALL || type == RETREAD_CFE_SHUTDOWN + 1) {
        items->skip_fup = packet->fup_follows;
    } else if (has_data && (has_data == CR2_DATA ? type != RETREAD_CFE_INTR : !is_exit)) {
        rt_items_damage(items, RT_DAMAGE_OUT_OF_PLACE);
    } else if (type == RETREAD_CFE_IRET || type == RETREAD_CFE_UIRET || type == RETREAD_CFE_VMENTRY) {
        take_with_fup(items, packet, event, RT_BIND_TO_INSTRUCTION, RT_BIND_TO_INSTRUCTION);
    } else if (packet->fup_follows || !items->tracing || type == RETREAD_CFE_RSM ||
               type == RETREAD_CFE_SIPI) {
        take_with_fup(items, packet, event, RT_BIND_AT_ADDRESS, RT_BIND_NOW);
    } else {
        event.flags = RETREAD_EVENT_ASYNCHRONOUS;
        hold(items, packet, event, RT_BIND_AT_ADDRESS);
    }
}

void rt_items_take_event_packet(struct rt_items *items, const packet_t *packet)
{
    const packet_t *p = packet;
    struct retread_event event = { 0 };

    if (p->type >= RETREAD_PACKET_TIP && p->type <= RETREAD_PACKET_FUP)
        items->last_ip = retread_packet_address(p, items->last_ip);
    switch (p->type) {
    case RETREAD_PACKET_TIP:
    case RETREAD_PACKET_TIP_PGD: take_branch(items, p); break;
    case RETREAD_PACKET_TIP_PGE: take_enable(items, p); break;
    case RETREAD_PACKET_FUP: take_fup(items, p); break;
    case RETREAD_PACKET_MODE_EXEC: take_mode(items, p); break;
    case RETREAD_PACKET_MODE_TSX: take_transaction(items, p); break;
    case RETREAD_PACKET_PSB: take_psb(items, p); break;
    case RETREAD_PACKET_OVF: take_overflow(items, p); break;
    case RETREAD_PACKET_EXSTOP: take_exstop(items, p); break;
    case RETREAD_PACKET_PWRX: take_power_exit(items, p); break;
    case RETREAD_PACKET_EVD: take_data(items, p); break;
    case RETREAD_PACKET_CFE: take_control(items, p); break;
    case RETREAD_PACKET_BEP: items->skip_fup = p->fup_follows; break;
    case RETREAD_PACKET_PSBEND:
        if (items->in_psb)
            end_psb(items, p);
        else
            rt_items_damage(items, RT_DAMAGE_OUT_OF_PLACE);
        break;
    case RETREAD_PACKET_STOP:
        if (rt_items_give_up_waiting(items, p->type))
            emit_event(items, p, (struct retread_event){ RETREAD_EVENT_STOP }, RT_BIND_NOW);
        break;
    case RETREAD_PACKET_CBR:
        rt_clock_update(&items->clock, items->options.processor, p, items->in_psb);
        take_simple(items, p, (struct retread_event){ RETREAD_EVENT_FREQUENCY, .value = p->value }, true);
        break;
    case RETREAD_PACKET_MNT:
        event = (struct retread_event){ RETREAD_EVENT_MAINTENANCE, .value = p->value };
        if (!rt_items_take_note(items, p->value))
            take_simple(items, p, event, false);
        break;
    case RETREAD_PACKET_PIP:
        event = (struct retread_event){ RETREAD_EVENT_PAGING, .paging = { p->pip.cr3, p->pip.non_root } };
        take_address_space(items, p, event);
        break;
    case RETREAD_PACKET_VMCS:
        take_address_space(items, p, (struct retread_event){ RETREAD_EVENT_VMCS, .value = p->value });
        break;
    case RETREAD_PACKET_PTW:
        event = (struct retread_event){ RETREAD_EVENT_PTWRITE, .ptwrite = { p->ptw.payload, p->ptw.bytes } };
        take_with_fup(items, p, event, RT_BIND_TO_INSTRUCTION, RT_BIND_TO_INSTRUCTION);
        break;
    case RETREAD_PACKET_MWAIT:
        event =
            (struct retread_event){ RETREAD_EVENT_MWAIT, .mwait = { p->mwait.hints, p->mwait.extensions } };
        hold(items, p, event, RT_BIND_AT_ADDRESS);
        break;
    case RETREAD_PACKET_PWRE:
        event =
            (struct retread_event){ RETREAD_EVENT_POWER_ENTRY,
                                    .power_entry = { p->pwre.state, p->pwre.sub_state, p->pwre.hardware } };
        hold(items, p, event, RT_BIND_NOW);
        break;
    case RETREAD_PACKET_TRIG:
        event = (struct retread_event){ RETREAD_EVENT_TRIGGER,
                                        .trigger = { p->trig.instructions, p->trig.triggers, p->trig.counted,
                                                     p->trig.multiple } };
        take_with_fup(items, p, event, RT_BIND_AT_ADDRESS,
                      p->trig.counted ? RT_BIND_AFTER_COUNT : RT_BIND_NOW);
        break;
    default: break;
    }
}
