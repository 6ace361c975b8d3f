/* Zeroed memory straight from the kernel, for large tables that are read at random. */
#ifndef RT_BASE_PAGES_H
#define RT_BASE_PAGES_H

#include <stdbool.h>
#include <stddef.h>

enum { RT_HUGE_PAGE = 2 << 20 };

/* With `huge`, `size` is a multiple of RT_HUGE_PAGE, and huge pages are asked for. NULL on failure. */
void *rt_pages_alloc(size_t size, bool huge);
void rt_pages_free(void *pages, size_t size);

/*
 * An array that grows without moving. Only its committed part counts against limits on memory. With `huge`,
 * the capacity is a multiple of RT_HUGE_PAGE.
 */
struct rt_reservation {
    void *start;
    size_t capacity, committed;
    bool huge; /* from the start; else once it has outgrown one huge page */
};

bool rt_pages_reserve(struct rt_reservation *reservation, size_t capacity, bool huge);
/* Makes at least the first `size` bytes usable. False when memory runs out, or past the capacity. */
bool rt_pages_commit(struct rt_reservation *reservation, size_t size);
void rt_pages_unreserve(struct rt_reservation *reservation);

#endif
