#include "base/durations.h"

#include <inttypes.h>
#include <stdio.h>

struct rt_time_text rt_duration_text(uint64_t nanoseconds)
{
    static const char *const units[] = { "us", "ms", "s" };
    struct rt_time_text result;
    uint64_t thousandths = nanoseconds;
    int unit = 0;

    for (; unit < 2 && thousandths >= 1000000; unit++)
        thousandths /= 1000;
    if (nanoseconds < 1000)
        snprintf(result.text, sizeof result.text, "%" PRIu64 " ns", nanoseconds);
    else
        snprintf(result.text, sizeof result.text, "%" PRIu64 ".%03u %s", thousandths / 1000,
                 (unsigned)(thousandths % 1000), units[unit]);
    return result;
}

struct rt_time_text rt_moment_text(uint64_t nanoseconds)
{
    struct rt_time_text result;
    snprintf(result.text, sizeof result.text, "%" PRIu64 ".%09u", nanoseconds / 1000000000,
             (unsigned)(nanoseconds % 1000000000));
    return result;
}
