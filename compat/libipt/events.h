#ifndef IPT_EVENTS_H
#define IPT_EVENTS_H

#include "config.h"
#include "flow/events/events.h"

_Static_assert((int)ptem_16bit == RETREAD_MODE_16 && (int)ptem_32bit == RETREAD_MODE_32 &&
                   (int)ptem_64bit == RETREAD_MODE_64,
               "modes need no translation");

/* Notes the time for the event itself, unless it has one. Later packets of it may still move the clock. */
void ipt_event_date(struct retread_event *event, const struct rt_clock *clock);

void ipt_event_export(const struct retread_event *event, struct pt_event *exported);

#endif
