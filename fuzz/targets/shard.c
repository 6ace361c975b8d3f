/*
 * Shards, end to end: they are merged, and the result is written in each format. A body's size of 0 is put
 * right, and its checksum is 0 when it is right: see confine.c.
 */
#include "fuzz.h"

#include <retread/shard.h>

#include "shard/file.h"
#include "views.h"

#define MAGIC "retread-shard"

static void write_profile(struct retread_profile *profile)
{
    for (enum retread_profile_format format = 0; format <= RETREAD_PROFILE_CALLGRIND; format++)
        WORKS(retread_profile_write(profile, format, 0, fuzz_sink(), &error));
}

/* As `retread merge` does for a format that needs less than the shards keep. */
static void write_plainer_profile(const struct retread_merged *merged)
{
    struct retread_profile_options options = *merged->profile_options;
    struct retread_profile *profile;

    options.detail = options.detail == RETREAD_PROFILE_STACKS ? RETREAD_PROFILE_TOTALS : options.detail;
    options.by = options.by == RETREAD_BY_LINE ? RETREAD_BY_FUNCTION : options.by;
    MUST(retread_profile_create(&options, &profile, &error));
    MUST(retread_profile_merge(profile, merged->profile, &error));
    MUST(retread_profile_write(profile, RETREAD_PROFILE_JSON, 0, fuzz_sink(), &error));
    retread_profile_destroy(profile);
}

static void write_merged(const struct retread_merged *merged)
{
    REQUIRE(!!merged->stats + !!merged->profile + !!merged->coverage + !!merged->pgo == 1);
    for (size_t i = 0; i < merged->note_count; i++)
        fputs(merged->notes[i], fuzz_sink());
    for (size_t i = 0; i < merged->warning_count; i++)
        fputs(merged->warnings[i], fuzz_sink());
    for (const struct retread_merged_gaps *gaps = merged->gaps;
         gaps && gaps < merged->gaps + merged->gap_count; gaps++)
        fprintf(fuzz_sink(), "%s %s %s", gaps->file ?: "", gaps->recording, gaps->first);

    for (enum retread_stats_format format = 0; merged->stats && format <= RETREAD_STATS_JSON; format++)
        MUST(retread_stats_write(merged->stats, format, fuzz_sink(), &error));
    for (struct retread_coverage_view view = { sizeof view };
         merged->coverage && view.format <= RETREAD_COVERAGE_JSON; view.format++)
        WORKS(retread_coverage_write(merged->coverage, &view, fuzz_sink(), &error));
    for (enum retread_pgo_format format = 0; merged->pgo && format <= RETREAD_PGO_BOLT; format++)
        WORKS(retread_pgo_write(merged->pgo, format, fuzz_sink(), &error));
    if (merged->profile) {
        write_plainer_profile(merged);
        write_profile(merged->profile);
        fuzz_diff(merged->profile);
    }
}

static bool add(struct retread_merger *merger, const uint8_t *bytes, size_t size)
{
    RT_AUTO_FREE char *shard = fuzz_text(bytes, size);
    uint64_t body_size = size - RT_SHARD_HEADER_SIZE;
    size_t field = RT_SHARD_HEADER_SIZE - sizeof body_size;

    if (size >= RT_SHARD_HEADER_SIZE && !rt_load(shard + field, sizeof body_size))
        memcpy(shard + field, &body_size, sizeof body_size);
    return WORKS(retread_merger_add(merger, fuzz_file("input.shard", shard, size), &error));
}

void fuzz_one(const uint8_t *bytes, size_t size)
{
    const struct retread_merged *merged;
    struct retread_merger *merger;
    bool fits = size;

    MUST(retread_merger_create(&merger, &error));
    for (const uint8_t *end = bytes + size, *next; fits && bytes < end; bytes = next) {
        next = memmem(bytes + 1, end - bytes - 1, MAGIC, strlen(MAGIC)) ?: end;
        fits = add(merger, bytes, next - bytes);
    }
    if (fits && WORKS(retread_merger_finish(merger, &merged, &error)))
        write_merged(merged);
    retread_merger_destroy(merger);
}
