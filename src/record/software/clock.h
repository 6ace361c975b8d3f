/*
 * From TSC values to CLOCK_MONOTONIC, by straight lines between readings of both. Each line starts where the
 * last one ended, so a TSC value gives the same time whenever it is asked for, and times keep their order.
 */
#ifndef RT_RECORD_SOFTWARE_CLOCK_H
#define RT_RECORD_SOFTWARE_CLOCK_H

#include "base/util.h"

enum { RT_TSC_LINES = 64, RT_TSC_RATE_BITS = 32 };

struct rt_tsc_line {
    uint64_t tsc, time;
    uint64_t rate; /* nanoseconds for each tick, in fixed point */
};

struct rt_tsc_clock {
    struct rt_tsc_line latest;
    struct rt_tsc_line earlier[RT_TSC_LINES]; /* by number modulo RT_TSC_LINES */
    uint64_t line_count;
    struct rt_tsc_line start, reading; /* the first reading, and the last */
};

void rt_tsc_clock_start(struct rt_tsc_clock *clock);
/* Call it before the first conversion, and then often. It starts a new line when one is due. */
void rt_tsc_clock_adjust(struct rt_tsc_clock *clock);

uint64_t rt_tsc_clock_earlier_time(const struct rt_tsc_clock *clock, uint64_t tsc);

static inline uint64_t rt_tsc_line_span(const struct rt_tsc_line *line, uint64_t ticks)
{
    return (uint64_t)((unsigned __int128)ticks * line->rate >> RT_TSC_RATE_BITS);
}

static inline uint64_t rt_tsc_clock_time(const struct rt_tsc_clock *clock, uint64_t tsc)
{
    if (RT_UNLIKELY(tsc < clock->latest.tsc))
        return rt_tsc_clock_earlier_time(clock, tsc);
    return clock->latest.time + rt_tsc_line_span(&clock->latest, tsc - clock->latest.tsc);
}

static inline uint64_t rt_tsc_clock_now(const struct rt_tsc_clock *clock)
{
    return rt_tsc_clock_time(clock, __builtin_ia32_rdtsc());
}

/* How many ticks pass in so many nanoseconds. */
uint64_t rt_tsc_clock_ticks(const struct rt_tsc_clock *clock, uint64_t nanoseconds);

#endif
