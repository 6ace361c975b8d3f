/* The rules of templates/retread.fish.in. */
#include "describe.h"

static void end_rule(const char *description)
{
    fputs(" -d '", stdout);
    print_escaped(description, "'\\");
    puts("'");
}

static void print_option(const struct cli_command *command, const struct cli_option *option)
{
    printf("complete -c retread -n '__retread_in %s' -l %s", command->name, option->name);
    if (option->letter)
        printf(" -s %c", option->letter);
    switch (value_kind_of(option)) {
    case VALUE_NONE: break;
    case VALUE_TEXT: fputs(" -x", stdout); break;
    case VALUE_CHOICE:
        fputs(" -x -a '", stdout);
        print_choices(option);
        putchar('\'');
        break;
    case VALUE_FILE: fputs(" -r -F", stdout); break;
    case VALUE_FOLDER: fputs(" -x -a '(__fish_complete_directories)'", stdout); break;
    case VALUE_PROGRAM: fputs(" -x -a '(__fish_complete_command)'", stdout); break;
    }
    end_rule(option->help);
}

static void print_command(const struct cli_command *command)
{
    struct syntax syntax = syntax_of(command);

    printf("\ncomplete -c retread -n __retread_needs_command -f -a %s", command->name);
    end_rule(command->summary);
    if (*syntax.actions)
        printf(
            "complete -c retread -n '__retread_in %s; and not __fish_seen_subcommand_from %s' -f -a '%s'\n",
            command->name, syntax.actions, syntax.actions);
    if (syntax.program != PROGRAM_NEVER)
        printf("complete -c retread -n '__retread_runs %s' -f -a '(__retread_complete_program)'\n",
               command->name);
    for (size_t i = 0; i < syntax.option_count; i++)
        print_option(command, syntax.options[i]);
}

void print_fish(void)
{
    for (const struct cli_command *const *command = cli_commands; *command; command++)
        print_command(*command);
}
