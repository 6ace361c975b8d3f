/* Zeroed memory straight from the kernel, for large tables that are read at random. */
#ifndef RT_BASE_PAGES_H
#define RT_BASE_PAGES_H

#include <stdbool.h>
#include <stddef.h>

enum { RT_HUGE_PAGE = 2 << 20 };

/* With `huge`, `size` is a multiple of RT_HUGE_PAGE, and huge pages are asked for. NULL on failure. */
void *rt_pages_alloc(size_t size, bool huge);
void rt_pages_free(void *pages, size_t size);

#endif
