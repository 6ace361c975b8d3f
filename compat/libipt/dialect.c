#include "dialect.h"

#include "cursor.h"
#include "events.h"
#include "flow/events/private.h"

#include <stddef.h>

enum { OVF_SIZE = 2 }; /* after SKD007, the remains of a CYC count towards it */

static struct ipt_cursor *cursor_of(struct rt_event_reader *events)
{
    return (struct ipt_cursor *)((char *)events - offsetof(struct ipt_cursor, stepper.events));
}

static bool is_waiting(const struct rt_event_reader *events, enum retread_event_type type)
{
    for (unsigned i = 0; i < events->waiting_count; i++)
        if (events->waiting[i].event.type == type)
            return true;
    return false;
}

/* TNT bits and targets, but no FUP. */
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
static bool announces_event(const struct rt_event_reader *events, enum retread_packet_type type)
{
    switch (type) {
    case RETREAD_PACKET_TIP_PGD: return !events->in_psb && !events->skip_pgd;
    case RETREAD_PACKET_TIP_PGE:
    case RETREAD_PACKET_MODE_EXEC:
    case RETREAD_PACKET_MODE_TSX:
    case RETREAD_PACKET_CBR: return !events->in_psb;
    default: return !events->in_psb && type >= RETREAD_PACKET_OVF && type <= RETREAD_PACKET_PWRX;
    }
}

static enum ipt_damage_role role_of(struct rt_event_reader *events, enum retread_packet_type type)
{
    if (cursor_of(events)->event_offset || announces_event(events, type))
        return IPT_DAMAGE_EVENT;
    if (events->in_psb)
        return IPT_DAMAGE_PASSED_OVER;
    if (type == RETREAD_PACKET_TIP)
        return is_waiting(events, RETREAD_EVENT_INTERRUPT) ? IPT_DAMAGE_EVENT : IPT_DAMAGE_TARGET;
    return type == RETREAD_PACKET_TNT64 ? IPT_DAMAGE_OUTCOMES : IPT_DAMAGE_PASSED_OVER;
}

static enum retread_status refuse(struct rt_event_reader *events, int error)
{
    struct ipt_cursor *cursor = cursor_of(events);
    const uint8_t *bytes = cursor->config.begin + events->packet_offset;
    enum retread_packet_type type = intended_type(bytes, cursor->config.end - bytes);

    if (events->in_psb && is_branch_packet(type))
        error = -pte_bad_context;
    cursor->damage = (struct ipt_damage){ error, role_of(events, type), type };
    return RETREAD_ERR_BAD_PACKET;
}

/* libipt goes back to the start of a damaged PSB+, and on to the end of a trace that is cut short. */
static void revise_damage(struct ipt_cursor *cursor, struct rt_trace_event *item)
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
        item->offset = cursor->stepper.events.psb.offset;
    if (damage->error == -pte_eos && damage->role == IPT_DAMAGE_PASSED_OVER) {
        item->kind = RT_TRACE_END;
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

static unsigned awaited_by(const struct rt_trace_event *item)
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
static void set_aside(struct rt_event_reader *events, unsigned which)
{
    struct ipt_cursor *cursor = cursor_of(events);
    unsigned kept = 0;

    for (const struct rt_trace_event *item = events->waiting; item < events->waiting + events->waiting_count;
         item++) {
        if (!(which & awaited_by(item)))
            events->waiting[kept++] = *item;
        else
            cursor->aside[cursor->aside_count++] = *item;
    }
    events->waiting_count = kept;
}

static void bring_back(struct ipt_cursor *cursor)
{
    struct rt_event_reader *events = &cursor->stepper.events;
    unsigned count = RT_MIN(cursor->aside_count, RT_EVENTS_WAITING - 0U - events->waiting_count);

    memmove(events->waiting + count, events->waiting, events->waiting_count * sizeof *events->waiting);
    memcpy(events->waiting, cursor->aside, count * sizeof *cursor->aside);
    events->waiting_count += count;
    cursor->aside_count = 0;
}

/* For a packet outside PSB+. Returns an error if it stands where an event was announced. */
static int sort_waiting(struct rt_event_reader *events, enum retread_packet_type type)
{
    bool is_tip = type >= RETREAD_PACKET_TIP && type <= RETREAD_PACKET_TIP_PGD;
    bool is_tnt = type == RETREAD_PACKET_TNT8 || type == RETREAD_PACKET_TNT64;

    if (is_tip || type == RETREAD_PACKET_FUP)
        set_aside(events, is_tip ? WAITING_FOR_FUP : WAITING_FOR_TIP);
    else if (type == RETREAD_PACKET_PSB)
        set_aside(events, ~0U);
    else if (is_tnt || type == RETREAD_PACKET_STOP)
        set_aside(events, WAITING_FOR_TIP | WAITING_FOR_FUP);
    bool is_branch = is_tnt || (type == RETREAD_PACKET_TIP && !events->waiting_count);
    return is_branch && cursor_of(events)->event_offset && !events->seeking_address ? -pte_bad_query : 0;
}

static void keep_time(struct rt_event_reader *events, enum retread_packet_type type, uint64_t value)
{
    const struct retread_processor *processor = events->options.processor;
    struct rt_clock *clock = &events->clock;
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
                           events->in_psb);
    }
}

