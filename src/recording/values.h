/* The arguments and results that breakpoints took during a hardware recording. */
#ifndef RT_RECORDING_VALUES_H
#define RT_RECORDING_VALUES_H

#include <retread/recording.h>

#include "recording/perf/format.h"

struct rt_probed_values {
    int32_t tid;
    uint32_t order; /* in the file */
    uint64_t time, address;
    struct rt_perf_values taken;
};

/* Puts them in order of thread and time, once all have been read. */
void rt_probed_values_sort(struct retread_recording *recording);

/*
 * A thread was interrupted before the instruction at `address`. If a breakpoint did that, returns the number
 * of values that it took, which start at *first.
 */
size_t rt_probed_values_find(const struct retread_recording *recording, int32_t tid, uint64_t time,
                             uint64_t address, const struct rt_probed_values **first);

#endif
