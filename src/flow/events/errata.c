/* Workarounds for errata that show in the packets alone. */
#include "flow/events/private.h"

struct rt_lookahead rt_events_lookahead(const struct rt_event_reader *events)
{
    const struct rt_window *window = &events->window;
    uint64_t end = RT_MIN(events->packet_offset + RT_WINDOW_LOOKAHEAD, window->end);
    return (struct rt_lookahead){ rt_window_at(window, RT_MIN(window->position, end)),
                                  rt_window_at(window, end) };
}

struct retread_packet rt_lookahead_next(struct rt_lookahead *lookahead)
{
    struct retread_packet packet;

    while (rt_packet_parse(lookahead->at, lookahead->end - lookahead->at, 0, &packet) == RETREAD_OK) {
        lookahead->at += packet.size;
        switch (packet.type) {
        case RETREAD_PACKET_PAD:
        case RETREAD_PACKET_TSC:
        case RETREAD_PACKET_TMA:
        case RETREAD_PACKET_MTC:
        case RETREAD_PACKET_CYC:
        case RETREAD_PACKET_CBR:
        case RETREAD_PACKET_MNT: break;
        default: return packet;
        }
    }
    return (struct retread_packet){ .type = RETREAD_PACKET_UNKNOWN };
}

/* The same, also past packets that only set the state in which the next address is reached. */
static struct retread_packet next_after_state_packets(struct rt_lookahead *lookahead)
{
    for (;;) {
        struct retread_packet packet = rt_lookahead_next(lookahead);
        if (packet.type != RETREAD_PACKET_PIP && packet.type != RETREAD_PACKET_VMCS &&
            packet.type != RETREAD_PACKET_MODE_EXEC && packet.type != RETREAD_PACKET_MODE_TSX)
            return packet;
    }
}

bool rt_events_psb_is_early(const struct rt_event_reader *events)
{
    struct rt_lookahead lookahead = rt_events_lookahead(events);
    return rt_events_has_erratum(events, RETREAD_ERRATUM_BDM70) &&
           next_after_state_packets(&lookahead).type == RETREAD_PACKET_TIP_PGE;
}

bool rt_events_enable_follows(const struct rt_event_reader *events, bool knows_mode)
{
    struct rt_lookahead lookahead = rt_events_lookahead(events);

    for (;;) {
        struct retread_packet packet = rt_lookahead_next(&lookahead);
        if (packet.type == RETREAD_PACKET_MODE_EXEC)
            knows_mode = rt_mode_of(&packet) != RETREAD_MODE_UNKNOWN;
        else if (packet.type != RETREAD_PACKET_PIP && packet.type != RETREAD_PACKET_VMCS &&
                 packet.type != RETREAD_PACKET_MODE_TSX)
            return knows_mode && packet.type == RETREAD_PACKET_TIP_PGE && packet.ip.compression;
    }
}

/* Whether tracing is off, by the next packet that shows whether it is. */
static bool is_disabled(struct rt_lookahead *lookahead)
{
    for (bool in_psb = false, skip_fup = false;;) {
        struct retread_packet packet = next_after_state_packets(lookahead);
        switch (packet.type) {
        case RETREAD_PACKET_TIP_PGE:
        case RETREAD_PACKET_STOP: return true;
        case RETREAD_PACKET_PSBEND: return in_psb;
        case RETREAD_PACKET_PSB: in_psb = true; break;
        case RETREAD_PACKET_FUP:
            if (!skip_fup)
                return false;
            skip_fup = false;
            break;
        case RETREAD_PACKET_MWAIT:
        case RETREAD_PACKET_PWRE:
        case RETREAD_PACKET_PWRX:
        case RETREAD_PACKET_EXSTOP: skip_fup |= packet.fup_follows; break;
        default: return false;
        }
    }
}

enum rt_after_overflow rt_events_after_overflow(const struct rt_event_reader *events)
{
    struct rt_lookahead lookahead = rt_events_lookahead(events);
    enum retread_packet_type next = rt_lookahead_next(&lookahead).type;

    if (next == RETREAD_PACKET_FUP)
        return rt_events_has_erratum(events, RETREAD_ERRATUM_APL12) && is_disabled(&lookahead)
                   ? RT_OVERFLOW_HAS_STRAY_FUP
                   : RT_OVERFLOW_ENDS_AT_FUP;
    if (next == RETREAD_PACKET_TIP_PGD && rt_events_has_erratum(events, RETREAD_ERRATUM_APL11))
        return RT_OVERFLOW_HAS_STRAY_PGD;
    lookahead = rt_events_lookahead(events);
    if (rt_events_has_erratum(events, RETREAD_ERRATUM_SKD010) && !is_disabled(&lookahead))
        return RT_OVERFLOW_LACKS_ITS_ADDRESS;
    return RT_OVERFLOW_ENDS_DISABLED;
}
