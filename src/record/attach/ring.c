#include "record/attach/ring.h"

#include "base/error.h"
#include "base/util.h"

#include <sys/mman.h>

enum { PAGE = 4096, SMALLEST_RING = 128 << 10 };

enum retread_status rt_ring_map(struct rt_ring *ring, int fd, size_t size, struct retread_error *error)
{
    for (ring->size = size;; ring->size /= 2) {
        void *pages = mmap(NULL, PAGE + ring->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (pages != MAP_FAILED) {
            ring->control = pages;
            return RETREAD_OK;
        }
        if (ring->size <= SMALLEST_RING)
            return rt_fail_errno(error, "cannot lock memory for a probe's samples: raise 'ulimit -l' or the "
                                        "sysctl kernel.perf_event_mlock_kb");
    }
}

void rt_ring_unmap(struct rt_ring *ring)
{
    if (ring->control)
        munmap(ring->control, PAGE + ring->size);
    ring->control = NULL;
}

enum retread_status rt_ring_take(struct rt_ring *ring, struct perf_event_header **record,
                                 struct retread_error *error)
{
    const uint8_t *data = (const uint8_t *)ring->control + PAGE;
    uint64_t tail = ring->control->data_tail;
    size_t start = tail % ring->size;
    struct perf_event_header header;

    *record = NULL;
    if (tail == __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE))
        return RETREAD_OK;
    memcpy(&header, data + start, sizeof header);
    *record = malloc(header.size);
    if (!*record)
        return rt_fail_memory(error);
    size_t before_wrap = RT_MIN(header.size, ring->size - start);
    memcpy(mempcpy(*record, data + start, before_wrap), data, header.size - before_wrap);
    __atomic_store_n(&ring->control->data_tail, tail + header.size, __ATOMIC_RELEASE);
    return RETREAD_OK;
}
