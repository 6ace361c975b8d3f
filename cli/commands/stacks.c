#include "decode.h"
#include "stacks_at.h"

static int format;

static const struct cli_option options[] = {
    { "format", "text|addr|offset", cli_choice, &format,
      "addr and offset give one line a sample, of addresses or of file offsets" },
    { 0 },
};

static enum retread_status print_stacks(const struct cli_decoding *decoding, struct retread_error *error)
{
    const struct retread_sample *sample;
    struct retread_unwind_stack stack;
    enum retread_status status;

    while (!(status = retread_stacks_next(decoding->stacks, &sample, &stack, error))) {
        struct cli_stack_owner owner = {
            format == CLI_STACK_TEXT
                ? retread_recording_thread_name(decoding->recording, sample->tid, sample->time)
                : NULL,
            sample->pid,
            sample->tid,
            sample->time,
            sample->flags & RETREAD_SAMPLE_HIT_TRIGGER,
        };
        cli_print_stack(decoding->output, format, &owner, &stack);
    }
    return status == RETREAD_END ? RETREAD_OK : status;
}

static int run(int operand_count, char **operands)
{
    if (!cli_given_option(cli_stacks_at_options))
        return cli_decode_either(operand_count, operands, 0, NULL, print_stacks);

    const char *unused = cli_given_option(cli_decode_options) ?: cli_given_option(cli_input_options);
    if (unused)
        return cli_misuse("--%s is for reading a recording, and does not go with --at", unused);
    return cli_stacks_at(operands, format);
}

const struct cli_command cli_command_stacks = {
    .name = "stacks",
    .summary = "unwind a recording's stack samples, or a command's stack at a probe",
    .operands = "[INPUT] | --at LOC -- COMMAND [ARGUMENT...]",
    .description =
        "Unwinds the samples of 'perf record --call-graph dwarf', innermost frame first, with each\n"
        "binary's .sframe or else its .eh_frame. It needs neither PT nor frame pointers.\n\n"
        "With --at, it runs a command and exits with its status. LOC is :SYMBOL or FILE:SYMBOL[+OFFSET] for "
        "a\n"
        "function, SYMBOL[+OFFSET] or an address in the kernel, or signal:NAME.",
    .examples = "perf record -e cpu-clock:u --call-graph dwarf -- ./server && retread stacks\n"
                "retread stacks --format addr --tid 4242 perf.data | sort | uniq -c | sort -rn\n"
                "retread stacks --at libc.so.6:connect -- ./client\n"
                "sudo retread stacks --at vfs_fsync_range --count 10 -- ./database\n",
    .options = { options, cli_stacks_at_options, cli_output_options, cli_decode_options, cli_input_options },
    .run = run,
};
