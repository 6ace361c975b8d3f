/* Where libipt 2.0 reads packets otherwise than the engine. The items must be those of a struct ipt_cursor.
 */
#ifndef IPT_DIALECT_H
#define IPT_DIALECT_H

#include "flow/events/events.h"

/* An item's `last_offset` becomes the offset at which libipt stops before it, and its time that at its end.
 */
extern const struct rt_items_dialect ipt_dialect;

#endif
