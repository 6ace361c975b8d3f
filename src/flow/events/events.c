/* Reading packets, and the items that need only one. */
#include "flow/events/private.h"

RT_INLINE struct rt_item *emit(struct rt_items *items, enum rt_item_kind kind,
                               enum retread_packet_type packet)
{
    struct rt_item *item = &items->queue[items->head + items->queued++];

    item->kind = kind;
    item->binding = RT_BIND_NOW;
    item->packet = packet;
    item->resumed_at = false;
    item->has_tsc = items->clock.has_tsc;
    item->cbr = items->clock.cbr + items->clock.has_cbr;
    item->lost_mtc = items->clock.lost_mtc;
    item->lost_cyc = items->clock.lost_cyc;
    item->offset = item->last_offset = items->packet_offset;
    item->end_offset = items->window.position;
    item->tsc = items->clock.tsc;
    item->coarse_tsc = items->clock.coarse;
    return item;
}

struct rt_item *rt_items_emit(struct rt_items *items, enum rt_item_kind kind, enum retread_packet_type packet)
{
    return emit(items, kind, packet);
}

static void forget_packets(struct rt_items *items)
{
    items->waiting_count = items->bip_bytes = items->has_data = items->operand_count = 0;
    items->mode = RETREAD_MODE_UNKNOWN;
    items->tracing = items->in_psb = items->skip_fup = items->skip_pgd = items->seeking_address = false;
}

void rt_items_damage(struct rt_items *items, enum rt_damage damage)
{
    rt_items_emit(items, RT_ITEM_DAMAGE, RETREAD_PACKET_UNKNOWN)->damage = damage;
    forget_packets(items);
    items->after_damage = true;
}

void rt_items_restart(struct rt_items *items, uint64_t offset)
{
    forget_packets(items);
    items->after_damage = false;
    items->queued = 0;
    items->last_ip = 0;
    items->clock = (struct rt_clock){ .reference = items->clock.reference };
    rt_window_seek(&items->window, offset);
}

RT_INLINE void take_outcomes(struct rt_items *items, enum retread_packet_type type, uint64_t bits,
                             unsigned count)
{
    struct rt_item *item = emit(items, RT_ITEM_OUTCOMES, type);
    item->outcomes.bits = bits;
    item->outcomes.count = count;
}

static void keep_time(struct rt_items *items, enum retread_packet_type type, uint64_t value)
{
    if (items->options.dialect)
        items->options.dialect->keep_time(items, type, value);
    else if (type == RETREAD_PACKET_MTC)
        rt_clock_mtc(&items->clock, items->options.processor, value);
    else
        rt_clock_cyc(&items->clock, items->options.processor, value);
}

static void take_packet(struct rt_items *items, const struct retread_packet *packet)
{
    switch (packet->type) {
    case RETREAD_PACKET_UNKNOWN:
    case RETREAD_PACKET_PAD:
    case RETREAD_PACKET_BBP:
    case RETREAD_PACKET_BIP: break;
    case RETREAD_PACKET_MTC:
    case RETREAD_PACKET_CYC: keep_time(items, packet->type, packet->value); break;
    case RETREAD_PACKET_TSC:
    case RETREAD_PACKET_TMA:
        rt_clock_update(&items->clock, items->options.processor, packet, items->in_psb);
        items->psb.psb.stands_alone |= packet->type == RETREAD_PACKET_TSC;
        break;
    case RETREAD_PACKET_TNT8:
    case RETREAD_PACKET_TNT64:
        if (!items->seeking_address && rt_items_give_up_waiting(items, packet->type))
            take_outcomes(items, packet->type, packet->tnt.bits, packet->tnt.count);
        break;
    default: rt_items_take_event_packet(items, packet); break;
    }
}

static void take_end(struct rt_items *items)
{
    if (items->in_psb)
        rt_items_damage(items, RT_DAMAGE_TRUNCATED);
    else if (rt_items_give_up_waiting(items, RETREAD_PACKET_UNKNOWN))
        rt_items_emit(items, RT_ITEM_END, RETREAD_PACKET_UNKNOWN);
}

static void read_any_packet(struct rt_items *items)
{
    struct rt_window *window = &items->window;
    const uint8_t *bytes = rt_window_at(window, window->position);
    size_t available = window->seam - window->position;
    struct retread_packet packet;
    enum retread_status status = rt_packet_parse(bytes, available, items->bip_bytes, &packet);

    if (items->options.processor->errata)
        status = rt_packet_repair(items->options.processor->errata, bytes, available, &packet, status);
    if (items->options.dialect)
        status = items->options.dialect->amend(items, &packet, status);
    switch (status) {
    case RETREAD_OK:
        window->position += packet.size;
        items->bip_bytes = rt_packet_bip_bytes(&packet, items->bip_bytes);
        take_packet(items, &packet);
        break;
    case RETREAD_END: take_end(items); break;
    case RETREAD_ERR_UNKNOWN_OPCODE: rt_items_damage(items, RT_DAMAGE_UNKNOWN_OPCODE); break;
    case RETREAD_ERR_TRUNCATED: rt_items_damage(items, RT_DAMAGE_TRUNCATED); break;
    default: rt_items_damage(items, RT_DAMAGE_BAD_PACKET); break;
    }
    if (items->options.dialect)
        items->options.dialect->revise(items, &packet);
}

