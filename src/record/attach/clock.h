#ifndef RT_RECORD_ATTACH_CLOCK_H
#define RT_RECORD_ATTACH_CLOCK_H

#include <retread/base.h>

/* The time by which perf dates its records. No clock_gettime() gives it. */
/* `monotonic`, unless it is NULL, gets CLOCK_MONOTONIC at the same moment. */
enum retread_status rt_read_perf_clock(uint64_t *time, uint64_t *monotonic, struct retread_error *error);

#endif
