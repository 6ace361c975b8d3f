#include "record/software/clock.h"

#include "base/clock.h"

enum { SHORTEST_LINE = 100 * 1000, LONGEST_LINE = 1000 * 1000 * 1000, TRIES = 5 };

/* Of several readings, the one that was least disturbed. */
static struct rt_tsc_line read_both(void)
{
    struct rt_tsc_line best = { 0 };
    uint64_t shortest = UINT64_MAX;

    for (int i = 0; i < TRIES; i++) {
        uint64_t before = __builtin_ia32_rdtsc(), time = rt_monotonic_time();
        __builtin_ia32_lfence();
        uint64_t took = __builtin_ia32_rdtsc() - before;
        if (took < shortest) {
            shortest = took;
            best = (struct rt_tsc_line){ before + took / 2, time };
        }
    }
    return best;
}

static uint64_t scale(uint64_t value, uint64_t numerator, uint64_t denominator)
{
    unsigned __int128 result = (unsigned __int128)value * numerator / RT_MAX(denominator, 1);
    return (uint64_t)RT_MIN(result, UINT64_MAX);
}

static uint64_t rate_between(struct rt_tsc_line earlier, struct rt_tsc_line later)
{
    return scale(later.time - earlier.time, 1ULL << RT_TSC_RATE_BITS, later.tsc - earlier.tsc);
}

void rt_tsc_clock_start(struct rt_tsc_clock *clock)
{
    *clock = (struct rt_tsc_clock){ .start = read_both() };
}

static void draw_first_line(struct rt_tsc_clock *clock)
{
    do
        clock->reading = read_both();
    while (clock->reading.time - clock->start.time < SHORTEST_LINE);
    clock->latest = clock->start;
    clock->latest.rate = rate_between(clock->start, clock->reading);
}

/* Lines double in length, up to a second. Each is tilted to make up the error so far within a second. */
void rt_tsc_clock_adjust(struct rt_tsc_clock *clock)
{
    uint64_t length = RT_MIN(clock->reading.time - clock->start.time, LONGEST_LINE);

    if (!clock->latest.rate) {
        draw_first_line(clock);
        return;
    }
    if (rt_monotonic_time() < clock->reading.time + length)
        return;

    struct rt_tsc_line now = read_both();
    if (now.tsc <= clock->reading.tsc)
        return;
    uint64_t shown = rt_tsc_clock_time(clock, now.tsc);
    int64_t error = (int64_t)(now.time - shown), most = LONGEST_LINE / 1000;
    uint64_t corrected = LONGEST_LINE + RT_MAX(-most, RT_MIN(error, most));

    clock->earlier[clock->line_count++ % RT_TSC_LINES] = clock->latest;
    clock->latest = (struct rt_tsc_line){ now.tsc, shown,
                                          scale(rate_between(clock->reading, now), corrected, LONGEST_LINE) };
    clock->reading = now;
}

uint64_t rt_tsc_clock_earlier_time(const struct rt_tsc_clock *clock, uint64_t tsc)
{
    const struct rt_tsc_line *line = &clock->latest;

    for (uint64_t back = 1; tsc < line->tsc && back <= RT_MIN(clock->line_count, RT_TSC_LINES); back++)
        line = &clock->earlier[(clock->line_count - back) % RT_TSC_LINES];
    if (tsc >= line->tsc)
        return line->time + rt_tsc_line_span(line, tsc - line->tsc);
    uint64_t span = rt_tsc_line_span(line, line->tsc - tsc);
    return line->time - RT_MIN(span, line->time);
}

uint64_t rt_tsc_clock_ticks(const struct rt_tsc_clock *clock, uint64_t nanoseconds)
{
    return scale(nanoseconds, 1ULL << RT_TSC_RATE_BITS, clock->latest.rate);
}
