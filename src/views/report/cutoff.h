#ifndef RT_VIEWS_REPORT_CUTOFF_H
#define RT_VIEWS_REPORT_CUTOFF_H

#include <stdint.h>

/* Finds, in one pass, a `least` that at most `room` of the values reach. Zero it and set `room`. */
struct rt_cutoff {
    uint64_t room, least;
    uint64_t kept;
    unsigned first_bucket;
    uint64_t buckets[64 * 32];
};

void rt_cutoff_add(struct rt_cutoff *cutoff, uint64_t value);

#endif
