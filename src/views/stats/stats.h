#ifndef RT_VIEWS_STATS_STATS_H
#define RT_VIEWS_STATS_STATS_H

#include <retread/stats.h>

#include "flow/gap_summary.h"

struct retread_stats {
    uint64_t instructions, conditionals, calls, returns, trace_bytes, threads;
    bool timed, emulated;
    struct rt_gap_summary gaps;
    RT_ARRAY(int32_t) tids; /* of the flow that was added last */
};

#endif
