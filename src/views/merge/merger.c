#include "base/error.h"
#include "shard/file.h"
#include "shard/results.h"
#include "shard/shard_set.h"
#include "views/coverage/coverage.h"
#include "views/pgo/pgo.h"
#include "views/profile/shard_chain.h"
#include "views/stats/stats.h"

typedef RT_ARRAY(const char *) texts;

/* A profile that can be added only after those of the shards before it. */
struct linked_profile {
    size_t recording;
    uint32_t shard;
    struct retread_profile *profile;
};

struct retread_merger {
    struct rt_shard_set set;
    struct retread_stats *stats; /* it also keeps the gaps of the others */
    struct retread_profile *profile;
    RT_ARRAY(struct linked_profile) linked;
    struct retread_coverage *coverage;
    struct retread_pgo *pgo;
    texts notes, warnings;
    struct rt_arena arena;
    RT_ARRAY(struct retread_merged_gaps) gaps;
    struct retread_merged merged;
    bool is_closed;
};

enum retread_status retread_merger_create(struct retread_merger **merger, struct retread_error *error)
{
    RT_REQUIRE(merger, error);
    RT_AUTO_FREE struct retread_merger *made = calloc(1, sizeof *made);
    if (!made)
        return rt_fail_memory(error);
    RT_TRY(retread_stats_create(&made->stats, error));
    *merger = RT_TAKE(made);
    return RETREAD_OK;
}

void retread_merger_destroy(struct retread_merger *merger)
{
    if (!merger)
        return;
    rt_shard_set_release(&merger->set);
    retread_stats_destroy(merger->stats);
    retread_profile_destroy(merger->profile);
    RT_EACH (linked, &merger->linked)
        retread_profile_destroy(linked->profile);
    RT_RELEASE(&merger->linked);
    retread_coverage_destroy(merger->coverage);
    retread_pgo_destroy(merger->pgo);
    RT_RELEASE(&merger->notes);
    RT_RELEASE(&merger->warnings);
    RT_RELEASE(&merger->gaps);
    rt_arena_release(&merger->arena);
    free(merger);
}

static enum retread_status status_of(const struct rt_decoder *decoder, const char *file,
                                     struct retread_error *error)
{
    size_t offset = RT_SHARD_HEADER_SIZE + decoder->flaw_position;

    if (decoder->flaw)
        return rt_fail_at(error, RETREAD_ERR_FORMAT, offset,
                          "%s: offset 0x%zx: the shard is damaged: %s; run that shard again", file, offset,
                          decoder->flaw);
    return decoder->out_of_memory ? rt_fail_memory(error) : RETREAD_OK;
}

static enum retread_status finish_decoding(struct rt_decoder *decoder, const char *file,
                                           struct retread_error *error)
{
    decoder->last_position = decoder->reader.position;
    rt_decoder_expect(decoder, !rt_reader_left(&decoder->reader), "more follows its result");
    return status_of(decoder, file, error);
}

/* `kept` may be NULL. */
static void decode_texts(struct retread_merger *merger, struct rt_decoder *decoder, texts *kept)
{
    RT_DECODE_EACH (decoder) {
        const char *text = rt_decode_text(decoder);
        if (kept)
            rt_decoder_has(decoder,
                           (text = rt_arena_text(&merger->arena, text, strlen(text))) && RT_PUSH(kept, text));
    }
}

static enum retread_status refuse_options(const struct retread_merger *merger, const char *file,
                                          const char *option, struct retread_error *error)
{
    return rt_fail(error, RETREAD_ERR_MISMATCH,
                   "%s: mismatched: it differs from %s in %s; make all shards with the same options", file,
                   merger->set.recordings.items[0].file, option);
}

static enum retread_status add_profile(struct retread_merger *merger, const char *file,
                                       struct retread_profile **profile, struct retread_error *error)
{
    const struct retread_profile_options *ours = &merger->profile->options, *theirs = &(*profile)->options;
    bool are_flat = ours->detail == RETREAD_PROFILE_FLAT, is_flat = theirs->detail == RETREAD_PROFILE_FLAT;
    const char *option = are_flat != is_flat                ? "--flat"
                         : ours->weight != theirs->weight   ? "--weight"
                         : ours->inlined != theirs->inlined ? "--inline"
                         : ours->detail != theirs->detail   ? "--format"
                         : ours->by != theirs->by           ? "--by or --format"
                                                            : NULL;
    if (option)
        return refuse_options(merger, file, option, error);
    /* Rows that one side has joined cannot be parted again, so that side becomes the sum. */
    if ((*profile)->joins_namesakes && !merger->profile->joins_namesakes) {
        struct retread_profile *sum = merger->profile;
        merger->profile = *profile;
        *profile = sum;
    }
    return retread_profile_merge(merger->profile, *profile, error);
}

