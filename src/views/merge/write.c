#include "base/error.h"
#include "callstack/sampled_stacks.h"
#include "flow/fast/shard_plan.h"
#include "flow/flow.h"
#include "recording/recording.h"
#include "shard/file.h"
#include "shard/found_files.h"
#include "shard/label.h"
#include "shard/results.h"
#include "views/profile/profile.h"

static uint64_t flawed_stacks(const struct retread_stacks *stacks)
{
    uint64_t count = stacks->damaged;

    RT_EACH (group, &stacks->groups)
        if (rt_stacks_end_early(group))
            count += group->count;
    return count;
}

static void encode_flaws(struct rt_encoder *encoder, const struct retread_recording *recording,
                         const struct retread_shard *shard)
{
    __attribute__((cleanup(rt_gap_summary_release))) struct rt_gap_summary gaps = { 0 };

    rt_encode(encoder, recording->warnings.count);
    RT_EACH (warning, &recording->warnings)
        rt_encode_text(encoder, warning->message);
    encoder->out_of_memory |= shard->flow && !rt_gap_summary_add_flow(&gaps, shard->flow);
    rt_gaps_encode(encoder, &gaps);
    rt_encode(encoder, shard->stacks ? flawed_stacks(shard->stacks) : 0);
}

enum retread_status retread_shard_write(const struct retread_shard *shard, FILE *stream,
                                        struct retread_error *error)
{
    __attribute__((cleanup(rt_encoder_release))) struct rt_encoder encoder = { 0 };
    struct retread_shard ours;
    struct rt_shard_label label;

    RT_REQUIRE(shard && stream, error);
    RT_TRY(rt_copy_options(&ours, sizeof ours, shard, error));
    RT_REQUIRE(!ours.flow != !ours.stacks &&
                   !!ours.stats + !!ours.profile + !!ours.coverage + !!ours.pgo == 1,
               error);
    RT_REQUIRE(ours.notes || !ours.note_count, error);

    const struct retread_recording *recording = ours.flow ? ours.flow->recording : ours.stacks->recording;
    RT_TRY(
        rt_label_make(&label, recording, ours.flow ? &ours.flow->options : &ours.stacks->selection, error));
    label.kind = ours.stats     ? RT_RESULT_STATS
                 : ours.profile ? RT_RESULT_PROFILE
                 : ours.pgo     ? RT_RESULT_PGO
                                : RT_RESULT_COVERAGE;
    if (ours.profile && ours.profile->has_stacks_of_flow)
        label.rules = RT_SHARD_RULES_FOR_STACKS_AND_TIME;
    rt_label_encode(&encoder, &label);

    rt_encode(&encoder, ours.note_count);
    for (size_t i = 0; i < ours.note_count; i++) {
        RT_REQUIRE(ours.notes[i], error);
        rt_encode_text(&encoder, ours.notes[i]);
    }
    rt_found_files_encode(&encoder, retread_recording_image(recording));
    encode_flaws(&encoder, recording, &ours);
    if (ours.stats)
        rt_stats_encode(&encoder, ours.stats);
    else if (ours.profile)
        rt_profile_encode(&encoder, ours.profile);
    else if (ours.pgo)
        rt_pgo_encode(&encoder, ours.pgo);
    else
        rt_coverage_encode(&encoder, ours.coverage);
    RT_TRY(retread_image_check(retread_recording_image(recording), error));
    return rt_shard_file_write(&encoder, stream, error);
}
