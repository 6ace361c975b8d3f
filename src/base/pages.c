#include "base/pages.h"

#include <stdint.h>
#include <sys/mman.h>

enum { SMALL_COMMIT = 256 << 10 };

static char *map_pages(size_t size, bool aligned, int protection)
{
    size_t slack = aligned ? RT_HUGE_PAGE : 0;
    char *pages = mmap(NULL, size + slack, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return NULL;
    if (!aligned)
        return pages;

    size_t before = -(uintptr_t)pages % RT_HUGE_PAGE;
    if (before)
        munmap(pages, before);
    munmap(pages + before + size, slack - before);
    return pages + before;
}

void *rt_pages_alloc(size_t size, bool huge)
{
    char *pages = map_pages(size, huge, PROT_READ | PROT_WRITE);

    if (pages && huge)
        madvise(pages, size, MADV_HUGEPAGE);
    return pages;
}

bool rt_pages_reserve(struct rt_reservation *reservation, size_t capacity, bool huge)
{
    *reservation = (struct rt_reservation){ map_pages(capacity, true, PROT_NONE), capacity, .huge = huge };
    return reservation->start;
}

bool rt_pages_commit(struct rt_reservation *reservation, size_t size)
{
    if (size <= reservation->committed)
        return true;

    bool huge = reservation->huge || size > RT_HUGE_PAGE;
    size_t step = huge ? RT_HUGE_PAGE : SMALL_COMMIT, end = (size + step - 1) / step * step;
    char *added = (char *)reservation->start + reservation->committed;
    if (end > reservation->capacity || mprotect(added, end - reservation->committed, PROT_READ | PROT_WRITE))
        return false;
    if (huge)
        madvise(added, end - reservation->committed, MADV_HUGEPAGE);
    reservation->committed = end;
    return true;
}

void rt_pages_unreserve(struct rt_reservation *reservation)
{
    rt_pages_free(reservation->start, reservation->capacity);
    *reservation = (struct rt_reservation){ 0 };
}

void rt_pages_free(void *pages, size_t size)
{
    if (pages)
        munmap(pages, size);
}