static enum retread_status add_coverage(struct retread_merger *merger, const char *file,
                                        const struct retread_coverage *coverage, struct retread_error *error)
{
    const struct retread_coverage *ours = merger->coverage;
    bool same_modules = ours->wanted.count == coverage->wanted.count;

    for (size_t i = 0; same_modules && i < ours->wanted.count; i++)
        same_modules = !strcmp(ours->wanted.items[i].name, coverage->wanted.items[i].name);
    if (!same_modules || ours->detail != coverage->detail)
        return refuse_options(merger, file, same_modules ? "--format" : "--module", error);
    return retread_coverage_merge(merger->coverage, coverage, error);
}

/* Keeps the profile for later, and leaves an empty one with its options in its place. */
static enum retread_status set_aside(struct retread_merger *merger, struct linked_profile linked,
                                     struct retread_profile **profile, struct retread_error *error)
{
    if (!RT_PUSH(&merger->linked, linked))
        return rt_fail_memory(error);
    return retread_profile_create(&linked.profile->options, profile, error);
}

static int compare_linked(const void *left, const void *right)
{
    const struct linked_profile *a = left, *b = right;
    return RT_ORDER(a->recording, b->recording) ?: RT_ORDER(a->shard, b->shard);
}

static enum retread_status add_linked_profiles(struct retread_merger *merger, struct retread_error *error)
{
    struct rt_shard_chain chain = { 0 };
    enum retread_status status = RETREAD_OK;

    RT_SORT(&merger->linked, compare_linked);
    for (size_t i = 0; i < merger->linked.count && !status; i++) {
        struct linked_profile *linked = &merger->linked.items[i];
        if (i && linked->recording != linked[-1].recording)
            chain.frames.count = 0;
        status = rt_shard_chain_add(&chain, merger->profile, linked->profile);
        retread_profile_destroy(RT_TAKE(linked->profile));
        if (status == RETREAD_ERR_MISMATCH)
            status =
                rt_fail(error, status,
                        "%s: its call stacks do not go on from those of the shard before it; run that shard "
                        "again with --stand-alone",
                        rt_shard_file_name(&merger->set.recordings.items[linked->recording], linked->shard));
        else if (status)
            status = rt_fail_memory(error);
    }
    RT_RELEASE(&chain.frames);
    return status;
}

/* The first profile or coverage becomes the sum. */
static enum retread_status add_result(struct retread_merger *merger, struct rt_decoder *decoder,
                                      const char *file, struct rt_sharded_recording *recording,
                                      uint32_t shard, struct retread_error *error)
{
    enum rt_result_kind kind = recording->label.kind;
    struct retread_profile *profile = kind == RT_RESULT_PROFILE ? rt_profile_decode(decoder) : NULL;
    struct retread_coverage *coverage = kind == RT_RESULT_COVERAGE ? rt_coverage_decode(decoder) : NULL;
    struct retread_pgo *pgo = kind == RT_RESULT_PGO ? rt_pgo_decode(decoder) : NULL;

    if (kind == RT_RESULT_STATS)
        rt_stats_decode(decoder, merger->stats, &recording->tids);
    enum retread_status status = finish_decoding(decoder, file, error);
    if (status == RETREAD_OK && profile && profile->links)
        status = set_aside(
            merger, (struct linked_profile){ recording - merger->set.recordings.items, shard, profile },
            &profile, error);
    if (status == RETREAD_OK && merger->profile)
        status = add_profile(merger, file, &profile, error);
    if (status == RETREAD_OK && merger->coverage)
        status = add_coverage(merger, file, coverage, error);
    if (status == RETREAD_OK && merger->pgo)
        status = retread_pgo_merge(merger->pgo, pgo, error);
    merger->pgo = merger->pgo ?: RT_TAKE(pgo);
    merger->profile = merger->profile ?: RT_TAKE(profile);
    merger->coverage = merger->coverage ?: RT_TAKE(coverage);
    retread_profile_destroy(profile);
    retread_coverage_destroy(coverage);
    retread_pgo_destroy(pgo);
    return status;
}

static enum retread_status add_stream(struct retread_merger *merger, FILE *stream, const char *file,
                                      struct retread_error *error)
{
    RT_AUTO_FREE uint8_t *body = NULL;
    struct rt_sharded_recording *recording;
    size_t size;
    uint32_t version;

