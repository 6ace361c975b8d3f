/* The body of _retread_describe in templates/retread.in. */
#include "describe.h"

static void print_values(const struct cli_option *option)
{
    putchar('\'');
    switch (value_kind_of(option)) {
    case VALUE_CHOICE: print_choices(option); break;
    case VALUE_FILE: fputs("@file", stdout); break;
    case VALUE_FOLDER: fputs("@directory", stdout); break;
    case VALUE_PROGRAM: fputs("@command", stdout); break;
    default: break;
    }
    puts("'");
}

static void print_command(const struct cli_command *command)
{
    static const char *const programs[] = {
        [PROGRAM_NEVER] = "", [PROGRAM_AFTER_DASHES] = "after-dashes", [PROGRAM_ALWAYS] = "always"
    };
    struct syntax syntax = syntax_of(command);

    printf("    %s)\n        actions='%s' runs_program='%s'\n        options='", command->name,
           syntax.actions, programs[syntax.program]);
    for (size_t i = 0; i < syntax.option_count; i++)
        printf("%s--%s", i ? " " : "", syntax.options[i]->name);
    puts("'");
    for (size_t i = 0; i < syntax.option_count; i++) {
        const struct cli_option *option = syntax.options[i];
        if (!option->argument)
            continue;
        printf("        values['--%s']=", option->name);
        print_values(option);
        if (option->letter) {
            printf("        values['-%c']=", option->letter);
            print_values(option);
        }
    }
    puts("        ;;");
}

void print_bash(void)
{
    fputs("    commands='", stdout);
    for (const struct cli_command *const *command = cli_commands; *command; command++)
        printf("%s%s", command == cli_commands ? "" : " ", (*command)->name);
    puts("'\n    case $1 in");
    for (const struct cli_command *const *command = cli_commands; *command; command++)
        print_command(*command);
    puts("    esac");
}
