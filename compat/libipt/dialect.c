#include "dialect.h"

#include "cursor.h"
#include "events.h"
#include "flow/events/private.h"

#include <stddef.h>

enum { OVF_SIZE = 2 }; /* after SKD007, the remains of a CYC count towards it */

static struct ipt_cursor *cursor_of(struct rt_items *items)
{
    return (struct ipt_cursor *)((char *)items - offsetof(struct ipt_cursor, stepper.items));
}

static bool is_waiting(const struct rt_items *items, enum retread_event_type type)
{
    for (unsigned i = 0; i < items->waiting_count; i++)
        if (items->waiting[i].event.type == type)
            return true;
    return false;
}

/* Outcomes and targets, but no FUP. */
static bool is_branch_packet(enum retread_packet_type type)
{
    return type >= RETREAD_PACKET_TNT8 && type <= RETREAD_PACKET_TIP_PGD;
}

static bool is_timing_packet(enum retread_packet_type type)
{
    return type == RETREAD_PACKET_TSC || type == RETREAD_PACKET_TMA || type == RETREAD_PACKET_MTC ||
           type == RETREAD_PACKET_CYC;
}

/* What the opcode alone says. */
static enum retread_packet_type intended_type(const uint8_t *bytes, size_t available)
{
    uint8_t mended[RETREAD_PACKET_MAX_SIZE] = { 0 };
    struct retread_packet packet;

    if (bytes[0] == RT_OP_EXTENDED && (available == 1 || (available == 2 && bytes[1] == RT_EXT_MNT)))
        return RETREAD_PACKET_UNKNOWN;
    if (bytes[0] == RT_OP_EXTENDED && bytes[1] == RT_EXT_PSB)
        return RETREAD_PACKET_PSB;
    memcpy(mended, bytes, RT_MIN(available, 3));
    if (bytes[0] == RT_OP_EXTENDED && (mended[1] & 0x1f) == RT_EXT_PTW)
        mended[1] &= RT_FUP_FOLLOWS | RT_EXT_PTW;
    else if ((bytes[0] & 3) == 1 && bytes[0] != RT_OP_MODE && bytes[0] != RT_OP_MTC && bytes[0] != RT_OP_TRIG)
        mended[0] &= RT_OP_IP_MASK;
    rt_packet_parse(mended, sizeof mended, 0, &packet);
    return packet.type;
}

/* Whether libipt stops before the packet, and says that an event is pending. */
static bool announces_event(const struct rt_items *items, enum retread_packet_type type)
{
    switch (type) {
    case RETREAD_PACKET_TIP_PGD: return !items->in_psb && !items->skip_pgd;
    case RETREAD_PACKET_TIP_PGE:
    case RETREAD_PACKET_MODE_EXEC:
    case RETREAD_PACKET_MODE_TSX:
    case RETREAD_PACKET_CBR: return !items->in_psb;
    default: return !items->in_psb && type >= RETREAD_PACKET_OVF && type <= RETREAD_PACKET_PWRX;
    }
}

static enum ipt_damage_role role_of(struct rt_items *items, enum retread_packet_type type)
{
    if (cursor_of(items)->event_offset || announces_event(items, type))
        return IPT_DAMAGE_EVENT;
    if (items->in_psb)
        return IPT_DAMAGE_PASSED_OVER;
    if (type == RETREAD_PACKET_TIP)
        return is_waiting(items, RETREAD_EVENT_INTERRUPT) ? IPT_DAMAGE_EVENT : IPT_DAMAGE_TARGET;
    return type == RETREAD_PACKET_TNT64 ? IPT_DAMAGE_OUTCOMES : IPT_DAMAGE_PASSED_OVER;
}

static enum retread_status refuse(struct rt_items *items, int error)
{
    struct ipt_cursor *cursor = cursor_of(items);
    const uint8_t *bytes = cursor->config.begin + items->packet_offset;
    enum retread_packet_type type = intended_type(bytes, cursor->config.end - bytes);

    if (items->in_psb && is_branch_packet(type))
        error = -pte_bad_context;
    cursor->damage = (struct ipt_damage){ error, role_of(items, type), type };
    return RETREAD_ERR_BAD_PACKET;
}

