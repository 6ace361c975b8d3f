/* Words for the events that retread's recorders add to a trace. */
#ifndef RT_FLOW_EVENTS_EVENT_TEXT_H
#define RT_FLOW_EVENTS_EVENT_TEXT_H

#include <retread/event.h>

/* "rax" and so on, by enum retread_sample_register; NULL for a number that has no name. */
const char *rt_register_name(uint32_t number);
/* "translation", "full buffer" and so on. */
const char *rt_pause_cause_name(enum retread_pause_cause cause);
/* "wait", "wake" and so on, whatever the flags; NULL if the operation is not known. */
const char *rt_futex_operation_name(uint32_t operation);

/* What the event holds, apart from its addresses. Leaves the text alone for any other type of event. */
void rt_describe_recorder_event(const struct retread_event *event, char *text, size_t capacity);

#endif
