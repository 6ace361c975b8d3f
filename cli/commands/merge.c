#include "coverage_view.h"
#include "gap_text.h"
#include "pgo_view.h"
#include "profile_view.h"

#include <string.h>

/* The first five are those of a profile, in its order. */
#define FORMATS "text|json|folded|pprof|callgrind|lcov|drcov|edges|" CLI_PGO_FORMATS
enum format { UNCHOSEN = -1, TEXT, JSON, CALLGRIND = RETREAD_PROFILE_CALLGRIND, LCOV, LLVM = LCOV + 3 };

static int format = UNCHOSEN;
static bool json, strict, check;

static const struct cli_option options[] = {
    { "format", FORMATS, cli_choice, &format, "(default: that of the shards' command)", .is_kept = true },
    { "json", NULL, cli_flag, &json, "the same as --format json", .is_kept = true },
    { "strict", NULL, cli_flag, &strict, "exit with status 3 if there are gaps", .is_kept = true },
    { "check", NULL, cli_flag, &check,
      "only check that these shards are intact and fit; some may be missing" },
    { 0 },
};

static enum retread_coverage_format coverage_format(void)
{
    return format == TEXT   ? RETREAD_COVERAGE_TEXT
           : format == JSON ? RETREAD_COVERAGE_JSON
                            : RETREAD_COVERAGE_LCOV + (format - LCOV);
}

/* What the user says now comes before what the shards were made with. */
static int take_defaults(const struct retread_merged *merged)
{
    int chosen = format == UNCHOSEN && json ? JSON : format;

    if (cli_take_kept_options(merged->notes, merged->note_count))
        return CLI_FAILED;
    format = chosen != UNCHOSEN ? chosen : format != UNCHOSEN ? format : json ? JSON : TEXT;
    return CLI_DONE;
}

static int refuse_format(const char *kind, const char *formats)
{
    return cli_misuse("shards of 'retread %s' need --format %s", kind, formats);
}

static int check_format(const struct retread_merged *merged)
{
    const char *stray = (merged->profile ? NULL : cli_given_option(cli_row_options))
                            ?: (merged->coverage ? NULL : cli_given_option(cli_source_options));
    const char *kind = merged->stats     ? "stats"
                       : merged->profile ? "profile"
                       : merged->pgo     ? "profile --format " CLI_PGO_FORMATS
                                         : "coverage";

    if (stray)
        return cli_misuse("--%s is not for shards of 'retread %s'", stray, kind);
    if (merged->stats)
        return format <= JSON ? CLI_DONE : refuse_format(kind, "text or json");
    if (merged->pgo)
        return format >= LLVM ? cli_check_pgo_format(format - LLVM)
                              : refuse_format(kind, "llvm, gcc or bolt");
    if (merged->profile && format >= LLVM)
        return cli_misuse(
            "these shards keep no instructions: make them again with the --format that you want");
    if (merged->profile)
        return format <= CALLGRIND ? cli_check_profile_format(format)
                                   : refuse_format(kind, "text, json, folded, pprof or callgrind");
    return format <= JSON || (format >= LCOV && format < LLVM)
               ? cli_check_coverage_format(coverage_format())
               : refuse_format(kind, "text, json, lcov, drcov or edges");
}

static int refuse_view(const char *lacking)
{
    cli_note("these shards keep no %s: make them again with the --format and --by that you want", lacking);
    return CLI_FAILED;
}

static int write_profile(const struct retread_merged *merged, FILE *stream)
{
    const struct retread_profile_options *kept = merged->profile_options;
    struct retread_profile_options wanted = *kept;
    struct retread_profile *shaped = NULL;
    struct retread_error error;
    enum retread_status status = RETREAD_OK;

    cli_shape_profile(format, &wanted);
    if (wanted.detail == RETREAD_PROFILE_STACKS && kept->detail != wanted.detail)
        return refuse_view("call paths");
    if (wanted.by != kept->by && (kept->by != RETREAD_BY_LINE || wanted.by != RETREAD_BY_FUNCTION))
        return refuse_view(wanted.by == RETREAD_BY_LINE       ? "source lines"
                           : wanted.by == RETREAD_BY_FUNCTION ? "functions"
                                                              : "rows by module");
    if (wanted.by != kept->by || wanted.detail != kept->detail)
        status = retread_profile_create(&wanted, &shaped, &error)
                     ?: retread_profile_merge(shaped, merged->profile, &error);
    if (status == RETREAD_OK)
        status = cli_write_profile(shaped ?: merged->profile, format,
                                   merged->emulated && kept->weight == RETREAD_WEIGHT_TIME, stream, &error);
    retread_profile_destroy(shaped);
    return status ? cli_fail(&error) : CLI_DONE;
}

