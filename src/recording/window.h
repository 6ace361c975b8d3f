#ifndef RT_RECORDING_WINDOW_H
#define RT_RECORDING_WINDOW_H

#include "recording/span.h"
#include "recording/store.h"

enum { RT_STORE_WINDOW_SIZE = 1 << 16 };

/* A buffer that reads far ahead while its user reads on, and very little after a skip. */
struct rt_store_window {
    const struct rt_store *store;
    uint64_t start;
    size_t count, ahead;
    uint8_t *bytes;
    struct rt_file_span span; /* serves first, once its user has made it follow */
};

/* Sets *bytes to `size` bytes, at most RT_STORE_WINDOW_SIZE, which last until the next call. */
enum retread_status rt_store_window_peek(struct rt_store_window *window, uint64_t place, size_t size,
                                         const uint8_t **bytes, struct retread_error *error);
void rt_store_window_release(struct rt_store_window *window);

#endif
