#include "cli.h"

#include <retread/record.h>

static const char *verdict(uint32_t able)
{
    const uint32_t hardware = 1 << RETREAD_ABILITY_PT | 1 << RETREAD_ABILITY_PERMISSION |
                              1 << RETREAD_ABILITY_LOCKED_MEMORY | 1 << RETREAD_ABILITY_PERF;
    if ((able & hardware) == hardware)
        return "'retread record' will use the hardware.";
    if (able & 1 << RETREAD_ABILITY_EMULATOR)
        return "'retread record' will use the emulator.";
    return "This machine cannot record yet.";
}

static int report(FILE *stream, void *context)
{
    uint32_t able = 0;
    const char *name;

    (void)context;
    for (enum retread_ability ability = 0; (name = retread_ability_name(ability)); ability++) {
        struct retread_error finding;
        bool works = retread_ability_check(ability, &finding) == RETREAD_OK;
        able |= (uint32_t)works << ability;
        fprintf(stream, "%-15s %-4s ", name, works ? "yes" : "no");
        retread_write_text(stream, finding.message);
        fputc('\n', stream);
    }
    fprintf(stream, "\n%s Decoding needs none of the above.\n", verdict(able));
    return CLI_DONE;
}

static int run(int operand_count, char **operands)
{
    return operand_count ? cli_misuse("unexpected operand '%s'", operands[0]) : cli_with_output(report, NULL);
}

const struct cli_command cli_command_doctor = {
    .name = "doctor",
    .summary = "say what this machine can record, and why not",
    .operands = "",
    .description =
        "Checks what recording needs. For each thing that is missing, it gives the cause and the remedy.",
    .examples = "retread doctor\n",
    .options = { cli_output_options },
    .run = run,
};
