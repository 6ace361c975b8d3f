/* The ring in which the kernel leaves the records of a perf event. */
#ifndef RT_RECORD_ATTACH_RING_H
#define RT_RECORD_ATTACH_RING_H

#include <retread/base.h>

#include <linux/perf_event.h>

struct rt_ring {
    struct perf_event_mmap_page *control; /* the data starts on the next page */
    size_t size;                          /* of the data */
};

/* Maps the largest ring of at most `size` bytes, a power of two, that the limits allow. */
enum retread_status rt_ring_map(struct rt_ring *ring, int fd, size_t size, struct retread_error *error);
void rt_ring_unmap(struct rt_ring *ring);

/* Takes the oldest record out. *record is NULL if there is none; the caller frees it. */
enum retread_status rt_ring_take(struct rt_ring *ring, struct perf_event_header **record,
                                 struct retread_error *error);

#endif
