#include "decode.h"
#include "source_folder.h"

#include <retread/crash.h>

static uint64_t last;
static int format;
static bool att;

static const struct cli_option options[] = {
    { "last", "N", cli_count, &last, "show the last N calls and branches (default: 16)" },
    { "format", "text|json", cli_choice, &format, "(default: text)" },
    { "att", NULL, cli_flag, &att, "disassemble in AT&T syntax" },
    { 0 },
};

static enum retread_status write_crash(const struct cli_decoding *decoding, struct retread_error *error)
{
    struct retread_crash_options wanted = { sizeof wanted, last, cli_source_folder,
                                            att ? RETREAD_SYNTAX_ATT : RETREAD_SYNTAX_INTEL };
    struct retread_crash *crash = NULL;
    enum retread_status status = retread_crash_find(decoding->flow, &wanted, &crash, error);

    cli_progress_end();
    status = status ?: retread_crash_write(crash, format, decoding->output, error);
    retread_crash_destroy(crash);
    return status;
}

static int run(int operand_count, char **operands)
{
    if (last > RETREAD_CRASH_MOST_LAST)
        return cli_misuse("--last is at most %d here; 'retread calls' and 'retread insns' list more",
                          RETREAD_CRASH_MOST_LAST);
    return cli_decode(operand_count, operands, 0, write_crash);
}

const struct cli_command cli_command_crash = {
    .name = "crash",
    .summary = "show how the program ended, and what led there",
    .operands = "[INPUT]",
    .description =
        "Shows the signal, the faulting instruction with its registers and source line, the stack of every\n"
        "thread, and the last calls and branches. The stacks come from the trace, so they are right even "
        "when\n"
        "the real ones were overwritten. The recording needs no trigger.",
    .examples = "retread record -- ./server; retread crash\n"
                "retread crash --last 100 crash.data\n"
                "retread crash --format json | jq .threads[0].stack\n",
    .options = { options, cli_source_folder_options, cli_output_options, cli_decode_options,
                 cli_input_options },
    .run = run,
};