    RT_TRY(rt_shard_file_read(stream, file, &body, &size, &version, error));
    __attribute__((cleanup(rt_decoder_release))) struct rt_decoder decoder =
        rt_decoder_of(body, size, version);
    struct rt_shard_label label = rt_label_decode(&decoder);
    bool is_first = !merger->set.recordings.count;

    RT_TRY(status_of(&decoder, file, error));
    RT_TRY(rt_shard_set_add(&merger->set, file, &label, &recording, error));
    merger->stats->emulated |= label.emulated;
    decode_texts(merger, &decoder, is_first ? &merger->notes : NULL);
    RT_TRY(rt_found_files_decode(&decoder, rt_shard_file_name(recording, label.shard),
                                 &recording->found_files, error));
    decode_texts(merger, &decoder, recording->files.count == 1 ? &merger->warnings : NULL);
    rt_gaps_decode(&decoder, label.name, &merger->stats->gaps);
    merger->merged.flawed_stacks += rt_decode(&decoder);
    return add_result(merger, &decoder, file, recording, label.shard, error);
}

enum retread_status retread_merger_add(struct retread_merger *merger, const char *path,
                                       struct retread_error *error)
{
    RT_REQUIRE(merger && path && !merger->is_closed, error);
    bool is_piped = !strcmp(path, "-");
    FILE *stream = is_piped ? stdin : fopen(path, "rbe");
    enum retread_status status = stream
                                     ? add_stream(merger, stream, is_piped ? "standard input" : path, error)
                                     : rt_fail_errno(error, "%s: cannot open the shard", path);

    if (stream && !is_piped)
        fclose(stream);
    merger->is_closed = status != RETREAD_OK;
    return status;
}

/* As in the counts of a flow, the unknown thread counts only if there is no other. */
static uint64_t count_threads(const struct rt_shard_set *set)
{
    uint64_t count = 0;

    RT_EACH (recording, &set->recordings)
        count +=
            recording->tids.count - (recording->tids.count > 1 && rt_map_find(&recording->tids, UINT32_MAX));
    return count;
}

static bool is_empty(const struct retread_merger *merger)
{
    return !(merger->stats->instructions || merger->stats->gaps.groups.count ||
             (merger->profile && merger->profile->rows.count) || (merger->pgo && merger->pgo->path) ||
             (merger->coverage && merger->coverage->modules.count));
}

enum retread_status retread_merger_finish(struct retread_merger *merger, const struct retread_merged **merged,
                                          struct retread_error *error)
{
    RT_REQUIRE(merger && merged && merger->set.recordings.count && !merger->is_closed, error);
    RT_TRY(rt_shard_set_check_complete(&merger->set, error));

    struct retread_stats *stats = merger->stats;
    merger->is_closed = true;
    RT_TRY(add_linked_profiles(merger, error));
    stats->threads = count_threads(&merger->set);
    rt_gap_summary_sort(&stats->gaps);
    RT_EACH (group, &stats->gaps.groups)
        if (!RT_PUSH(&merger->gaps, (struct retread_merged_gaps){ group->count, group->file, group->recording,
                                                                  group->text }))
            return rt_fail_memory(error);

    if (merger->coverage) {
        merger->coverage->is_excerpt |=
            merger->set.recordings.items[0].label.selects || merger->warnings.count;
        RT_EACH (group, &stats->gaps.groups)
            merger->coverage->gaps += group->count;
    }
    merger->merged = (struct retread_merged){
        .stats = merger->profile || merger->coverage || merger->pgo ? NULL : stats,
        .profile = merger->profile,
        .coverage = merger->coverage,
        .pgo = merger->pgo,
        .profile_options = merger->profile ? &merger->profile->options : NULL,
        .coverage_detail = merger->coverage ? merger->coverage->detail : RETREAD_COVERAGE_SOURCE,
        .recording_count = merger->set.recordings.count,
        .emulated = stats->emulated,
        .selected_nothing = merger->set.recordings.items[0].label.selects && is_empty(merger),
        .notes = merger->notes.items,
        .note_count = merger->notes.count,
        .warnings = merger->warnings.items,
        .warning_count = merger->warnings.count,
        .gaps = merger->gaps.items,
        .gap_count = merger->gaps.count,
        .flawed_stacks = merger->merged.flawed_stacks,
    };
    *merged = &merger->merged;
    return RETREAD_OK;
}
