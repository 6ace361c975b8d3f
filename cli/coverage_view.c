#include "coverage_view.h"

#include <string.h>
#include <unistd.h>

static struct cli_names sources;
static bool all_sources;
static uint64_t least_covered;
static struct retread_coverage_totals totals;

const struct cli_option cli_source_options[] = {
    { "source", "TEXT", cli_name, &sources, "only source files whose path holds TEXT; may be repeated",
      .is_kept = true },
    { "all-sources", NULL, cli_flag, &all_sources,
      "also list source files with a relative path that is not found", .is_kept = true },
    { "fail-under", "PERCENT", cli_percent, &least_covered,
      "exit with status 4 if a smaller share of the lines ran, not counting the system's", .is_kept = true },
    { 0 },
};

enum retread_coverage_detail cli_coverage_detail(enum retread_coverage_format format)
{
    return format == RETREAD_COVERAGE_DRCOV || format == RETREAD_COVERAGE_EDGES ? RETREAD_COVERAGE_CODE
                                                                                : RETREAD_COVERAGE_SOURCE;
}

int cli_check_coverage_format(enum retread_coverage_format format)
{
    if (cli_given_option(cli_source_options) && cli_coverage_detail(format) != RETREAD_COVERAGE_SOURCE)
        return cli_misuse("--source, --all-sources and --fail-under need --format text, lcov or json");
    if (least_covered > CLI_WHOLE)
        return cli_misuse("--fail-under needs a percentage of at most 100");
    if (format == RETREAD_COVERAGE_DRCOV && cli_output_is_terminal())
        return cli_misuse("drcov is not for a terminal: name its file with -o");
    cli_has_limit = least_covered;
    return CLI_DONE;
}

/* A distribution's debug files name thousands of sources that are not here, and genhtml stops at them. */
static bool keeps_source(void *context, const char *path)
{
    size_t *absent = context;

    for (size_t i = 0; i < sources.count; i++)
        if (strstr(path, sources.items[i]))
            return true;
    if (sources.count)
        return false;
    bool is_kept = all_sources || *path == '/' || !access(path, F_OK);
    *absent += !is_kept;
    return is_kept;
}

enum retread_status cli_write_coverage(const struct retread_coverage *coverage,
                                       enum retread_coverage_format format, FILE *stream,
                                       struct retread_error *error)
{
    size_t absent = 0;
    struct retread_coverage_view view = {
        sizeof view, format,  keeps_source,
        &absent,     &totals, .skips_system = least_covered && !sources.count && !all_sources
    };
    enum retread_status status = retread_coverage_write(coverage, &view, stream, error);

    if (absent) {
        fflush(stream);
        cli_note("source files left out, as their relative paths lead nowhere from here: %zu; --all-sources "
                 "keeps them",
                 absent);
    }
    return status;
}

int cli_check_coverage_limit(int status)
{
    if (!least_covered || (status != CLI_DONE && status != CLI_GAPS))
        return status;
    if (!totals.lines) {
        cli_note(
            "--fail-under counts source lines, but none is listed; build the program with -g, name it with "
            "--module if it is installed under /usr, and check --source");
        return CLI_FAILED;
    }
    uint64_t covered = (unsigned __int128)totals.lines_covered * CLI_WHOLE / totals.lines;
    if (covered >= least_covered)
        return status;
    cli_note("%lu of %lu lines are covered, which is %lu.%02lu%%; --fail-under asks for %g%%",
             totals.lines_covered, totals.lines, covered * 100 / CLI_WHOLE, covered * 10000 / CLI_WHOLE % 100,
             100.0 * (double)least_covered / CLI_WHOLE);
    return CLI_LIMIT_PASSED;
}