/* libipt goes back to the start of a damaged PSB+, and on to the end of a trace that is cut short. */
static void revise_damage(struct ipt_cursor *cursor, struct rt_item *item)
{
    struct ipt_damage *damage = &cursor->damage;

    if (!damage->error) {
        damage->error = item->damage == RT_DAMAGE_TRUNCATED    ? -pte_eos
                        : item->damage == RT_DAMAGE_NO_ADDRESS ? -pte_ip_suppressed
                                                               : -pte_bad_context;
        damage->role = cursor->event_offset ? IPT_DAMAGE_EVENT : IPT_DAMAGE_PASSED_OVER;
        damage->type = RETREAD_PACKET_PAD;
    }
    if (cursor->was_in_psb)
        item->offset = cursor->stepper.items.psb.offset;
    if (damage->error == -pte_eos && damage->role == IPT_DAMAGE_PASSED_OVER) {
        item->kind = RT_ITEM_END;
        if ((damage->type != RETREAD_PACKET_UNKNOWN || cursor->was_in_psb) && !cursor->in_first_psb)
            item->offset = ipt_trace_size(&cursor->config);
    } else if (damage->error == -pte_eos && is_timing_packet(damage->type)) {
        item->offset = ipt_trace_size(&cursor->config);
    }
    item->last_offset = item->offset;
    if (damage->type == RETREAD_PACKET_OVF && !cursor->was_in_psb)
        item->offset += OVF_SIZE; /* the fault lies in what follows it */
}

enum { WAITING_FOR_TIP = 1, WAITING_FOR_FUP = 2, WAITING_FOR_ANY_ADDRESS = 4 };

static unsigned awaited_by(const struct rt_item *item)
{
    switch (item->event.type) {
    case RETREAD_EVENT_INTERRUPT:
    case RETREAD_EVENT_MODE:
    case RETREAD_EVENT_PAGING:
    case RETREAD_EVENT_VMCS: return WAITING_FOR_TIP;
    case RETREAD_EVENT_OVERFLOW: return WAITING_FOR_ANY_ADDRESS;
    default: return WAITING_FOR_FUP;
    }
}

/* The engine gives up on an event if another packet than its own comes first. libipt keeps waiting. */
static void set_aside(struct rt_items *items, unsigned which)
{
    struct ipt_cursor *cursor = cursor_of(items);
    unsigned kept = 0;

    for (const struct rt_item *item = items->waiting; item < items->waiting + items->waiting_count; item++) {
        if (!(which & awaited_by(item)))
            items->waiting[kept++] = *item;
        else
            cursor->aside[cursor->aside_count++] = *item;
    }
    items->waiting_count = kept;
}

static void bring_back(struct ipt_cursor *cursor)
{
    struct rt_items *items = &cursor->stepper.items;
    unsigned count = RT_MIN(cursor->aside_count, RT_ITEMS_WAITING - 0U - items->waiting_count);

    memmove(items->waiting + count, items->waiting, items->waiting_count * sizeof *items->waiting);
    memcpy(items->waiting, cursor->aside, count * sizeof *cursor->aside);
    items->waiting_count += count;
    cursor->aside_count = 0;
}

/* For a packet outside PSB+. Returns an error if it stands where an event was announced. */
static int sort_waiting(struct rt_items *items, enum retread_packet_type type)
{
    bool is_tip = type >= RETREAD_PACKET_TIP && type <= RETREAD_PACKET_TIP_PGD;
    bool is_tnt = type == RETREAD_PACKET_TNT8 || type == RETREAD_PACKET_TNT64;

    if (is_tip || type == RETREAD_PACKET_FUP)
        set_aside(items, is_tip ? WAITING_FOR_FUP : WAITING_FOR_TIP);
    else if (type == RETREAD_PACKET_PSB)
        set_aside(items, ~0U);
    else if (is_tnt || type == RETREAD_PACKET_STOP)
        set_aside(items, WAITING_FOR_TIP | WAITING_FOR_FUP);
    bool is_branch = is_tnt || (type == RETREAD_PACKET_TIP && !items->waiting_count);
    return is_branch && cursor_of(items)->event_offset && !items->seeking_address ? -pte_bad_query : 0;
}

static void keep_time(struct rt_items *items, enum retread_packet_type type, uint64_t value)
{
    const struct retread_processor *processor = items->options.processor;
    struct rt_clock *clock = &items->clock;
    uint32_t ctc_of_cyc = clock->ctc_of_cyc;
    bool knows_crystal = processor->tsc_ctc_numerator && processor->tsc_ctc_denominator;

    if (type == RETREAD_PACKET_MTC) {
        rt_clock_mtc(clock, processor, value);
        if (clock->has_tsc == clock->has_tma)
            clock->lost_mtc = clock->lost_cyc = 0;
    } else if (knows_crystal || clock->ctc == ctc_of_cyc || !clock->calibration.ratio) {
        rt_clock_cyc(clock, processor, value);
        /* Until a CYC moves the clock, each loses the cycles that the MTCs explain. */
        if (!clock->elapsed)
            clock->ctc_of_cyc = ctc_of_cyc;
    } else {
        rt_clock_calibrate(&clock->calibration, processor, &(struct retread_packet){ type, .value = value },
                           items->in_psb);
    }
}

