/* The longest waits of a run, for the timeline. */
#ifndef RT_VIEWS_REPORT_WAITS_H
#define RT_VIEWS_REPORT_WAITS_H

#include "base/array.h"
#include "base/map.h"
#include "base/writer.h"

#include <retread/waits.h>

struct rt_report_wait {
    uint64_t start, end, woken;
    uint32_t thread;
    uint32_t waker;   /* a thread + 1, or 0 */
    const char *name; /* static */
    bool never_ends;
};

/* Zero it, then set `room`. */
struct rt_report_waits {
    size_t room;
    uint64_t count;                          /* in the whole run */
    RT_ARRAY(struct rt_report_wait) longest; /* those that never end, and then by falling duration */
};

/* `threads` leads from a tid to a thread's number + 1. */
enum retread_status rt_report_waits_take(struct rt_report_waits *waits, struct retread_waits *found,
                                         const struct rt_map *threads, struct retread_error *error);

/* Writes "waits": at most so many of the longest that overlap a span. */
void rt_report_waits_write(const struct rt_report_waits *waits, uint64_t from, uint64_t to, size_t most,
                           uint64_t origin, struct rt_writer *json);

#endif
