#include "base/pages.h"

#include <stdint.h>
#include <sys/mman.h>

void *rt_pages_alloc(size_t size, bool huge)
{
    size_t slack = huge ? RT_HUGE_PAGE : 0;
    char *pages = mmap(NULL, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return NULL;
    if (!huge)
        return pages;

    size_t before = -(uintptr_t)pages % RT_HUGE_PAGE;
    if (before)
        munmap(pages, before);
    munmap(pages + before + size, slack - before);
    madvise(pages + before, size, MADV_HUGEPAGE);
    return pages + before;
}

void rt_pages_free(void *pages, size_t size)
{
    if (pages)
        munmap(pages, size);
}
