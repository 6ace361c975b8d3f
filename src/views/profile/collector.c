#include "views/profile/collector.h"

#include "base/error.h"
#include "flow/flow.h"

static bool needs_paths(const struct retread_profile_options *options)
{
    return options->detail == RETREAD_PROFILE_STACKS || options->by != RETREAD_BY_FUNCTION ||
           options->inlined;
}

static bool replay_batch(void *context, struct rt_replay *replay, const struct rt_batch *batch, void **result)
{
    const struct rt_profile_collector *collector = context;
    struct retread_profile_options options = collector->profile->options;
    struct rt_profile_part *part = &collector->parts[replay->worker];

    (void)result;
    options.size = sizeof options;
    if (!part->sites.profile && retread_profile_create(&options, &part->sites.profile, NULL))
        return false;
    part->sites.functions = replay->functions;
    if (collector->profile->keeps_edges)
        return rt_profile_replay_call_graph(part, replay, batch);
    /* A total cannot be added up before it is known whether the function is among the callers too. */
    bool has_stand_ins = collector->shard_stacks && collector->shard_stacks->is_relative;
    return (needs_paths(&options) || has_stand_ins ? rt_profile_replay_paths
                                                   : rt_profile_replay_totals)(part, replay, batch);
}

static void release_parts(void *context)
{
    const struct rt_profile_collector *collector = context;

    for (struct rt_profile_part *part = collector->parts; part < collector->parts + collector->part_count;
         part++) {
        retread_profile_destroy(part->sites.profile);
        rt_sites_release(&part->sites);
        RT_RELEASE(&part->tallies);
        rt_block_weights_release(&part->blocks);
        free(part->known_edges);
        free(part->known_children);
        RT_RELEASE(&part->pieces);
        RT_RELEASE(&part->pieces_of_block);
        *part = (struct rt_profile_part){ 0 };
    }
}

bool rt_profile_collector_open(struct rt_profile_collector *collector, const struct retread_flow *flow,
                               struct rt_view *view)
{
    size_t count = rt_pass_workers(flow);

    collector->parts = aligned_alloc(_Alignof(struct rt_profile_part), count * sizeof *collector->parts);
    if (!collector->parts)
        return false;
    memset(collector->parts, 0, count * sizeof *collector->parts);
    collector->part_count = count;
    *view = (struct rt_view){ collector, replay_batch, .start_over = release_parts };
    return true;
}

/* A large tree of paths is not worth copying. */
static bool take_over(struct retread_profile *profile, struct retread_profile *other)
{
    struct retread_profile empty = *profile;

    if (profile->rows.count || profile->sample_sites || profile->joins_namesakes)
        return false;
    *profile = *other;
    *other = empty;
    profile->emulated = empty.emulated;
    profile->keeps_edges = empty.keeps_edges;
    return true;
}

enum retread_status rt_profile_collector_finish(struct rt_profile_collector *collector,
                                                struct retread_flow *flow, struct retread_error *error)
{
    struct retread_profile *profile = collector->profile;
    struct rt_functions *functions = rt_pass_functions(flow);

    for (struct rt_profile_part *part = collector->parts; part < collector->parts + collector->part_count;
         part++) {
        if (!part->sites.profile)
            continue;
        part->sites.functions = functions;
        if (!functions || !rt_profile_add_tallies(part) || !rt_profile_add_blocks(part, flow->code))
            return rt_fail_memory(error);
        if (!take_over(profile, part->sites.profile))
            RT_TRY(retread_profile_merge(profile, part->sites.profile, error));
    }
    profile->is_sorted = false;
    profile->emulated |= profile->options.weight == RETREAD_WEIGHT_TIME &&
                         retread_recording_flags(flow->recording) & RETREAD_RECORDING_EMULATED;
    return RETREAD_OK;
}

void rt_profile_collector_release(struct rt_profile_collector *collector)
{
    if (collector->parts)
        release_parts(collector);
    free(collector->parts);
}

struct rt_piece_range rt_profile_cut_block(struct rt_profile_part *part, const struct retread_block *block)
{
    if (!RT_EXTEND(&part->pieces_of_block, (size_t)block->id + 1) ||
        !RT_RESERVE(&part->pieces, part->pieces.count + RETREAD_BLOCK_MAX_INSTRUCTIONS))
        return (struct rt_piece_range){ 0 };

    struct rt_piece_range range = {
        part->pieces.count, rt_block_pieces(&part->sites, block, part->pieces.items + part->pieces.count)
    };
    part->pieces.count += range.count;
    return part->pieces_of_block.items[block->id] = range;
}
