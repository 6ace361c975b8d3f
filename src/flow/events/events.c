/* Reading packets, and the trace events that need only one. */
#include "flow/events/private.h"

RT_INLINE struct rt_trace_event *emit(struct rt_event_reader *events, enum rt_trace_event_kind kind,
                                      enum retread_packet_type packet)
{
    struct rt_trace_event *item = &events->queue[events->head + events->queued++];

    item->kind = kind;
    item->binding = RT_BIND_NOW;
    item->packet = packet;
    item->resumed_at = false;
    item->has_tsc = events->clock.has_tsc;
    item->cbr = events->clock.cbr + events->clock.has_cbr;
    item->lost_mtc = events->clock.lost_mtc;
    item->lost_cyc = events->clock.lost_cyc;
    item->offset = item->last_offset = events->packet_offset;
    item->end_offset = events->window.position;
    item->tsc = events->clock.tsc;
    item->coarse_tsc = events->clock.coarse;
    return item;
}

struct rt_trace_event *rt_events_emit(struct rt_event_reader *events, enum rt_trace_event_kind kind,
                                      enum retread_packet_type packet)
{
    return emit(events, kind, packet);
}

static void forget_packets(struct rt_event_reader *events)
{
    events->waiting_count = events->bip_bytes = events->has_data = events->operand_count = 0;
    events->mode = RETREAD_MODE_UNKNOWN;
    events->tracing = events->in_psb = events->skip_fup = events->skip_pgd = events->seeking_address = false;
}

void rt_events_damage(struct rt_event_reader *events, enum rt_damage damage)
{
    rt_events_emit(events, RT_TRACE_DAMAGE, RETREAD_PACKET_UNKNOWN)->damage = damage;
    forget_packets(events);
    events->after_damage = true;
}

void rt_events_restart(struct rt_event_reader *events, uint64_t offset)
{
    forget_packets(events);
    events->after_damage = false;
    events->queued = 0;
    events->last_ip = 0;
    events->clock = (struct rt_clock){ .reference = events->clock.reference };
    rt_window_seek(&events->window, offset);
}

RT_INLINE void take_tnt_bits(struct rt_event_reader *events, enum retread_packet_type type, uint64_t bits,
                             unsigned count)
{
    struct rt_trace_event *item = emit(events, RT_TRACE_TNT, type);
    item->tnt.bits = bits;
    item->tnt.count = count;
}

static void keep_time(struct rt_event_reader *events, enum retread_packet_type type, uint64_t value)
{
    if (events->options.dialect)
        events->options.dialect->keep_time(events, type, value);
    else if (type == RETREAD_PACKET_MTC)
        rt_clock_mtc(&events->clock, events->options.processor, value);
    else
        rt_clock_cyc(&events->clock, events->options.processor, value);
}

static void take_tsc(struct rt_event_reader *events, const struct retread_packet *packet)
{
    if (events->options.start_segment && events->in_psb && !events->psb_has_tsc)
        events->options.start_segment(events->window.context, events->psb.offset, packet->value);
    else
        rt_clock_update(&events->clock, events->options.processor, packet, events->in_psb);
    events->psb.psb.stands_alone = events->psb_has_tsc = true;
}

static void take_packet(struct rt_event_reader *events, const struct retread_packet *packet)
{
    switch (packet->type) {
    case RETREAD_PACKET_UNKNOWN:
    case RETREAD_PACKET_PAD:
    case RETREAD_PACKET_BBP:
    case RETREAD_PACKET_BIP: break;
    case RETREAD_PACKET_MTC:
    case RETREAD_PACKET_CYC: keep_time(events, packet->type, packet->value); break;
    case RETREAD_PACKET_TSC: take_tsc(events, packet); break;
    case RETREAD_PACKET_TMA:
        rt_clock_update(&events->clock, events->options.processor, packet, events->in_psb);
        break;
    case RETREAD_PACKET_TNT8:
    case RETREAD_PACKET_TNT64:
        if (!events->seeking_address && rt_events_give_up_waiting(events, packet->type))
            take_tnt_bits(events, packet->type, packet->tnt.bits, packet->tnt.count);
        break;
    default: rt_events_take_event_packet(events, packet); break;
    }
}

