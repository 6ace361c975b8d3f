#include "decode.h"
#include "source_folder.h"

#include <retread/diff.h>

enum by { BY_FUNCTION, BY_LINE, BY_MODULE, BY_PATH };
enum { DEFAULT_TOP = 20 };

static const uint64_t unset = UINT64_MAX;
static int by, weight, format;
static bool flat, inlined, force, first;
static uint64_t top = UINT64_MAX, limit = UINT64_MAX;
static struct cli_names modules;

static const struct cli_option options[] = {
    { "format", "text|json|folded", cli_choice, &format,
      "(default: text); folded is for a differential flame graph" },
    { "first", NULL, cli_flag, &first, "find the first place where two runs of one build part" },
    { "module", "NAME", cli_name, &modules, "with --first, compare only this module; may be repeated" },
    { 0 },
};

static const struct cli_option profile_options[] = {
    { "by", "function|line|module|path", cli_choice, &by, "what a row is (default: function)" },
    { "weight", "instructions|time", cli_choice, &weight, "what is counted (default: instructions)" },
    { "top", "N", cli_number, &top, "only the N largest changes (default: 20 in text; 0 for all)" },
    { "flat", NULL, cli_flag, &flat, "follow no call stacks: no totals or calls, and far faster" },
    { "inline", NULL, cli_flag, &inlined, "show inlined functions as functions of their own" },
    { "fail-above", "PERCENT", cli_percent, &limit,
      "exit with status 4 if the whole grew by more than this" },
    { "force", NULL, cli_flag, &force, "compare even recordings of different programs" },
    { 0 },
};

static struct retread_profile *profiles[RETREAD_SIDES];
static uint64_t totals[RETREAD_SIDES];
static bool has_gaps;

static bool needs_paths(void)
{
    return by == BY_PATH || format == RETREAD_DIFF_FOLDED;
}

static enum retread_status write_diff(FILE *stream, struct retread_error *error)
{
    struct retread_diff_options wanted = { sizeof wanted, (needs_paths() ? RETREAD_DIFF_BY_PATH : 0) |
                                                              (force ? RETREAD_DIFF_UNRELATED : 0) };
    size_t rows = top != unset ? top : format == RETREAD_DIFF_TEXT ? DEFAULT_TOP : 0;
    struct retread_diff *diff;

    if (retread_diff_create(profiles[RETREAD_BEFORE], profiles[RETREAD_AFTER], &wanted, &diff, error))
        return error->code;

    const struct retread_diff_result *result = retread_diff_result(diff);
    cli_progress_end();
    if (result->warning)
        cli_note("warning: %s", result->warning);
    totals[RETREAD_BEFORE] = result->total[RETREAD_BEFORE];
    totals[RETREAD_AFTER] = result->total[RETREAD_AFTER];

    enum retread_status status = retread_diff_write(diff, format, rows, stream, error);
    retread_diff_destroy(diff);
    return status;
}

static enum retread_status add_side(const struct cli_decoding *decoding, struct retread_error *error)
{
    struct retread_profile_options wanted = {
        sizeof wanted,
        .detail = needs_paths() ? RETREAD_PROFILE_STACKS
                  : flat        ? RETREAD_PROFILE_FLAT
                                : RETREAD_PROFILE_TOTALS,
        .by = by == BY_PATH ? RETREAD_BY_FUNCTION : by,
        .weight = weight,
        .inlined = inlined,
    };
    struct retread_profile **profile = &profiles[decoding->output ? RETREAD_AFTER : RETREAD_BEFORE];
    enum retread_status status =
        retread_profile_create(&wanted, profile, error)
            ?: retread_profile_add_flow(*profile, decoding->recording, decoding->flow, NULL, error);

    if (retread_flow_gaps(decoding->flow, 0) || retread_recording_warning(decoding->recording, 0)) {
        cli_progress_end();
        cli_note("%s is not whole, so its counts are too low", retread_recording_name(decoding->recording));
        has_gaps = true;
    }
    return status || !decoding->output ? status : write_diff(decoding->output, error);
}

static int check_limit(void)
{
    uint64_t before = totals[RETREAD_BEFORE], after = totals[RETREAD_AFTER];

    if ((unsigned __int128)after * CLI_WHOLE >
        (unsigned __int128)before * CLI_WHOLE + (unsigned __int128)before * limit) {
        cli_note("the %s grew from %lu to %lu, by more than the %g%% that --fail-above allows",
                 weight == RETREAD_WEIGHT_TIME ? "nanoseconds" : "instructions", before, after,
                 100.0 * (double)limit / CLI_WHOLE);
        return CLI_LIMIT_PASSED;
    }
    if (has_gaps)
        cli_note("--fail-above cannot pass a recording that is not whole");
    return has_gaps ? CLI_GAPS : CLI_DONE;
}

static int compare_profiles(char **operands)
{
    if (modules.count || cli_source_folder)
        return cli_misuse("--module and --source-dir need --first");
    if (flat && needs_paths())
        return cli_misuse("--flat follows no call paths, which --by path and --format folded need");
    if (top != unset && format == RETREAD_DIFF_FOLDED)
        return cli_misuse("--top needs --format text or json");

    cli_has_limit = limit != unset;
    int status = cli_decode_each(RETREAD_SIDES, operands, 0, add_side);
    retread_profile_destroy(profiles[RETREAD_BEFORE]);
    retread_profile_destroy(profiles[RETREAD_AFTER]);
    if (limit == unset || (status != CLI_DONE && status != CLI_GAPS))
        return status;
    return check_limit() ?: status;
}

static enum retread_status write_divergence(const struct cli_decoding *decoding, struct retread_error *error)
{
    struct retread_divergence_options wanted = { sizeof wanted, modules.items, modules.count,
                                                 cli_source_folder };
    struct retread_divergence *divergence = NULL;
    enum retread_status status =
        retread_divergence_find(decoding->earlier->flow, decoding->flow, &wanted, &divergence, error)
            ?: retread_divergence_write(divergence, format, decoding->output, error);

    retread_divergence_destroy(divergence);
    return status;
}

static int run(int operand_count, char **operands)
{
    const char *stray = cli_given_option(profile_options);

    if (operand_count != RETREAD_SIDES)
        return cli_misuse("name two recordings, BEFORE and AFTER");
    if (cli_is_output(operands[0]) || cli_is_output(operands[1]))
        return cli_misuse("-o %s would replace one of the recordings; name another file", cli_output_path);
    if (!first)
        return compare_profiles(operands);
    if (stray || format == RETREAD_DIFF_FOLDED)
        return cli_misuse("--first does not go with --%s", stray ?: "format folded");
    return cli_decode_pair(operands, write_divergence);
}

const struct cli_command cli_command_diff = {
    .name = "diff",
    .summary = "show what got slower between two runs, or where they first part",
    .operands = "BEFORE AFTER",
    .description =
        "Compares two recordings of one program, which may be of different builds, and ranks its functions,\n"
        "lines or call paths by how much they changed. With --first, it finds the branch at which two runs "
        "of\n"
        "one build first went different ways, such as a passing and a failing one.",
    .examples = "retread diff old.data new.data\n"
                "retread diff --by path --weight time old.data new.data\n"
                "retread diff --format folded old.data new.data | flamegraph.pl > diff.svg\n"
                "retread diff --flat --fail-above 2% main.data branch.data\n"
                "retread diff --first passing.data failing.data\n",
    .options = { options, profile_options, cli_source_folder_options, cli_output_options, cli_decode_options,
                 cli_input_options },
    .run = run,
};
