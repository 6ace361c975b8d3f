#include "dialect.h"

#include "cursor.h"
#include "events.h"

#include <stddef.h>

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

/* What the opcode alone says. */
static struct retread_packet intended_packet(const uint8_t *bytes, size_t available)
{
    uint8_t mended[RETREAD_PACKET_MAX_SIZE] = { 0 };
    struct retread_packet packet;

    memcpy(mended, bytes, RT_MIN(available, 3));
    if (bytes[0] == RT_OP_EXTENDED && (mended[1] & 0x1f) == RT_EXT_PTW)
        mended[1] &= RT_FUP_FOLLOWS | RT_EXT_PTW;
    else if ((bytes[0] & 3) == 1 && bytes[0] != RT_OP_MODE && bytes[0] != RT_OP_MTC && bytes[0] != RT_OP_TRIG)
        mended[0] &= RT_OP_IP_MASK;
    rt_packet_parse(mended, sizeof mended, 0, &packet);
    return packet;
}

/* Whether libipt stops before the packet, and says that an event is pending. */
static bool announces_event(const struct rt_items *items, enum retread_packet_type type)
{
    switch (type) {
    case RETREAD_PACKET_TIP_PGE:
    case RETREAD_PACKET_TIP_PGD:
    case RETREAD_PACKET_MODE_EXEC:
    case RETREAD_PACKET_MODE_TSX:
    case RETREAD_PACKET_CBR: return !items->in_psb;
    default: return !items->in_psb && type >= RETREAD_PACKET_OVF;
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
    size_t available = cursor->config.end - bytes;
    bool lacks_opcode =
        bytes[0] == RT_OP_EXTENDED && (available == 1 || (available == 2 && bytes[1] == RT_EXT_MNT));
    struct retread_packet intended = intended_packet(bytes, available);

    cursor->damage = (struct ipt_damage){ error, role_of(items, intended.type), lacks_opcode };
    return RETREAD_ERR_BAD_PACKET;
}

/* Takes an MTC or a CYC in the engine's place. */
static void keep_time(struct rt_items *items, struct retread_packet *packet)
{
    struct rt_clock *clock = &items->clock;
    uint32_t ctc_of_cyc = clock->ctc_of_cyc;
    const struct retread_processor *processor = items->options.processor;
    bool lacks_crystal = !processor->tsc_ctc_numerator || !processor->tsc_ctc_denominator;

    if (packet->type == RETREAD_PACKET_CYC && lacks_crystal && clock->ctc != ctc_of_cyc &&
        clock->calibration.ratio) {
        rt_clock_calibrate(&clock->calibration, processor, packet, items->in_psb);
    } else if (packet->type == RETREAD_PACKET_CYC) {
        rt_clock_cyc(clock, processor, packet->value);
        /* Until a CYC moves the clock, each loses the cycles that the MTCs explain. */
        if (!clock->elapsed)
            clock->ctc_of_cyc = ctc_of_cyc;
    } else {
        rt_clock_mtc(clock, processor, packet->value);
        if (clock->has_tsc == clock->has_tma)
            clock->lost_mtc = clock->lost_cyc = 0;
    }
    packet->type = RETREAD_PACKET_PAD;
}

/* Returns 0, or the error that libipt sees in a well-formed packet. */
static int interpret(struct rt_items *items, struct retread_packet *packet)
{
    switch (packet->type) {
    case RETREAD_PACKET_MTC:
    case RETREAD_PACKET_CYC: keep_time(items, packet); break;
    case RETREAD_PACKET_TMA: return items->clock.has_tsc && !items->clock.has_tma ? 0 : -pte_bad_context;
    case RETREAD_PACKET_CBR:
        return items->options.processor->nominal_ratio && !packet->value ? -pte_bad_packet : 0;
    case RETREAD_PACKET_OVF: items->last_ip = 0; break;
    case RETREAD_PACKET_PSBEND:
        if (!items->in_psb)
            packet->type = RETREAD_PACKET_PAD;
        break;
    default: break;
    }
    return 0;
}

static enum retread_status amend(struct rt_items *items, struct retread_packet *packet,
                                 enum retread_status status)
{
    struct ipt_cursor *cursor = cursor_of(items);
    const struct pt_config *config = &cursor->config;
    struct pt_packet_unknown unknown;

    if (status == RETREAD_END) {
        items->waiting_count = 0;
        if (!cursor->event_offset)
            return status;
        cursor->damage = (struct ipt_damage){ -pte_eos, IPT_DAMAGE_EVENT };
        return RETREAD_ERR_TRUNCATED;
    }
    int size = ipt_packet_amend(config, config->begin + items->packet_offset, packet, status, &unknown);
    int error = size > 0 ? interpret(items, packet) : size ?: -pte_bad_opc;
    if (error)
        return refuse(items, error);
    if (!cursor->event_offset && announces_event(items, packet->type))
        cursor->event_offset = items->packet_offset;
    return RETREAD_OK;
}

/* A PSB+ is no item of its own: each status event waits for its address. */
static void drop_psb(struct ipt_cursor *cursor)
{
    struct rt_items *items = &cursor->stepper.items;
    struct rt_item *psb = rt_items_peek(items);

    if (cursor->in_first_psb) {
        cursor->stepper.tracing = psb->psb.tracing;
        cursor->stepper.ip = psb->psb.tracing ? psb->psb.address : 0;
    }
    cursor->in_first_psb = false;
    memmove(psb, psb + 1, --items->queued * sizeof *psb);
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

static void revise(struct rt_items *items, const struct retread_packet *packet)
{
    struct ipt_cursor *cursor = cursor_of(items);
    struct rt_item *first = &items->queue[items->head];

    if (packet->type == RETREAD_PACKET_PWRE && !items->in_psb && items->waiting_count)
        first[items->queued++] = items->waiting[--items->waiting_count];
    for (unsigned i = 0; i < items->waiting_count && !items->in_psb; i++)
        ipt_event_date(&items->waiting[i].event, &items->clock);
    if (items->queued && first->kind == RT_ITEM_PSB)
        drop_psb(cursor);
    for (struct rt_item *item = first; item < first + items->queued; item++) {
        if (item->kind == RT_ITEM_EVENT)
            revise_event(items, item);
        else if (item->kind == RT_ITEM_DAMAGE && !cursor->damage.error)
            cursor->damage.error = item->damage == RT_DAMAGE_TRUNCATED    ? -pte_eos
                                   : item->damage == RT_DAMAGE_NO_ADDRESS ? -pte_noip
                                                                          : -pte_bad_context;
    }
    if (items->queued && cursor->event_offset) {
        first->last_offset = cursor->event_offset;
        cursor->event_offset = 0;
    }
}

const struct rt_items_dialect ipt_dialect = { amend, revise };
