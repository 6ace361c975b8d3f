/* What every command shares: its description, its options, its messages and its output file. */
#ifndef CLI_CLI_H
#define CLI_CLI_H

#include <retread/output.h>

#define CLI_COUNT(array) (sizeof(array) / sizeof((array)[0]))

enum cli_exit { CLI_DONE, CLI_FAILED, CLI_USAGE, CLI_GAPS, CLI_LIMIT_PASSED };

struct cli_option;

/* Stores an option's text in its target. Returns NULL, or what was expected instead. */
typedef const char *cli_parser(const struct cli_option *option, const char *text);

/* A list of options ends with a zeroed one. */
struct cli_option {
    const char *name;
    const char *argument; /* as help shows it; NULL if the option takes none */
    cli_parser *parse;
    void *target;
    const char *help;
    char letter;
    bool is_kept; /* in a shard, as the default for `merge` */
};

struct cli_names {
    const char *items[256];
    size_t count;
};

cli_parser cli_flag;     /* bool */
cli_parser cli_text;     /* const char * */
cli_parser cli_one_text; /* the same, where a second would be taken to add to the first */
cli_parser cli_name;     /* struct cli_names: each adds one */
cli_parser cli_choice;   /* int: the place of the word in `argument`, which reads "one|two" */
cli_parser cli_number;   /* uint64_t, decimal or 0x */
cli_parser cli_count;    /* the same, from 1 */
cli_parser cli_size;     /* uint64_t: bytes, with K, M or G */
cli_parser cli_duration; /* uint64_t: nanoseconds, from a number with ns, us, ms or s */
cli_parser cli_percent;  /* uint64_t: parts in CLI_WHOLE, from a number with or without % */

enum { CLI_WHOLE = 1000000 };

/* Decimal, or hexadecimal after 0x; spaces around it are allowed. */
bool cli_read_number(const char *text, uint64_t *number);
/* One to `most` of those, with a separator between them. Returns how many, or 0 if the text is not that. */
size_t cli_read_numbers(const char *text, size_t length, char separator, uint64_t *numbers, size_t most);
/*
 * The same for one address, or two with a dash between them. They are also hexadecimal without 0x where they
 * look as nm and objdump print them: with a letter, with zeros in front, or at the start of a page.
 */
size_t cli_read_addresses(const char *text, size_t length, uint64_t *addresses, size_t most);
/* A decimal fraction times `unit`, exactly. Sets *rest to what follows it and any spaces. */
bool cli_read_scaled(const char *text, uint64_t unit, uint64_t *value, const char **rest);

enum { CLI_OPTION_LISTS = 8, CLI_MOST_OPTIONS = 96 };

struct cli_command {
    const char *name;
    const char *summary;  /* one line */
    const char *operands; /* as help shows them */
    const char *description;
    const char *examples; /* lines, each ending in a newline */
    const struct cli_option *options[CLI_OPTION_LISTS];
    bool runs_program; /* options end at the first operand */
    int (*run)(int operand_count, char **operands);
};

/* Ends with NULL. */
extern const struct cli_command *const cli_commands[];
/* In any letter case. NULL if there is none. */
const struct cli_command *cli_find_command(const char *name);
/* Puts a command's options into `all`, which has room for CLI_MOST_OPTIONS. Returns how many. */
size_t cli_list_options(const struct cli_command *command, const struct cli_option **all);

/* Parses the options, or shows the help, and runs the command. */
int cli_run(const struct cli_command *command, int argc, char **argv);
/* How many of the operands came after "--". */
extern int cli_operands_after_dashes;
bool cli_is_given(const struct cli_option *option);
/* The name of an option of this list that was given, or NULL. */
const char *cli_given_option(const struct cli_option *list);
/* The name and then the value of each given option that is kept. */
const char *const *cli_kept_options(size_t *count);
/* Applies such a list to the options that were not given. Returns an exit status. */
int cli_take_kept_options(const char *const *words, size_t count);
void cli_print_help(FILE *stream, const struct cli_command *command);

/* One line on standard error, in which untrusted text is harmless. */
void cli_note(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* These say what is wrong and return the exit status for it. */
int cli_fail(const struct retread_error *error);
int cli_misuse(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* -o FILE. */
extern const struct cli_option cli_output_options[];
extern const char *cli_output_path;
/* Set where the exit status is a verdict, so that the work goes on when the output's reader leaves early. */
extern bool cli_has_limit;
bool cli_output_is_terminal(void);
/* Whether writing the output would replace this file. */
bool cli_is_output(const char *path);

/*
 * Calls `write` with the output stream. The file appears only if that returns CLI_DONE or CLI_GAPS.
 * Returns the exit status.
 */
int cli_with_output(int (*write)(FILE *stream, void *context), void *context);

/* On a terminal only, shows how far long work has come, in bytes. `context` is unused. */
void cli_progress(void *context, uint64_t done, uint64_t total);
/* The same for things that are counted, such as "samples". */
void cli_counted_progress(void *noun, uint64_t done, uint64_t total);
void cli_progress_end(void);

#endif
