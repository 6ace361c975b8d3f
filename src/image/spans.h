/* Ranges that may nest or overlap, flattened: each place belongs to the one that began last and holds it. */
#ifndef RT_IMAGE_SPANS_H
#define RT_IMAGE_SPANS_H

#include "base/array.h"

#include <stdint.h>

struct rt_flat_span {
    uint64_t start;
    const void *owner; /* up to the next span's start; may be NULL */
};

struct rt_open_span {
    uint64_t end;
    const void *owner;
};

/* A zeroed one is empty. */
struct rt_spans {
    RT_ARRAY(struct rt_flat_span) flat;
    RT_ARRAY(struct rt_open_span) open; /* each ends before the one under it */
};

/* Add in order of start, then finish. Both give false when memory runs out. */
bool rt_spans_add(struct rt_spans *spans, uint64_t start, uint64_t end, const void *owner);
bool rt_spans_finish(struct rt_spans *spans);

/* The owner, or NULL. Unless `end` is NULL, it gets the first place at which the answer may differ. */
const void *rt_spans_find(const struct rt_spans *spans, uint64_t place, uint64_t *end);
void rt_spans_release(struct rt_spans *spans);

#endif
