#include "shard.h"

static bool json;

static enum retread_status write_stats(const struct cli_decoding *decoding, struct retread_error *error)
{
    struct retread_stats *stats = NULL;
    enum retread_status status = retread_stats_create(&stats, error);

    if (status == RETREAD_OK)
        status = retread_stats_add_flow(stats, decoding->recording, decoding->flow, error);
    cli_progress_end();
    if (status == RETREAD_OK && cli_writes_shard())
        status = cli_write_shard(decoding, (struct retread_shard){ .stats = stats }, error);
    else if (status == RETREAD_OK)
        status = retread_stats_write(stats, json ? RETREAD_STATS_JSON : RETREAD_STATS_TEXT, decoding->output,
                                     error);
    retread_stats_destroy(stats);
    return status;
}

static int run(int operand_count, char **operands)
{
    return cli_decode(operand_count, operands, RETREAD_FLOW_TOTALS_ONLY, write_stats);
}

static const struct cli_option options[] = {
    { "json", NULL, cli_flag, &json, "write JSON", .is_kept = true },
    { 0 },
};

const struct cli_command cli_command_stats = {
    .name = "stats",
    .summary = "count a recording's instructions, branches, threads and gaps",
    .operands = "[INPUT]",
    .description =
        "Decodes the recording, and counts its instructions, conditional branches, near calls and returns,\n"
        "threads and gaps. INPUT defaults to perf.data.",
    .examples = "retread stats\n"
                "retread stats --json --symfs root perf.data\n"
                "retread stats --strict --maps maps.txt trace.pt\n",
    .options = { options, cli_output_options, cli_shard_options, cli_decode_options, cli_input_options },
    .run = run,
};
