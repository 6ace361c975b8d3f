#include "shard.h"

#include <string.h>

static uint64_t shard, shard_count;

static const char *parse_shard(const struct cli_option *option, const char *text)
{
    uint64_t numbers[2];

    (void)option;
    if (cli_read_numbers(text, strlen(text), '/', numbers, 2) != 2)
        return "I/N, such as 0/8";
    shard = numbers[0];
    shard_count = numbers[1];
    if (!shard_count || shard_count > RETREAD_MOST_SHARDS)
        return "an N from 1 to 1000000";
    return shard < shard_count ? NULL : "an I below N, since shards count from 0";
}

const struct cli_option cli_shard_options[] = {
    { "shard", "I/N", parse_shard, NULL, "do only part I (from 0) of N; -o writes it for 'retread merge'" },
    { 0 },
};

int cli_select_shard(struct retread_flow_options *options)
{
    options->shard = shard;
    options->shard_count = shard_count;
    if (cli_writes_shard() && cli_output_is_terminal())
        return cli_misuse("a shard is not for a terminal: name its file with -o");
    return CLI_DONE;
}

bool cli_is_sharded(void)
{
    return shard_count > 1;
}

bool cli_writes_shard(void)
{
    return shard_count && cli_output_path;
}

enum retread_status cli_write_shard(const struct cli_decoding *decoding, struct retread_shard result,
                                    struct retread_error *error)
{
    result.size = sizeof result;
    result.flow = decoding->flow;
    result.stacks = decoding->stacks;
    result.notes = cli_kept_options(&result.note_count);
    return retread_shard_write(&result, decoding->output, error);
}
