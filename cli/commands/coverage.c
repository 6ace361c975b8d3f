#include "coverage_view.h"
#include "shard.h"

static struct cli_names modules;
static int format;
static struct retread_coverage *coverage;

static const struct cli_option options[] = {
    { "format", "text|lcov|drcov|edges|json", cli_choice, &format, "(default: text)", .is_kept = true },
    { "module", "NAME", cli_name, &modules, "only this program or library; may be repeated" },
    { 0 },
};

static enum retread_status add_and_write(const struct cli_decoding *decoding, struct retread_error *error)
{
    enum retread_status status = retread_coverage_add_flow(coverage, decoding->flow, error);

    if (status != RETREAD_OK || !decoding->output)
        return status;
    return cli_writes_shard()
               ? cli_write_shard(decoding, (struct retread_shard){ .coverage = coverage }, error)
               : cli_write_coverage(coverage, format, decoding->output, error);
}

static int run(int operand_count, char **operands)
{
    struct retread_coverage_options wanted = { sizeof wanted, cli_coverage_detail(format), modules.items,
                                               modules.count };
    bool needs_edges = format == RETREAD_COVERAGE_EDGES || cli_writes_shard();
    struct retread_error error;
    int status = cli_check_coverage_format(format);

    if (status != CLI_DONE)
        return status;
    if (operand_count > 1 && cli_writes_shard())
        return cli_misuse(
            "a shard is a part of one recording; make shards of each, and 'retread merge' adds them up");
    if (retread_coverage_create(&wanted, &coverage, &error))
        return cli_fail(&error);
    status = cli_decode_each(operand_count, operands, needs_edges ? RETREAD_FLOW_EDGES : 0, add_and_write);
    retread_coverage_destroy(coverage);
    return cli_writes_shard() ? status : cli_check_coverage_limit(status);
}

const struct cli_command cli_command_coverage = {
    .name = "coverage",
    .summary = "show which functions, lines and branches ran, and which never did",
    .operands = "[INPUT...]",
    .description =
        "Lists the functions, lines and branches that ran, and those that did not. The program needs no\n"
        "instrumented build, only -g for lines. Several recordings add up. The format lcov is for genhtml\n"
        "and CI services, and drcov is for disassemblers. edges gives one line for each way that a jump or\n"
        "call went: FROM, TO, COUNT and KIND, with tabs between them.",
    .examples = "retread coverage --module server\n"
                "retread coverage --format lcov -o run.info\n"
                "genhtml -o html run.info\n"
                "retread coverage --module server --fail-under 80% unit.data system.data\n"
                "retread coverage --format drcov -o run.drcov\n"
                "retread coverage --format edges | grep indirect-call\n",
    .options = { options, cli_source_options, cli_output_options, cli_shard_options, cli_decode_options,
                 cli_input_options },
    .run = run,
};
