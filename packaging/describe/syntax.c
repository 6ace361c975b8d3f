/* What a command accepts, as its help words it: FILE is a file, and `one|two` is a choice. */
#include "describe.h"

#include <ctype.h>
#include <string.h>

static const struct cli_option help_option = { .name = "help", .help = "show the help", .letter = 'h' };

/* Of "encode LOCATION | decode HEX", these are "encode" and "decode". */
static void find_actions(const char *operands, char *actions, size_t capacity)
{
    for (const char *form = operands; *form; form += strcspn(form, "|")) {
        form += strspn(form, "| ");
        size_t used = strlen(actions);
        if (islower(*form))
            snprintf(actions + used, capacity - used, "%s%.*s", used ? " " : "", (int)strcspn(form, "| "),
                     form);
    }
}

struct syntax syntax_of(const struct cli_command *command)
{
    struct syntax syntax = { .program = command->runs_program                     ? PROGRAM_ALWAYS
                                        : strstr(command->operands, "-- COMMAND") ? PROGRAM_AFTER_DASHES
                                                                                  : PROGRAM_NEVER };

    syntax.option_count = cli_list_options(command, syntax.options);
    syntax.options[syntax.option_count++] = &help_option;
    find_actions(command->operands, syntax.actions, sizeof syntax.actions);
    return syntax;
}

enum value_kind value_kind_of(const struct cli_option *option)
{
    const char *argument = option->argument;

    if (!argument)
        return VALUE_NONE;
    if (strchr(argument, '|'))
        return VALUE_CHOICE;
    if (!strcmp(argument, "DIR"))
        return VALUE_FOLDER;
    if (!strcmp(argument, "PROGRAM"))
        return VALUE_PROGRAM;
    return strncmp(argument, "FILE", strlen("FILE")) ? VALUE_TEXT : VALUE_FILE;
}

void print_choices(const struct cli_option *option)
{
    for (const char *at = option->argument; *at; at++)
        putchar(*at == '|' ? ' ' : *at);
}

void print_escaped(const char *text, const char *special)
{
    for (; *text; text++) {
        if (strchr(special, *text))
            putchar('\\');
        putchar(*text);
    }
}
