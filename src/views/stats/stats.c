#include "views/stats/stats.h"

#include "base/error.h"
#include "flow/flow.h"

enum retread_status retread_stats_create(struct retread_stats **stats, struct retread_error *error)
{
    RT_REQUIRE(stats, error);
    *stats = calloc(1, sizeof **stats);
    return *stats ? RETREAD_OK : rt_fail_memory(error);
}

void retread_stats_destroy(struct retread_stats *stats)
{
    if (!stats)
        return;
    rt_gap_summary_release(&stats->gaps);
    RT_RELEASE(&stats->tids);
    free(stats);
}

enum retread_status retread_stats_add_flow(struct retread_stats *stats,
                                           const struct retread_recording *recording,
                                           struct retread_flow *flow, struct retread_error *error)
{
    RT_REQUIRE(stats && recording && flow, error);
    const struct retread_counts *counts;
    RT_TRY(retread_flow_count(flow, &counts, error));

    stats->instructions += counts->instructions;
    stats->conditionals += counts->conditionals;
    stats->calls += counts->calls;
    stats->returns += counts->returns;
    stats->trace_bytes += flow->shard_plan.bytes;
    stats->threads += counts->tid_count;
    stats->timed |= retread_flow_is_timed(flow);
    stats->emulated |= retread_recording_flags(recording) & RETREAD_RECORDING_EMULATED;

    stats->tids.count = 0;
    for (size_t i = 0; i < counts->tid_count; i++)
        if (!RT_PUSH(&stats->tids, counts->tids[i]))
            return rt_fail_memory(error);
    return rt_gap_summary_add_flow(&stats->gaps, flow)
               ? retread_image_check(retread_recording_image(recording), error)
               : rt_fail_memory(error);
}