static void take_end(struct rt_event_reader *events)
{
    if (events->in_psb)
        rt_events_damage(events, RT_DAMAGE_TRUNCATED);
    else if (rt_events_give_up_waiting(events, RETREAD_PACKET_UNKNOWN))
        rt_events_emit(events, RT_TRACE_END, RETREAD_PACKET_UNKNOWN);
}

static void read_any_packet(struct rt_event_reader *events)
{
    struct rt_window *window = &events->window;
    const uint8_t *bytes = rt_window_at(window, window->position);
    size_t available = window->boundary - window->position;
    struct retread_packet packet;
    enum retread_status status = rt_packet_parse(bytes, available, events->bip_bytes, &packet);

    if (events->options.processor->errata)
        status = rt_packet_repair(events->options.processor->errata, bytes, available, &packet, status);
    if (events->options.dialect)
        status = events->options.dialect->amend(events, &packet, status);
    switch (status) {
    case RETREAD_OK:
        window->position += packet.size;
        events->bip_bytes = rt_packet_bip_bytes(&packet, events->bip_bytes);
        take_packet(events, &packet);
        break;
    case RETREAD_END: take_end(events); break;
    case RETREAD_ERR_UNKNOWN_OPCODE: rt_events_damage(events, RT_DAMAGE_UNKNOWN_OPCODE); break;
    case RETREAD_ERR_TRUNCATED: rt_events_damage(events, RT_DAMAGE_TRUNCATED); break;
    default: rt_events_damage(events, RT_DAMAGE_BAD_PACKET); break;
    }
    if (events->options.dialect)
        events->options.dialect->revise(events, &packet);
}

/* MTC, and a CYC of one or two bytes. A second byte that could start an OVF is left to SKD007's workaround.
 */
RT_INLINE bool read_common_time(struct rt_event_reader *events, const uint8_t *bytes)
{
    unsigned is_long = bytes[0] >> 2 & 1;

    if (bytes[0] == RT_OP_MTC) {
        events->window.position += 2;
        keep_time(events, RETREAD_PACKET_MTC, bytes[1]);
        return true;
    }
    if ((bytes[0] & 3) != 3 ||
        (is_long & (bytes[1] | (bytes[1] == RT_OP_EXTENDED && bytes[2] == RT_EXT_OVF))))
        return false;
    events->window.position += 1 + is_long;
    keep_time(events, RETREAD_PACKET_CYC, bytes[0] >> 3 | (bytes[1] >> 1 << 5 & -is_long));
    return true;
}

RT_INLINE void read_short_tnt(struct rt_event_reader *events, unsigned opcode)
{
    unsigned count = 30 - __builtin_clz(opcode);

    events->window.position++;
    take_tnt_bits(events, RETREAD_PACKET_TNT8, opcode >> 1 ^ 1U << count, count);
}

RT_INLINE void read_tip(struct rt_event_reader *events, const uint8_t *bytes)
{
    unsigned compression = bytes[0] >> 5;
    uint64_t address = rt_ip_expand(rt_load(bytes + 1, 8), compression, events->last_ip);

    events->window.position += 1 + rt_ip_bytes(compression);
    events->last_ip = address;
    struct rt_trace_event *item = emit(events, RT_TRACE_TIP, RETREAD_PACKET_TIP);
    item->tip.address = address;
    item->tip.known = true;
}