/* Of the packet at which a lookahead has stopped, unless an erratum or the caller may yet account for it. */
static int error_ahead(struct rt_event_reader *events, const struct rt_lookahead *lookahead)
{
    struct retread_packet packet;
    enum retread_status status = rt_packet_parse(lookahead->at, lookahead->end - lookahead->at, 0, &packet);

    if (status == RETREAD_ERR_BAD_PACKET && !rt_events_has_erratum(events, RETREAD_ERRATUM_SKZ84))
        return -pte_bad_packet;
    return status == RETREAD_ERR_UNKNOWN_OPCODE && !cursor_of(events)->config.decode.callback ? -pte_bad_opc
                                                                                              : 0;
}

/* Events that still lack their address are lost. Flow may not go on without one, but for an erratum. */
static int interpret_overflow(struct rt_event_reader *events)
{
    struct rt_lookahead lookahead = rt_events_lookahead(events);
    enum retread_packet_type next = rt_lookahead_next(&lookahead).type;
    bool is_flow = is_branch_packet(next) && next != RETREAD_PACKET_TIP_PGE;

    events->last_ip = 0;
    if (!events->in_psb)
        set_aside(events, WAITING_FOR_TIP | WAITING_FOR_FUP);
    cursor_of(events)->aside_count = 0;
    int error = events->in_psb || next != RETREAD_PACKET_UNKNOWN ? 0 : error_ahead(events, &lookahead);
    if (error)
        return error;
    if (events->in_psb || !is_flow || rt_events_after_overflow(events) != RT_OVERFLOW_ENDS_DISABLED)
        return 0;
    return -pte_bad_context;
}

/* Returns 0, or the error that libipt sees in a well-formed packet. */
static int interpret(struct rt_event_reader *events, struct retread_packet *packet)
{
    switch (packet->type) {
    case RETREAD_PACKET_TMA: return events->clock.has_tsc && !events->clock.has_tma ? 0 : -pte_bad_context;
    case RETREAD_PACKET_CBR: return packet->value ? 0 : -pte_bad_packet;
    case RETREAD_PACKET_TIP_PGE:
        if (!packet->ip.compression)
            return -pte_bad_packet;
        break;
    case RETREAD_PACKET_OVF: return interpret_overflow(events);
    case RETREAD_PACKET_PSBEND:
        if (!events->in_psb)
            packet->type = RETREAD_PACKET_PAD;
        break;
    default: break;
    }
    return events->waiting_count && !events->in_psb ? sort_waiting(events, packet->type) : 0;
}

static enum retread_status amend(struct rt_event_reader *events, struct retread_packet *packet,
                                 enum retread_status status)
{
    struct ipt_cursor *cursor = cursor_of(events);
    const struct pt_config *config = &cursor->config;
    struct pt_packet_unknown unknown;

    cursor->was_in_psb = events->in_psb;
    cursor->was_tracing = events->tracing;
    cursor->ctc_of_cyc = events->clock.ctc_of_cyc;
    if (status == RETREAD_END) {
        events->waiting_count = 0;
        if (!cursor->event_offset)
            return status;
        cursor->damage = (struct ipt_damage){ -pte_eos, IPT_DAMAGE_EVENT };
        return RETREAD_ERR_TRUNCATED;
    }
    int size = ipt_packet_amend(config, config->begin + events->packet_offset, packet, status, &unknown);
    events->window.position += RT_MAX(size, 0); /* for looking ahead */
    int error = size > 0 ? interpret(events, packet) : size ?: -pte_bad_opc;
    events->window.position = events->packet_offset;
    if (error)
        return refuse(events, error);
    if (!cursor->event_offset && announces_event(events, packet->type))
        cursor->event_offset =
            events->packet_offset + (packet->type == RETREAD_PACKET_OVF ? packet->size - OVF_SIZE : 0);
    return RETREAD_OK;
}

