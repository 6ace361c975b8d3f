#include "recording/span.h"

#include "base/util.h"
#include "recording/store.h"

#include <sys/mman.h>
#include <sys/stat.h>

/* In order of time, samples hop back and forth between the buffers of the processors. */
enum { BEHIND = 8 << 20, SPAN_SIZE = 96 << 20, LARGE_RECORD = 1024, MISSES_TO_MOVE = 32 };

void rt_file_span_follow(struct rt_file_span *span, const struct rt_store *store, uint64_t place, size_t size)
{
    const struct rt_stored_file *file = rt_store_file(store, place);
    uint64_t offset = rt_place_offset(place), first = offset > BEHIND ? (offset / BEHIND - 1) * BEHIND : 0;
    struct stat status;

    if (size < LARGE_RECORD || file->memory || rt_file_span_find(span, place, size) ||
        ++span->misses < MISSES_TO_MOVE)
        return;
    rt_file_span_release(span);
    if (offset >= file->size || fstat(file->fd, &status) ||
        (uint64_t)status.st_size < file->base + file->size)
        return;

    /* A part of a bundle need not start at a page. */
    size_t length = RT_MIN(file->size - first, (uint64_t)SPAN_SIZE), extra = file->base % getpagesize();
    uint8_t *pages = mmap(NULL, extra + length, PROT_READ, MAP_SHARED, file->fd, file->base + first - extra);
    if (pages != MAP_FAILED)
        *span = (struct rt_file_span){ place - offset + first, length, pages + extra };
}

void rt_file_span_release(struct rt_file_span *span)
{
    size_t extra = (uintptr_t)span->bytes % getpagesize();

    if (span->bytes)
        munmap(span->bytes - extra, extra + span->size);
    *span = (struct rt_file_span){ 0 };
}
