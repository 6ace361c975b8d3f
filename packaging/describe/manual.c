/* Manual pages, in the macros of man(7). */
#include "describe.h"

#include <ctype.h>
#include <string.h>

/* roff would make typographic marks of these, which cannot be pasted into a shell. */
static void print_character(char character)
{
    switch (character) {
    case '\\': fputs("\\e", stdout); break;
    case '-': fputs("\\-", stdout); break;
    case '\'': fputs("\\(aq", stdout); break;
    case '"': fputs("\\(dq", stdout); break;
    case '`': fputs("\\(ga", stdout); break;
    case '~': fputs("\\(ti", stdout); break;
    case '^': fputs("\\(ha", stdout); break;
    default: putchar(character);
    }
}

static void print_literal(const char *text)
{
    for (; *text; text++)
        print_character(*text);
}

/* Prints a line, and returns the next. In prose, `this` is bold. */
static const char *print_line(const char *line, bool is_prose)
{
    bool bold = false;

    if (*line == '.')
        fputs("\\&", stdout);
    for (; *line && *line != '\n'; line++) {
        if (is_prose && *line == '`') {
            bold = !bold;
            fputs(bold ? "\\fB" : "\\fR", stdout);
        } else {
            print_character(*line);
        }
    }
    putchar('\n');
    return *line ? line + 1 : line;
}

/* An indented line is a row of a table: a term, two spaces or more, and its meaning. */
static const char *print_row(const char *line)
{
    line += strspn(line, " ");
    fputs(".TP\n\\fB", stdout);
    for (; *line && *line != '\n' && strncmp(line, "  ", 2) != 0; line++)
        print_character(*line);
    puts("\\fR");
    return print_line(line + strspn(line, " "), true);
}

/* Such as "Options:", on a line of its own. */
static bool is_heading(const char *line)
{
    return isupper(*line) && !strncmp(line + strcspn(line, ": \n"), ":\n", 2);
}

static const char *print_heading(const char *line)
{
    fputs(".SH ", stdout);
    for (; *line != ':'; line++)
        putchar(toupper(*line));
    putchar('\n');
    return line + strlen(":\n");
}

static void print_description(const char *line)
{
    while (*line) {
        if (is_heading(line)) {
            line = print_heading(line);
        } else if (*line == ' ') {
            line = print_row(line);
        } else if (*line != '\n') {
            line = print_line(line, true);
        } else if (*++line != ' ' && !is_heading(line)) {
            puts(".PP");
        }
    }
}

static void print_option(const struct cli_option *option)
{
    puts(".TP");
    if (option->letter)
        printf("\\fB\\-%c\\fR, ", option->letter);
    fputs("\\fB\\-\\-", stdout);
    print_literal(option->name);
    if (option->argument) {
        fputs(value_kind_of(option) == VALUE_CHOICE ? " " : " \\fI", stdout);
        print_literal(option->argument);
    }
    puts("\\fR");
    print_line(option->help, true);
}

/* Of the overview, if `command` is NULL. */
void print_page_title(const char *command)
{
    fputs(command ? ".TH RETREAD\\-" : ".TH RETREAD", stdout);
    for (; command && *command; command++)
        putchar(toupper(*command));
    printf(" 1 \"\" \"retread %s\" \"User Commands\"\n.nh\n.ad l\n", retread_version());
}

void print_page(const struct cli_command *command)
{
    struct syntax syntax = syntax_of(command);

    print_page_title(command->name);
    printf(".SH NAME\nretread\\-%s \\- %s\n", command->name, command->summary);
    printf(".SH SYNOPSIS\n.B retread %s\n[OPTIONS]%s", command->name, *command->operands ? " " : "");
    print_line(command->operands, false);
    puts(".SH DESCRIPTION");
    print_description(command->description);
    puts(".SH OPTIONS");
    for (size_t i = 0; i < syntax.option_count; i++)
        print_option(syntax.options[i]);
    puts(".SH EXAMPLES");
    /* Not an unfilled block: a long example must wrap. */
    for (const char *line = command->examples; *line;) {
        puts(".IP \"\" 4\n.ti -4");
        line = print_line(line, false);
    }
    puts(".SH SEE ALSO\n.BR retread (1)");
}

void print_slurm_page(const char *help)
{
    print_page_title("slurm");
    puts(".SH NAME\nretread\\-slurm \\- decode a recording in shards, as a Slurm job array\n.SH SYNOPSIS");
    const char *rest = print_line(help + strlen("usage: "), false);
    puts(".SH DESCRIPTION");
    print_description(rest + strspn(rest, "\n"));
    puts(".SH SEE ALSO\n.BR retread (1),\n.BR retread\\-merge (1),\n.BR sbatch (1)");
}

void print_command_list(void)
{
    for (const struct cli_command *const *command = cli_commands; *command; command++) {
        printf(".TP\n.BR retread\\-%s (1)\n", (*command)->name);
        print_line((*command)->summary, true);
    }
}
