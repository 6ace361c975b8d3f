#ifndef RT_ANALYSIS_STATS_H
#define RT_ANALYSIS_STATS_H

#include <retread/stats.h>

#include "base/arena.h"
#include "base/array.h"

struct rt_stats_gaps {
    enum retread_gap_cause cause;
    const char *file; /* may be NULL */
    uint64_t count;
};

struct retread_stats {
    uint64_t instructions, conditionals, calls, returns, gaps, trace_bytes, threads;
    bool timed, emulated;
    RT_ARRAY(struct rt_stats_gaps) gap_groups;
    struct rt_arena texts;
};

#endif
