/* The variables of templates/_retread.in. */
#include "describe.h"

/* Within double quotes. A backslash before the last three is left for _arguments to read. */
#define SHELL_SPECIAL "\"$`\\"
#define ARGUMENTS_SPECIAL SHELL_SPECIAL "[]:"

static void print_value(const struct cli_option *option)
{
    putchar(':');
    print_escaped(option->argument, SHELL_SPECIAL ":");
    putchar(':');
    switch (value_kind_of(option)) {
    case VALUE_CHOICE:
        putchar('(');
        print_choices(option);
        putchar(')');
        break;
    case VALUE_FILE: fputs("_files", stdout); break;
    case VALUE_FOLDER: fputs("_files -/", stdout); break;
    case VALUE_PROGRAM: fputs("_command_names -e", stdout); break;
    default: putchar(' ');
    }
}

/* The star lets an option come again, as some of them may. */
static void print_option(const struct cli_option *option)
{
    fputs("        '*'", stdout);
    if (option->letter)
        printf("{-%c%s,", option->letter, option->argument ? "+" : "");
    printf("--%s%s%s\"[", option->name, option->argument ? "=" : "", option->letter ? "}" : "");
    print_escaped(option->help, ARGUMENTS_SPECIAL);
    putchar(']');
    if (option->argument)
        print_value(option);
    puts("\"");
}

static void print_command(const struct cli_command *command)
{
    struct syntax syntax = syntax_of(command);

    printf("%s)\n", command->name);
    if (syntax.program != PROGRAM_NEVER)
        puts("    runs_program=yes");
    puts("    arguments=(");
    for (size_t i = 0; i < syntax.option_count; i++)
        print_option(syntax.options[i]);
    if (*syntax.actions)
        printf("        '1:action:(%s)'\n", syntax.actions);
    puts(syntax.program == PROGRAM_ALWAYS ? "        '(-)*::command:_normal'" : "        '*:file:_files'");
    puts("    ) ;;");
}

void print_zsh(void)
{
    puts("subcommands=(");
    for (const struct cli_command *const *command = cli_commands; *command; command++) {
        printf("    \"%s:", (*command)->name);
        print_escaped((*command)->summary, SHELL_SPECIAL);
        puts("\"");
    }
    puts(")\ncase $words[2] in");
    for (const struct cli_command *const *command = cli_commands; *command; command++)
        print_command(*command);
    puts("esac");
}
