/* What items.c, items_events.c and items_errata.c share. */
#ifndef RT_FLOW_EVENTS_PRIVATE_H
#define RT_FLOW_EVENTS_PRIVATE_H

#include "flow/events/events.h"

static inline bool rt_items_has_erratum(const struct rt_items *items, enum retread_erratum erratum)
{
    return items->options.processor->errata & erratum;
}

/* Queues an item that ends with the current packet. */
struct rt_item *rt_items_emit(struct rt_items *items, enum rt_item_kind kind,
                              enum retread_packet_type packet);
void rt_items_damage(struct rt_items *items, enum rt_damage damage);

/* Every packet but TNT and those of time. */
void rt_items_take_event_packet(struct rt_items *items, const struct retread_packet *packet);

/* False if the MNT packet is not part of one of the software recorder's notes. */
bool rt_items_take_note(struct rt_items *items, uint64_t payload);

/* Queues the events that waited in vain. False, with damage queued, if one cannot do without its packet. */
bool rt_items_give_up_waiting(struct rt_items *items, enum retread_packet_type packet);

/* Reading ahead, within the lookahead, with no effect on the items. */
struct rt_scout {
    const uint8_t *at, *end;
};

struct rt_scout rt_items_scout(const struct rt_items *items);
/* The next packet that is not padding, time, MNT or unknown data; its type is UNKNOWN if there is none. */
struct retread_packet rt_scout_next(struct rt_scout *scout);

/* BDM70: whether the PSB+ that just ended wrongly says that tracing is on. */
bool rt_items_psb_is_early(const struct rt_items *items);

enum rt_after_overflow {
    RT_OVERFLOW_ENDS_DISABLED,
    RT_OVERFLOW_ENDS_AT_FUP,
    RT_OVERFLOW_HAS_STRAY_FUP,     /* APL12 */
    RT_OVERFLOW_HAS_STRAY_PGD,     /* APL11 */
    RT_OVERFLOW_LACKS_ITS_ADDRESS, /* SKD010 */
};

enum rt_after_overflow rt_items_after_overflow(const struct rt_items *items);

#endif