/* PAD, TNT.8, TIP and time are nearly all of a trace. False if the next packet needs read_any_packet(). */
RT_INLINE bool read_common_packet(struct rt_event_reader *events)
{
    struct rt_window *window = &events->window;
    if (window->boundary - window->position <= sizeof(uint64_t))
        return false;

    const uint8_t *bytes = rt_window_at(window, window->position);
    if (*bytes == RT_OP_PAD)
        window->position++;
    else if (rt_is_short_tnt(*bytes))
        read_short_tnt(events, *bytes);
    else if (rt_is_tip(*bytes))
        read_tip(events, bytes);
    else
        return read_common_time(events, bytes);
    return true;
}

RT_INLINE void fill_at(struct rt_event_reader *events, unsigned head)
{
    struct rt_window *window = &events->window;

    events->head = head;
    if (RT_UNLIKELY(events->after_damage)) {
        /* The packet at fault may be a PSB that is only out of place. */
        bool was_read = window->position > events->packet_offset;
        rt_window_seek(window, events->packet_offset + !was_read);
        rt_window_find_psb(window, UINT64_MAX);
        window->position = RT_MIN(window->position, window->total);
        events->after_damage = false;
    }
    while (!events->queued) {
        if (window->position >= window->limit)
            rt_window_advance(window);
        events->packet_offset = window->position;
        if (!rt_event_reader_is_plain(events) || !read_common_packet(events))
            read_any_packet(events);
    }
}

static __attribute__((noinline)) void fill_in_general(struct rt_event_reader *events)
{
    fill_at(events, 0);
}

/* Padding and then a TNT.8 or a TIP. The amount of padding cannot be predicted, so it is skipped without a
 * branch. */
RT_INLINE bool read_next_branch(struct rt_event_reader *events)
{
    struct rt_window *window = &events->window;
    uint64_t position = window->position;

    if (RT_UNLIKELY(position + 2 * sizeof(uint64_t) >= RT_MIN(window->limit, window->boundary)))
        return false;
    position += __builtin_ctzll(rt_load(rt_window_at(window, position), 8) | 1ULL << 56) / 8;

    const uint8_t *bytes = rt_window_at(window, position);
    if (!rt_is_short_tnt(*bytes) && !rt_is_tip(*bytes))
        return false;
    events->head = 0;
    events->packet_offset = window->position = position;
    if (*bytes & 1)
        read_tip(events, bytes);
    else
        read_short_tnt(events, *bytes);
    return true;
}

void rt_events_fill(struct rt_event_reader *events)
{
    if (RT_UNLIKELY(!rt_event_reader_is_plain(events) || !read_next_branch(events)))
        fill_in_general(events);
}

void rt_events_skip_short_tnts(struct rt_event_reader *events)
{
    typedef uint8_t bytes16 __attribute__((vector_size(16)));
    struct rt_window *window = &events->window;
    uint64_t position = window->position, skipped = sizeof(bytes16), halves[2];

    if (!rt_event_reader_is_plain(events))
        return;
    for (bytes16 bytes; skipped == sizeof bytes && position + sizeof bytes < window->limit;
         position += skipped) {
        memcpy(&bytes, rt_window_at(window, position), sizeof bytes);
        bytes = (bytes & 1) | (bytes16)(bytes == RT_OP_EXTENDED);
        memcpy(halves, &bytes, sizeof halves);
        skipped = halves[0]   ? __builtin_ctzll(halves[0]) / 8
                  : halves[1] ? 8 + __builtin_ctzll(halves[1]) / 8
                              : 16;
    }
    if (position == window->position)
        return;
    /* The stepper takes the time of each TNT packet that it skips, so the last one must stay. */
    while (position > window->position && *rt_window_at(window, --position) == RT_OP_PAD)
        continue;
    window->position = position;
}

struct rt_trace_event *rt_events_peek_second(struct rt_event_reader *events)
{
    const struct rt_trace_event *first = rt_events_peek(events);

    if (events->queued == 1) {
        memmove(events->queue, first, sizeof *first);
        events->queued = 0;
        fill_at(events, 1);
        events->head = 0;
        events->queued++;
    }
    return &events->queue[events->head + 1];
}
