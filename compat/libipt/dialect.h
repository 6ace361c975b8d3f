/* Where libipt 2.0 reads packets otherwise than the engine. The trace events must be those of a struct
 * ipt_cursor.
 */
#ifndef IPT_DIALECT_H
#define IPT_DIALECT_H

#include "flow/events/events.h"

/* An trace event's `last_offset` becomes the offset at which libipt stops before it, and its time that at its
 * end.
 */
extern const struct rt_event_reader_dialect ipt_dialect;

#endif
