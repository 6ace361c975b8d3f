#include "decode.h"
#include "source_folder.h"

#include <retread/annotate.h>

static struct retread_annotation_options wanted = { sizeof wanted };
static int format;
static bool att;

static const struct cli_option options[] = {
    { "format", "text|source|json", cli_choice, &format,
      "source lists only the source lines (default: text)" },
    { "module", "NAME", cli_one_text, &wanted.module, "only the function in this program or library" },
    { "att", NULL, cli_flag, &att, "disassemble in AT&T syntax" },
    { 0 },
};

static enum retread_status write_annotation(const struct cli_decoding *decoding, struct retread_error *error)
{
    const struct retread_counts *counts;
    struct retread_annotation *annotation = NULL;
    enum retread_status status =
        retread_flow_count(decoding->flow, &counts, error)
            ?: retread_annotation_create(decoding->recording, counts, &wanted, &annotation, error)
            ?: retread_annotation_write(annotation, format, decoding->output, error);

    retread_annotation_destroy(annotation);
    return status;
}

static int run(int operand_count, char **operands)
{
    if (!operand_count)
        return cli_misuse("name a function; 'retread profile' lists those that ran");
    wanted.function = operands[0];
    wanted.source_folder = cli_source_folder;
    wanted.syntax = att ? RETREAD_SYNTAX_ATT : RETREAD_SYNTAX_INTEL;
    return cli_decode(operand_count - 1, operands + 1, RETREAD_FLOW_EDGES, write_annotation);
}

const struct cli_command cli_command_annotate = {
    .name = "annotate",
    .summary = "show a function's source and instructions, with how often each ran",
    .operands = "FUNCTION [INPUT]",
    .description =
        "Lists every instruction of FUNCTION under its source line, with its exact count. A conditional\n"
        "branch says how often it was taken, and an indirect call or jump lists its targets.",
    .examples = "retread annotate handle_request\n"
                "retread annotate --format source parse\n"
                "retread annotate --module libc.so.6 --att malloc\n",
    .options = { options, cli_source_folder_options, cli_output_options, cli_decode_options,
                 cli_input_options },
    .run = run,
};