/* A PSB+ is no trace event of its own: each status event waits for its address. */
static void revise_psb(struct ipt_cursor *cursor)
{
    struct rt_event_reader *events = &cursor->stepper.events;
    struct rt_trace_event *psb = rt_events_peek(events);
    bool has_address = psb->packet == RETREAD_PACKET_OVF ? events->psb.psb.tracing : psb->psb.tracing;
    uint64_t address = has_address ? psb->psb.address : 0;

    events->clock.calibration.may_lack_cycles = rt_events_has_erratum(events, RETREAD_ERRATUM_SKL168);
    if (cursor->in_first_psb) {
        cursor->stepper.tracing = has_address;
        cursor->stepper.ip = address;
    }
    cursor->in_first_psb = false;

    /* SKD010: an overflow that still lacks its address gets this one. */
    struct rt_trace_event *first = psb + 1;
    if (psb->packet == RETREAD_PACKET_PSBEND && events->waiting_count &&
        events->waiting->event.type == RETREAD_EVENT_OVERFLOW) {
        *--first = *events->waiting;
        events->waiting_count = 0;
    }
    events->queued -= first - psb;
    memmove(psb, first, events->queued * sizeof *psb);
    for (struct rt_trace_event *item = psb; has_address && item < psb + events->queued; item++) {
        if (item->event.flags & RETREAD_EVENT_STATUS || (item == psb && first == psb)) {
            item->event.address = address;
            item->event.flags |= RETREAD_EVENT_HAS_ADDRESS;
        }
    }
}

static void revise_event(const struct rt_event_reader *events, struct rt_trace_event *item)
{
    struct retread_event *event = &item->event;
    bool is_placed = event->type != RETREAD_EVENT_FREQUENCY && event->type != RETREAD_EVENT_MAINTENANCE;

    if (event->flags & RETREAD_EVENT_STATUS && event->flags & RETREAD_EVENT_HAS_ADDRESS && is_placed)
        item->binding = RT_BIND_AT_ADDRESS;
    if (item->packet == RETREAD_PACKET_TIP_PGD && event->type != RETREAD_EVENT_DISABLE) {
        event->flags &= ~RETREAD_EVENT_HAS_ADDRESS;
        event->address = 0;
    }
    ipt_event_date(event, &events->clock);
    item->has_tsc = events->clock.has_tsc;
    item->tsc = events->clock.tsc;
    item->lost_mtc = events->clock.lost_mtc;
    item->lost_cyc = events->clock.lost_cyc;
    item->cbr = events->clock.cbr + events->clock.has_cbr;
}

static void revise_waiting(struct ipt_cursor *cursor, enum retread_packet_type type)
{
    struct rt_event_reader *events = &cursor->stepper.events;

    /* A PWRE does not wait for the address of its sleep. */
    if (type == RETREAD_PACKET_PWRE && events->waiting_count)
        events->queue[events->head + events->queued++] = events->waiting[--events->waiting_count];
    if (cursor->aside_count)
        bring_back(cursor);
    for (unsigned i = 0; i < events->waiting_count; i++)
        ipt_event_date(&events->waiting[i].event, &events->clock);
}

static void revise(struct rt_event_reader *events, const struct retread_packet *packet)
{
    struct ipt_cursor *cursor = cursor_of(events);
    struct rt_trace_event *first = &events->queue[events->head];

    bool ends_overflow =
        events->queued && first->kind == RT_TRACE_EVENT && first->event.type == RETREAD_EVENT_OVERFLOW;

    /* To libipt, a TIP is no sign that tracing is on. */
    if (packet->type == RETREAD_PACKET_TIP && !ends_overflow)
        events->tracing = cursor->was_tracing;
    /* Until the TMA, libipt counts the cycles that MTCs explain from before the TSC. */
    if (packet->type == RETREAD_PACKET_TSC)
        events->clock.ctc_of_cyc = cursor->ctc_of_cyc;
    if (!events->in_psb)
        revise_waiting(cursor, packet->type);
    if (events->queued && first->kind == RT_TRACE_PSB)
        revise_psb(cursor);
    for (struct rt_trace_event *item = first; item < first + events->queued; item++) {
        if (item->kind == RT_TRACE_EVENT)
            revise_event(events, item);
        else if (item->kind == RT_TRACE_DAMAGE)
            revise_damage(cursor, item);
    }
    if (events->queued && cursor->event_offset) {
        first->last_offset = cursor->event_offset;
        cursor->event_offset = 0;
    }
    if (packet->type == RETREAD_PACKET_OVF && !cursor->event_offset &&
        is_waiting(events, RETREAD_EVENT_OVERFLOW))
        cursor->event_offset = events->packet_offset;
}

const struct rt_event_reader_dialect ipt_dialect = { amend, keep_time, revise };
