/*
 * Shards: partial results in files. Each comes from a flow, or from stacks, opened with `shard` and
 * `shard_count`. Together they give exactly what the whole recording would, with no need of it or its code.
 */
#ifndef RETREAD_SHARD_H
#define RETREAD_SHARD_H

#include <retread/coverage.h>
#include <retread/pgo.h>
#include <retread/stacks.h>
#include <retread/stats.h>

struct retread_shard {
    size_t size;
    /* What was read: one of these two. */
    struct retread_flow *flow;
    struct retread_stacks *stacks;
    /* What was filled from it, and from nothing else: one of these three, or `pgo`. */
    const struct retread_stats *stats;
    const struct retread_profile *profile;
    const struct retread_coverage *coverage;
    /* Any text of the caller's, such as how the result is to be shown. */
    const char *const *notes;
    size_t note_count;
    const struct retread_pgo *pgo;
};

RETREAD_API enum retread_status retread_shard_write(const struct retread_shard *shard, FILE *stream,
                                                    struct retread_error *error);

/* Adds up the shards of one recording, or of several. */
struct retread_merger;

RETREAD_API enum retread_status retread_merger_create(struct retread_merger **merger,
                                                      struct retread_error *error);
RETREAD_API void retread_merger_destroy(struct retread_merger *merger);

/*
 * In any order; "-" is standard input. RETREAD_ERR_MISMATCH if the shard is there already, or was made
 * otherwise than the others. After a failure, a merger can only be destroyed.
 */
RETREAD_API enum retread_status retread_merger_add(struct retread_merger *merger, const char *path,
                                                   struct retread_error *error);

/* The gaps of one cause, or those in one file. */
struct retread_merged_gaps {
    uint64_t count;
    const char *file;      /* the one whose code is missing, else NULL */
    const char *recording; /* the name of the one that has the first */
    const char *first;     /* as retread_gap_describe() gave it */
};

struct retread_merged {
    /* One of these three, or `pgo`, is not NULL. */
    const struct retread_stats *stats;
    struct retread_profile *profile;
    const struct retread_coverage *coverage;
    const struct retread_profile_options *profile_options; /* with a profile */
    enum retread_coverage_detail coverage_detail;

    size_t recording_count;
    bool emulated;            /* the time of some recording is */
    bool selected_nothing;    /* the chosen threads and times hold no code */
    const char *const *notes; /* of the shard that was added first */
    size_t note_count;

    const char *const *warnings; /* from retread_recording_warning() */
    size_t warning_count;
    const struct retread_merged_gaps *gaps;
    size_t gap_count;
    uint64_t flawed_stacks; /* samples that are damaged, or whose stacks end early */
    const struct retread_pgo *pgo;
};

/*
 * RETREAD_ERR_NOT_FOUND, with their numbers, if shards of some recording are missing. The merger owns the
 * result, and takes no more shards once it has given it.
 */
RETREAD_API enum retread_status retread_merger_finish(struct retread_merger *merger,
                                                      const struct retread_merged **merged,
                                                      struct retread_error *error);

#endif
