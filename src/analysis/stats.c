#include "analysis/stats.h"

#include "base/error.h"

#include <string.h>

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
    RT_RELEASE(&stats->gap_groups);
    rt_arena_release(&stats->texts);
    free(stats);
}

static bool add_gaps(struct retread_stats *stats, const struct retread_gap_group *group)
{
    const char *path = group->first.binary ? retread_binary_path(group->first.binary) : NULL;
    const char *file = path ? rt_arena_text(&stats->texts, path, strlen(path)) : NULL;

    stats->gaps += group->count;
    return !path == !file &&
           RT_PUSH(&stats->gap_groups, (struct rt_stats_gaps){ group->first.cause, file, group->count });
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
    stats->threads += counts->tid_count;
    stats->timed |= retread_flow_is_timed(flow);
    stats->emulated |= retread_recording_flags(recording) & RETREAD_RECORDING_EMULATED;

    const struct retread_stretch *stretch;
    for (size_t i = 0; (stretch = retread_recording_stretch(recording, i)); i++)
        stats->trace_bytes += stretch->size;
    const struct retread_gap_group *group;
    for (size_t i = 0; (group = retread_flow_gaps(flow, i)); i++)
        if (!add_gaps(stats, group))
            return rt_fail_memory(error);
    return RETREAD_OK;
}
