#include "decode.h"

#include <retread/waits.h>

static struct retread_waits_options wanted = { sizeof wanted };
static uint64_t top = 20;
static int format;

static const struct cli_option options[] = {
    { "min-duration", "DURATION", cli_duration, &wanted.min_duration,
      "only waits that took at least so long" },
    { "top", "N", cli_number, &top, "only the N groups that waited longest (default: 20; 0 for all)" },
    { "format", "text|json", cli_choice, &format, "(default: text); json is one line a wait" },
    { 0 },
};

static enum retread_status write_waits(const struct cli_decoding *decoding, struct retread_error *error)
{
    struct retread_waits *waits = NULL;
    enum retread_status status = retread_waits_create(decoding->flow, &wanted, &waits, error)
                                     ?: retread_waits_write(waits, format, top, decoding->output, error);

    retread_waits_destroy(waits);
    /* JSON Lines has no place to say so. */
    if (!status && format == RETREAD_CALLS_JSON &&
        retread_recording_flags(decoding->recording) & RETREAD_RECORDING_EMULATED)
        cli_note(RETREAD_EMULATED_NOTE);
    return status;
}

static int run(int operand_count, char **operands)
{
    if (format == RETREAD_CALLS_JSON && cli_is_given(&options[1]))
        return cli_misuse("--top needs --format text");
    return cli_decode(operand_count, operands, 0, write_waits);
}

const struct cli_command cli_command_waits = {
    .name = "waits",
    .summary = "show where threads blocked, for how long, and who woke them",
    .operands = "[INPUT]",
    .description =
        "Lists the waits that never end, as in a deadlock, and then groups the others by system call and\n"
        "stack. For a lock or another futex, it gives the stack of the thread that was waited for, and in a\n"
        "deadlock, the holder of each mutex. Waits that the program's own exit ended come last.",
    .examples = "retread waits\n"
                "retread waits --min-duration 1ms --top 5\n"
                "retread waits --format json | jq 'select(.waker_stack)'\n",
    .options = { options, cli_output_options, cli_decode_options, cli_input_options },
    .run = run,
};
