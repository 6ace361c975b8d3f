/* What events.c, compound_events.c and errata.c share. */
#ifndef RT_FLOW_EVENTS_PRIVATE_H
#define RT_FLOW_EVENTS_PRIVATE_H

#include "flow/events/events.h"

static inline bool rt_events_has_erratum(const struct rt_event_reader *events, enum retread_erratum erratum)
{
    return events->options.processor->errata & erratum;
}

/* Queues a trace event that ends with the current packet. */
struct rt_trace_event *rt_events_emit(struct rt_event_reader *events, enum rt_trace_event_kind kind,
                                      enum retread_packet_type packet);
void rt_events_damage(struct rt_event_reader *events, enum rt_damage damage);

/* Every packet but TNT and those of time. */
void rt_events_take_event_packet(struct rt_event_reader *events, const struct retread_packet *packet);

/* False if the MNT packet is not part of one of the software recorder's notes. */
bool rt_events_take_note(struct rt_event_reader *events, uint64_t payload);

/* Queues the events whose last packet did not come. False, with damage queued, if one needs that packet. */
bool rt_events_give_up_waiting(struct rt_event_reader *events, enum retread_packet_type packet);

/* Reading ahead, within the lookahead, with no effect on the trace events. */
struct rt_lookahead {
    const uint8_t *at, *end;
};

struct rt_lookahead rt_events_lookahead(const struct rt_event_reader *events);
/* The next packet that is not padding, time, MNT or unknown data; its type is UNKNOWN if there is none. */
struct retread_packet rt_lookahead_next(struct rt_lookahead *lookahead);

/* BDM70: whether the PSB+ that just ended wrongly says that tracing is on. */
bool rt_events_psb_is_early(const struct rt_event_reader *events);

/* Whether the next packet of flow is a TIP.PGE, and the mode will be known by then. */
bool rt_events_enable_follows(const struct rt_event_reader *events, bool knows_mode);

enum rt_after_overflow {
    RT_OVERFLOW_ENDS_DISABLED,
    RT_OVERFLOW_ENDS_AT_FUP,
    RT_OVERFLOW_HAS_STRAY_FUP,     /* APL12 */
    RT_OVERFLOW_HAS_STRAY_PGD,     /* APL11 */
    RT_OVERFLOW_LACKS_ITS_ADDRESS, /* SKD010 */
};

enum rt_after_overflow rt_events_after_overflow(const struct rt_event_reader *events);

#endif
