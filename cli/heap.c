/*
 * A view of a long trace would spend a tenth of its time on page faults. So the heap starts with room in huge
 * pages, all threads use it, and freed memory stays in it.
 */
#include "heap.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum { LONG_TRACE = 4 << 20, ROOM = 96 << 20, LARGEST_BLOCK = 16 << 20, USUAL_TOP_PAD = 128 << 10 };

static bool is_long(const struct retread_recording *recording)
{
    const struct retread_stretch *stretch;
    uint64_t size = 0;

    for (size_t i = 0; size <= LONG_TRACE && (stretch = retread_recording_stretch(recording, i)); i++)
        size += stretch->size;
    return size > LONG_TRACE;
}

/* Unused room would count against such a limit. */
static bool is_limited(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) || limit.rlim_cur != RLIM_INFINITY;
}

void cli_prepare_heap(const struct retread_recording *recording)
{
    if (!is_long(recording) || is_limited(RLIMIT_DATA) || is_limited(RLIMIT_AS))
        return;
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, LARGEST_BLOCK);
    mallopt(M_TRIM_THRESHOLD, 2 * ROOM);

    char *start = sbrk(0);
    mallopt(M_TOP_PAD, ROOM);
    void *volatile block = malloc(LARGEST_BLOCK / 2); /* to grow the heap */
    free(block);
    mallopt(M_TOP_PAD, USUAL_TOP_PAD);
    madvise(start, (char *)sbrk(0) - start, MADV_HUGEPAGE);
}
