#include "decode.h"

#include <retread/coverage.h>

#include <string.h>
#include <unistd.h>

enum { MOST_NAMES = 256 };

struct names {
    const char *items[MOST_NAMES];
    size_t count;
};

static struct names modules, sources;
static bool all_sources;
static int format;

static const char *add_name(const struct cli_option *option, const char *text)
{
    struct names *names = option->target;

    if (!*text || names->count == MOST_NAMES)
        return "a name, at most 256 times";
    names->items[names->count++] = text;
    return NULL;
}

static const struct cli_option options[] = {
    { "format", "text|lcov|drcov|edges", cli_choice, &format, "(default: text)" },
    { "module", "NAME", add_name, &modules, "only this program or library; may be repeated" },
    { "source", "TEXT", add_name, &sources, "only source files whose path holds TEXT; may be repeated" },
    { "all-sources", NULL, cli_flag, &all_sources, "keep source files whose relative path leads nowhere" },
    { 0 },
};

/* The debug files of a distribution name thousands of sources that are not here, and genhtml stops at them.
 */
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

static enum retread_status write_coverage(const struct cli_decoding *decoding, struct retread_error *error)
{
    size_t absent = 0;
    struct retread_coverage_options wanted = { sizeof wanted,
                                               format > RETREAD_COVERAGE_LCOV ? RETREAD_COVERAGE_CODE
                                                                              : RETREAD_COVERAGE_SOURCE,
                                               modules.items, modules.count };
    struct retread_coverage_view view = { sizeof view, format, keeps_source, &absent };
    struct retread_coverage *coverage = NULL;
    enum retread_status status = retread_coverage_create(&wanted, &coverage, error)
        ?: retread_coverage_add_flow(coverage, decoding->flow, error)
        ?: retread_coverage_write(coverage, &view, decoding->output, error);

    retread_coverage_destroy(coverage);
    if (absent) {
        fflush(decoding->output);
        cli_note("source files left out, as their relative paths lead nowhere from here: %zu; --all-sources "
                 "keeps them",
                 absent);
    }
    return status;
}

static int run(int operand_count, char **operands)
{
    if ((sources.count || all_sources) && format > RETREAD_COVERAGE_LCOV)
        return cli_misuse("--source and --all-sources need --format text or lcov");
    if (format == RETREAD_COVERAGE_DRCOV && cli_output_is_terminal())
        return cli_misuse("drcov is not for a terminal: name its file with -o");
    return cli_decode(operand_count, operands, format == RETREAD_COVERAGE_EDGES ? RETREAD_FLOW_EDGES : 0,
                      write_coverage);
}

const struct cli_command cli_command_coverage = {
    .name = "coverage",
    .summary = "show which functions, lines and branches ran, and which never did",
    .operands = "[INPUT]",
    .description =
        "Needs no instrumented build, only -g for lines. lcov is for genhtml and CI services, drcov for\n"
        "disassemblers, and edges is one line for each way that a jump or call went: FROM, TO, COUNT\n"
        "and KIND, with tabs between them.",
    .examples = "retread coverage --module server\n"
                "retread coverage --format lcov -o run.info && genhtml --branch-coverage -o html run.info\n"
                "retread coverage --format drcov -o run.drcov\n"
                "retread coverage --format edges | grep indirect-call\n",
    .options = { options, cli_output_options, cli_decode_options, cli_input_options },
    .run = run,
};
