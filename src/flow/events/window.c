#include "flow/events/window.h"

static void slide(struct rt_window *window)
{
    uint64_t position = window->position;
    size_t kept = position >= window->start && position < window->end ? window->end - position : 0;
    uint64_t wanted = window->wanted_end > position ? window->wanted_end - position : 0;
    size_t size = RT_MIN(wanted, window->capacity) + RT_WINDOW_LEAST + RT_WINDOW_LOOKAHEAD;

    size = RT_MIN(size, RT_MIN(window->capacity, window->total - position));
    kept = RT_MIN(kept, size);
    if (kept)
        memmove(window->buffer, rt_window_at(window, position), kept);
    if (size > kept && !window->read(window->context, position + kept, window->buffer + kept, size - kept)) {
        window->failed = true;
        window->total = position;
        size = 0;
    }
    window->bytes = window->buffer;
    window->start = position;
    window->end = position + size;
}

static bool holds(const struct rt_window *window, uint64_t size)
{
    return window->position >= window->start && RT_MIN(window->position + size, window->total) <= window->end;
}

static uint64_t next_psb(const struct rt_window *window, uint64_t from, uint64_t end)
{
    return window->start + rt_psb_next(window->bytes, end - window->start, from - window->start);
}

/* Up to here, a packet has its lookahead. */
static uint64_t safe_end(const struct rt_window *window)
{
    return window->end == window->total ? window->end : window->end - RT_WINDOW_LOOKAHEAD;
}

void rt_window_advance(struct rt_window *window)
{
    if (!holds(window, 2 * RT_WINDOW_LOOKAHEAD))
        slide(window);
    window->boundary = window->end;
    if (window->psb_cuts_packets && window->position < window->end) {
        window->boundary = next_psb(window, window->position + 1, window->end);
        /* The fast path does best with a whole segment. */
        if (window->boundary > safe_end(window) && window->position - window->start > window->capacity / 4) {
            uint64_t searched =
                RT_MAX(window->position + 1, RT_MIN(window->boundary, window->end - RT_PSB_SIZE));
            slide(window);
            window->boundary = window->failed ? window->end : next_psb(window, searched, window->end);
        }
    }
    window->limit = RT_MIN(window->boundary, safe_end(window));
}

bool rt_window_find_psb(struct rt_window *window, uint64_t before)
{
    window->limit = 0;
    while (window->position < RT_MIN(before, window->total)) {
        if (!holds(window, 2 * RT_WINDOW_LOOKAHEAD))
            slide(window);
        uint64_t searched = RT_MIN(safe_end(window), before);
        uint64_t end = RT_MIN(window->end, searched + RT_WINDOW_LOOKAHEAD);
        uint64_t found = window->position < end ? next_psb(window, window->position, end) : end;
        window->position = RT_MIN(found, searched);
        if (found < searched)
            return true;
    }
    return false;
}