/* MTC, and a CYC of one or two bytes. A second byte that could start an OVF is left to SKD007's workaround.
 */
RT_INLINE bool read_common_time(struct rt_items *items, const uint8_t *bytes)
{
    unsigned is_long = bytes[0] >> 2 & 1;

    if (bytes[0] == RT_OP_MTC) {
        items->window.position += 2;
        keep_time(items, RETREAD_PACKET_MTC, bytes[1]);
        return true;
    }
    if ((bytes[0] & 3) != 3 ||
        (is_long & (bytes[1] | (bytes[1] == RT_OP_EXTENDED && bytes[2] == RT_EXT_OVF))))
        return false;
    items->window.position += 1 + is_long;
    keep_time(items, RETREAD_PACKET_CYC, bytes[0] >> 3 | (bytes[1] >> 1 << 5 & -is_long));
    return true;
}

RT_INLINE void read_short_tnt(struct rt_items *items, unsigned opcode)
{
    unsigned count = 30 - __builtin_clz(opcode);

    items->window.position++;
    take_outcomes(items, RETREAD_PACKET_TNT8, opcode >> 1 ^ 1U << count, count);
}

RT_INLINE void read_tip(struct rt_items *items, const uint8_t *bytes)
{
    unsigned compression = bytes[0] >> 5;
    uint64_t address = rt_ip_expand(rt_load(bytes + 1, 8), compression, items->last_ip);

    items->window.position += 1 + rt_ip_bytes(compression);
    items->last_ip = address;
    struct rt_item *item = emit(items, RT_ITEM_TARGET, RETREAD_PACKET_TIP);
    item->target.address = address;
    item->target.known = true;
}

/* PAD, TNT.8, TIP and time are nearly all of a trace. False if the next packet takes the general way. */
RT_INLINE bool read_common_packet(struct rt_items *items)
{
    struct rt_window *window = &items->window;
    if (window->seam - window->position <= sizeof(uint64_t))
        return false;

    const uint8_t *bytes = rt_window_at(window, window->position);
    if (*bytes == RT_OP_PAD)
        window->position++;
    else if (rt_is_short_tnt(*bytes))
        read_short_tnt(items, *bytes);
    else if (rt_is_tip(*bytes))
        read_tip(items, bytes);
    else
        return read_common_time(items, bytes);
    return true;
}

RT_INLINE void fill_at(struct rt_items *items, unsigned head)
{
    struct rt_window *window = &items->window;

    items->head = head;
    if (RT_UNLIKELY(items->after_damage)) {
        /* The packet at fault may be a PSB that is only out of place. */
        bool was_read = window->position > items->packet_offset;
        rt_window_seek(window, items->packet_offset + !was_read);
        rt_window_find_psb(window, UINT64_MAX);
        window->position = RT_MIN(window->position, window->total);
        items->after_damage = false;
    }
    while (!items->queued) {
        if (window->position >= window->limit)
            rt_window_advance(window);
        items->packet_offset = window->position;
        if (!rt_items_are_plain(items) || !read_common_packet(items))
            read_any_packet(items);
    }
}

static __attribute__((noinline)) void fill_in_general(struct rt_items *items)
{
    fill_at(items, 0);
}

/* Padding and then a TNT.8 or a TIP. How much padding there is, is a toss-up, so no branch asks. */
RT_INLINE bool read_next_branch(struct rt_items *items)
{
    struct rt_window *window = &items->window;
    uint64_t position = window->position;

    if (RT_UNLIKELY(position + 2 * sizeof(uint64_t) >= RT_MIN(window->limit, window->seam)))
        return false;
    position += __builtin_ctzll(rt_load(rt_window_at(window, position), 8) | 1ULL << 56) / 8;

    const uint8_t *bytes = rt_window_at(window, position);
    if (!rt_is_short_tnt(*bytes) && !rt_is_tip(*bytes))
        return false;
    items->head = 0;
    items->packet_offset = window->position = position;
    if (*bytes & 1)
        read_tip(items, bytes);
    else
        read_short_tnt(items, *bytes);
    return true;
}

void rt_items_fill(struct rt_items *items)
{
    if (RT_UNLIKELY(!rt_items_are_plain(items) || !read_next_branch(items)))
        fill_in_general(items);
}

struct rt_item *rt_items_peek_second(struct rt_items *items)
{
    const struct rt_item *first = rt_items_peek(items);

    if (items->queued == 1) {
        memmove(items->queue, first, sizeof *first);
        items->queued = 0;
        fill_at(items, 1);
        items->head = 0;
        items->queued++;
    }
    return &items->queue[items->head + 1];
}
