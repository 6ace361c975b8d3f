/* The build writes commands.inc, with an entry for each file in commands/. */
#include "cli.h"

#include <strings.h>

#define COMMAND(name) extern const struct cli_command cli_command_##name;
#include "commands.inc"
#undef COMMAND

const struct cli_command *const cli_commands[] = {
#define COMMAND(name) &cli_command_##name,
#include "commands.inc" /* NOLINT(readability-duplicate-include) */
    NULL
};

const struct cli_command *cli_find_command(const char *name)
{
    const struct cli_command *const *command = cli_commands;
    while (*command && strcasecmp((*command)->name, name) != 0)
        command++;
    return *command;
}