/* Of the packet at which a scout has stopped, unless an erratum or the caller may yet account for it. */
static int error_ahead(struct rt_items *items, const struct rt_scout *scout)
{
    struct retread_packet packet;
    enum retread_status status = rt_packet_parse(scout->at, scout->end - scout->at, 0, &packet);

    if (status == RETREAD_ERR_BAD_PACKET && !rt_items_has_erratum(items, RETREAD_ERRATUM_SKZ84))
        return -pte_bad_packet;
    return status == RETREAD_ERR_UNKNOWN_OPCODE && !cursor_of(items)->config.decode.callback ? -pte_bad_opc
                                                                                             : 0;
}

/* Events that still lack their address are lost. Flow may not go on without one, but for an erratum. */
static int interpret_overflow(struct rt_items *items)
{
    struct rt_scout scout = rt_items_scout(items);
    enum retread_packet_type next = rt_scout_next(&scout).type;
    bool is_flow = is_branch_packet(next) && next != RETREAD_PACKET_TIP_PGE;

    items->last_ip = 0;
    if (!items->in_psb)
        set_aside(items, WAITING_FOR_TIP | WAITING_FOR_FUP);
    cursor_of(items)->aside_count = 0;
    int error = items->in_psb || next != RETREAD_PACKET_UNKNOWN ? 0 : error_ahead(items, &scout);
    if (error)
        return error;
    if (items->in_psb || !is_flow || rt_items_after_overflow(items) != RT_OVERFLOW_ENDS_DISABLED)
        return 0;
    return -pte_bad_context;
}

/* Returns 0, or the error that libipt sees in a well-formed packet. */
static int interpret(struct rt_items *items, struct retread_packet *packet)
{
    switch (packet->type) {
    case RETREAD_PACKET_TMA: return items->clock.has_tsc && !items->clock.has_tma ? 0 : -pte_bad_context;
    case RETREAD_PACKET_CBR: return packet->value ? 0 : -pte_bad_packet;
    case RETREAD_PACKET_TIP_PGE:
        if (!packet->ip.compression)
            return -pte_bad_packet;
        break;
    case RETREAD_PACKET_OVF: return interpret_overflow(items);
    case RETREAD_PACKET_PSBEND:
        if (!items->in_psb)
            packet->type = RETREAD_PACKET_PAD;
        break;
    default: break;
    }
    return items->waiting_count && !items->in_psb ? sort_waiting(items, packet->type) : 0;
}

static enum retread_status amend(struct rt_items *items, struct retread_packet *packet,
                                 enum retread_status status)
{
    struct ipt_cursor *cursor = cursor_of(items);
    const struct pt_config *config = &cursor->config;
    struct pt_packet_unknown unknown;

    cursor->was_in_psb = items->in_psb;
    cursor->was_tracing = items->tracing;
    cursor->ctc_of_cyc = items->clock.ctc_of_cyc;
    if (status == RETREAD_END) {
        items->waiting_count = 0;
        if (!cursor->event_offset)
            return status;
        cursor->damage = (struct ipt_damage){ -pte_eos, IPT_DAMAGE_EVENT };
        return RETREAD_ERR_TRUNCATED;
    }
    int size = ipt_packet_amend(config, config->begin + items->packet_offset, packet, status, &unknown);
    items->window.position += RT_MAX(size, 0); /* for looking ahead */
    int error = size > 0 ? interpret(items, packet) : size ?: -pte_bad_opc;
    items->window.position = items->packet_offset;
    if (error)
        return refuse(items, error);
    if (!cursor->event_offset && announces_event(items, packet->type))
        cursor->event_offset =
            items->packet_offset + (packet->type == RETREAD_PACKET_OVF ? packet->size - OVF_SIZE : 0);
    return RETREAD_OK;
}