static int write_result(const struct retread_merged *merged, FILE *stream)
{
    struct retread_error error;

    if (merged->profile)
        return write_profile(merged, stream);
    if (merged->pgo)
        return cli_write_pgo(merged->pgo, format - LLVM, stream, &error) ? cli_fail(&error) : CLI_DONE;
    if (merged->coverage && merged->coverage_detail > cli_coverage_detail(coverage_format()))
        return refuse_view("functions and lines");
    enum retread_status status =
        merged->stats
            ? retread_stats_write(merged->stats, format == JSON ? RETREAD_STATS_JSON : RETREAD_STATS_TEXT,
                                  stream, &error)
            : cli_write_coverage(merged->coverage, coverage_format(), stream, &error);
    return status ? cli_fail(&error) : CLI_DONE;
}

static int write_merged(FILE *stream, void *context)
{
    const struct retread_merged *merged = context;

    for (size_t i = 0; i < merged->warning_count; i++)
        cli_note("warning: %s", merged->warnings[i]);
    int status = write_result(merged, stream);
    if (status != CLI_DONE)
        return status;
    fflush(stream);
    bool has_gaps = cli_report_merged_gaps(merged);
    if (merged->selected_nothing)
        cli_note("warning: the --tid and --time that the shards were made with keep nothing");
    if (merged->flawed_stacks)
        cli_note("samples that are damaged, or whose stacks end early: %lu; 'retread stacks' says why",
                 merged->flawed_stacks);
    return strict && (has_gaps || merged->flawed_stacks || merged->warning_count) ? CLI_GAPS : CLI_DONE;
}

static int merge(struct retread_merger *merger, int count, char **paths)
{
    const struct retread_merged *merged;
    struct retread_error error;
    enum retread_status status = RETREAD_OK;

    for (int i = 0; i < count && status == RETREAD_OK; i++) {
        cli_counted_progress("shards", i, count);
        status = retread_merger_add(merger, paths[i], &error);
    }
    cli_progress_end();
    if (status || (!check && retread_merger_finish(merger, &merged, &error)))
        return cli_fail(&error);
    if (check)
        return CLI_DONE;
    return take_defaults(merged) ?: check_format(merged) ?: cli_check_coverage_limit(cli_with_output(write_merged, (void *)merged));
}

static int run(int operand_count, char **operands)
{
    struct retread_merger *merger;
    struct retread_error error;

    if (!operand_count)
        return cli_misuse("name the shards to merge");
    for (int i = 0; i < operand_count; i++)
        if (cli_is_output(operands[i]))
            return cli_misuse("-o %s would replace one of the shards; name another file", cli_output_path);
    if (retread_merger_create(&merger, &error))
        return cli_fail(&error);
    int status = merge(merger, operand_count, operands);
    retread_merger_destroy(merger);
    return status;
}

const struct cli_command cli_command_merge = {
    .name = "merge",
    .summary = "join shards into what the whole run would give, and add up recordings",
    .operands = "SHARD...",
    .description =
        "Takes the files that stats, profile or coverage wrote with --shard I/N -o FILE, in any order. It "
        "needs\n"
        "every shard of each recording, and neither the recordings nor their code. Different recordings are\n"
        "added up, with code matched by build id. Options default to those that the first shard was made "
        "with.",
    .examples = "for i in 0 1 2 3; do retread profile --flat --shard $i/4 -o $i.shard & done; wait\n"
                "retread merge --top 20 0.shard 1.shard 2.shard 3.shard\n"
                "for run in *.data; do retread coverage --shard 0/1 -o $run.shard $run; done\n"
                "retread merge --format lcov -o all.info *.data.shard\n",
    .options = { options, cli_row_options, cli_source_options, cli_output_options },
    .run = run,
};
