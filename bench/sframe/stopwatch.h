#ifndef BENCH_SFRAME_STOPWATCH_H
#define BENCH_SFRAME_STOPWATCH_H

#include <math.h>
#include <time.h>

static inline double cpu_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

/* Keeps the shortest of several runs. */
static inline void keep_best(double *best, double start, double operations)
{
    double each = (cpu_nanoseconds() - start) / operations;
    *best = each < *best ? each : *best;
}

#endif