/* A PSB+ is no item of its own: each status event waits for its address. */
static void revise_psb(struct ipt_cursor *cursor)
{
    struct rt_items *items = &cursor->stepper.items;
    struct rt_item *psb = rt_items_peek(items);
    bool has_address = psb->packet == RETREAD_PACKET_OVF ? items->psb.psb.tracing : psb->psb.tracing;
    uint64_t address = has_address ? psb->psb.address : 0;

    items->clock.calibration.may_lack_cycles = rt_items_has_erratum(items, RETREAD_ERRATUM_SKL168);
    if (cursor->in_first_psb) {
        cursor->stepper.tracing = has_address;
        cursor->stepper.ip = address;
    }
    cursor->in_first_psb = false;

    /* SKD010: an overflow that still lacks its address gets this one. */
    struct rt_item *first = psb + 1;
    if (psb->packet == RETREAD_PACKET_PSBEND && items->waiting_count &&
        items->waiting->event.type == RETREAD_EVENT_OVERFLOW) {
        *--first = *items->waiting;
        items->waiting_count = 0;
    }
    items->queued -= first - psb;
    memmove(psb, first, items->queued * sizeof *psb);
    for (struct rt_item *item = psb; has_address && item < psb + items->queued; item++) {
        if (item->event.flags & RETREAD_EVENT_STATUS || (item == psb && first == psb)) {
            item->event.address = address;
            item->event.flags |= RETREAD_EVENT_HAS_ADDRESS;
        }
    }
}

static void revise_event(const struct rt_items *items, struct rt_item *item)
{
    struct retread_event *event = &item->event;
    bool is_placed = event->type != RETREAD_EVENT_FREQUENCY && event->type != RETREAD_EVENT_MAINTENANCE;

    if (event->flags & RETREAD_EVENT_STATUS && event->flags & RETREAD_EVENT_HAS_ADDRESS && is_placed)
        item->binding = RT_BIND_AT_ADDRESS;
    if (item->packet == RETREAD_PACKET_TIP_PGD && event->type != RETREAD_EVENT_DISABLE) {
        event->flags &= ~RETREAD_EVENT_HAS_ADDRESS;
        event->address = 0;
    }
    ipt_event_date(event, &items->clock);
    item->has_tsc = items->clock.has_tsc;
    item->tsc = items->clock.tsc;
    item->lost_mtc = items->clock.lost_mtc;
    item->lost_cyc = items->clock.lost_cyc;
    item->cbr = items->clock.cbr + items->clock.has_cbr;
}

static void revise_waiting(struct ipt_cursor *cursor, enum retread_packet_type type)
{
    struct rt_items *items = &cursor->stepper.items;

    /* A PWRE does not wait for the address of its sleep. */
    if (type == RETREAD_PACKET_PWRE && items->waiting_count)
        items->queue[items->head + items->queued++] = items->waiting[--items->waiting_count];
    if (cursor->aside_count)
        bring_back(cursor);
    for (unsigned i = 0; i < items->waiting_count; i++)
        ipt_event_date(&items->waiting[i].event, &items->clock);
}

static void revise(struct rt_items *items, const struct retread_packet *packet)
{
    struct ipt_cursor *cursor = cursor_of(items);
    struct rt_item *first = &items->queue[items->head];

    bool ends_overflow =
        items->queued && first->kind == RT_ITEM_EVENT && first->event.type == RETREAD_EVENT_OVERFLOW;

    /* To libipt, a TIP is no sign that tracing is on. */
    if (packet->type == RETREAD_PACKET_TIP && !ends_overflow)
        items->tracing = cursor->was_tracing;
    /* Until the TMA, libipt counts the cycles that MTCs explain from before the TSC. */
    if (packet->type == RETREAD_PACKET_TSC)
        items->clock.ctc_of_cyc = cursor->ctc_of_cyc;
    if (!items->in_psb)
        revise_waiting(cursor, packet->type);
    if (items->queued && first->kind == RT_ITEM_PSB)
        revise_psb(cursor);
    for (struct rt_item *item = first; item < first + items->queued; item++) {
        if (item->kind == RT_ITEM_EVENT)
            revise_event(items, item);
        else if (item->kind == RT_ITEM_DAMAGE)
            revise_damage(cursor, item);
    }
    if (items->queued && cursor->event_offset) {
        first->last_offset = cursor->event_offset;
        cursor->event_offset = 0;
    }
    if (packet->type == RETREAD_PACKET_OVF && !cursor->event_offset &&
        is_waiting(items, RETREAD_EVENT_OVERFLOW))
        cursor->event_offset = items->packet_offset;
}

const struct rt_items_dialect ipt_dialect = { amend, keep_time, revise };
