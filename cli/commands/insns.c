#include "decode.h"
#include "selection.h"

#include <retread/listing.h>

static int format;
static bool att, source_lines, all_events;

static enum retread_status write_listing(const struct cli_decoding *decoding, struct retread_error *error)
{
    struct retread_listing_options options = {
        sizeof options, format, att ? RETREAD_SYNTAX_ATT : RETREAD_SYNTAX_INTEL, source_lines, all_events,
    };

    if (format != RETREAD_LISTING_ADDRESSES &&
        retread_recording_flags(decoding->recording) & RETREAD_RECORDING_EMULATED)
        cli_note(RETREAD_EMULATED_NOTE);
    return retread_listing_write(decoding->recording, decoding->flow, &options, decoding->output, error);
}

static int run(int operand_count, char **operands)
{
    return cli_decode(operand_count, operands, 0, write_listing);
}

static const struct cli_option options[] = {
    { "format", "text|addr|json", cli_choice, &format,
      "addr is one address a line; json is one object a line" },
    { "last", "N", cli_count, &cli_last_instructions, "only the last N instructions" },
    { "source", NULL, cli_flag, &source_lines, "add each instruction's source file and line" },
    { "att", NULL, cli_flag, &att, "disassemble in AT&T syntax" },
    { "events", NULL, cli_flag, &all_events,
      "also list interrupts, system calls, power events and the like" },
    { 0 },
};

const struct cli_command cli_command_insns = {
    .name = "insns",
    .summary = "list every executed instruction",
    .operands = "[INPUT]",
    .description =
        "Lists each instruction that ran, with its time, thread, symbol and disassembly. Gaps, PTWRITE\n"
        "values and transactions are listed in brackets. INPUT defaults to perf.data.",
    .examples = "retread insns --last 50 --source\n"
                "retread insns --tid 4242 --time 7330.07,7330.08\n"
                "retread insns --format addr --elf a.out trace.pt\n",
    .options = { options, cli_output_options, cli_decode_options, cli_input_options },
    .run = run,
};
