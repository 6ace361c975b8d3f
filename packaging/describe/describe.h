/* Writes manual pages and shell completions, on standard output, from the command's own tables. */
#ifndef DESCRIBE_H
#define DESCRIBE_H

#include "cli.h"

enum value_kind { VALUE_NONE, VALUE_TEXT, VALUE_CHOICE, VALUE_FILE, VALUE_FOLDER, VALUE_PROGRAM };

enum program_operand { PROGRAM_NEVER, PROGRAM_AFTER_DASHES, PROGRAM_ALWAYS };

struct syntax {
    const struct cli_option *options[CLI_MOST_OPTIONS + 1]; /* with --help */
    size_t option_count;
    char actions[256]; /* the words that the first operand may be, with spaces between; or empty */
    enum program_operand program;
};

struct syntax syntax_of(const struct cli_command *command);
enum value_kind value_kind_of(const struct cli_option *option);
/* With spaces between them. */
void print_choices(const struct cli_option *option);
/* Prints text, with a backslash before each of the `special` characters. */
void print_escaped(const char *text, const char *special);

void print_page_title(const char *command);
void print_page(const struct cli_command *command);
/* From what the script retread-slurm prints for --help. */
void print_slurm_page(const char *help);

/* Each gives the part of a template that depends on the commands. */
void print_command_list(void);
void print_bash(void);
void print_zsh(void);
void print_fish(void);

#endif
