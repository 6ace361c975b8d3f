#include "recording/window.h"

#include "base/error.h"
#include "base/util.h"

enum { LEAST_AHEAD = 256 };

static enum retread_status refill(struct rt_store_window *window, uint64_t place, size_t size,
                                  struct retread_error *error)
{
    if (!window->bytes && !(window->bytes = malloc(RT_STORE_WINDOW_SIZE)))
        return rt_fail_memory(error);

    /* Skipping less than a page saves less than the extra system call costs. */
    bool reads_on = window->count && place - window->start <= window->count + 4096;
    window->ahead = reads_on ? RT_MIN(2 * window->ahead, (size_t)RT_STORE_WINDOW_SIZE) : LEAST_AHEAD;

    uint64_t file_size = rt_store_file(window->store, place)->size;
    uint64_t left = file_size - RT_MIN(rt_place_offset(place), file_size);
    size_t count = RT_MAX(size, RT_MIN(window->ahead, left));
    window->count = 0;
    RT_TRY(rt_store_read(window->store, place, window->bytes, count, error));
    window->start = place;
    window->count = count;
    return RETREAD_OK;
}

enum retread_status rt_store_window_peek(struct rt_store_window *window, uint64_t place, size_t size,
                                         const uint8_t **bytes, struct retread_error *error)
{
    *bytes = rt_file_span_find(&window->span, place, size);
    if (*bytes)
        return RETREAD_OK;
    if (!window->count || place < window->start || place - window->start + size > window->count)
        RT_TRY(refill(window, place, size, error));
    *bytes = window->bytes + (place - window->start);
    return RETREAD_OK;
}

void rt_store_window_release(struct rt_store_window *window)
{
    free(window->bytes);
    rt_file_span_release(&window->span);
}
