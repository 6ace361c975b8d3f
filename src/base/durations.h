/* Times for people to read. */
#ifndef RT_BASE_DURATIONS_H
#define RT_BASE_DURATIONS_H

#include <stdint.h>

struct rt_time_text {
    char text[32];
};

/* Such as "850 ns" or "1.250 ms". */
struct rt_time_text rt_duration_text(uint64_t nanoseconds);
/* Seconds with nine decimals, as --time takes them. */
struct rt_time_text rt_moment_text(uint64_t nanoseconds);

#endif
