#include "image/spans.h"

#include "base/search.h"

static bool begin_span(struct rt_spans *spans, uint64_t start, const void *owner)
{
    if (spans->flat.count && spans->flat.items[spans->flat.count - 1].start == start)
        spans->flat.count--;
    return RT_PUSH(&spans->flat, (struct rt_flat_span){ start, owner });
}

static bool close_up_to(struct rt_spans *spans, uint64_t place)
{
    const struct rt_open_span *open = spans->open.items;
    while (spans->open.count && open[spans->open.count - 1].end <= place) {
        size_t closed = --spans->open.count;
        if (!begin_span(spans, open[closed].end, closed ? open[closed - 1].owner : NULL))
            return false;
    }
    return true;
}

bool rt_spans_add(struct rt_spans *spans, uint64_t start, uint64_t end, const void *owner)
{
    if (end <= start)
        return true;
    if (!close_up_to(spans, start))
        return false;
    while (spans->open.count && spans->open.items[spans->open.count - 1].end <= end)
        spans->open.count--;
    return RT_PUSH(&spans->open, (struct rt_open_span){ end, owner }) && begin_span(spans, start, owner);
}

bool rt_spans_finish(struct rt_spans *spans)
{
    bool done = close_up_to(spans, UINT64_MAX);
    RT_RELEASE(&spans->open);
    return done;
}

const void *rt_spans_find(const struct rt_spans *spans, uint64_t place, uint64_t *end)
{
    size_t next = RT_COUNT_UP_TO(spans->flat.items, spans->flat.count, start, place);
    if (end)
        *end = next < spans->flat.count ? spans->flat.items[next].start : UINT64_MAX;
    return next ? spans->flat.items[next - 1].owner : NULL;
}

void rt_spans_release(struct rt_spans *spans)
{
    RT_RELEASE(&spans->flat);
    RT_RELEASE(&spans->open);
}
