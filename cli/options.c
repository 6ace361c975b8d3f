/* From the argument vector to a command's options, and from its options to its help. */
#include "cli.h"
#include "messages.h"

#include <getopt.h>
#include <string.h>

enum { MOST_KEPT = 512, FIRST_LONG_ONLY = 256, HELP_COLUMN = 28 };

static const struct cli_option *given[CLI_MOST_OPTIONS];
static const char *kept[2 * MOST_KEPT];
static size_t kept_count;

bool cli_is_given(const struct cli_option *option)
{
    for (size_t i = 0; i < CLI_MOST_OPTIONS; i++)
        if (given[i] == option)
            return true;
    return false;
}

const char *cli_given_option(const struct cli_option *list)
{
    while (list->name && !cli_is_given(list))
        list++;
    return list->name;
}

size_t cli_list_options(const struct cli_command *command, const struct cli_option **all)
{
    size_t count = 0;
    for (size_t list = 0; list < CLI_OPTION_LISTS && command->options[list]; list++)
        for (const struct cli_option *option = command->options[list]; option->name; option++)
            if (count < CLI_MOST_OPTIONS)
                all[count++] = option;
    return count;
}

const char *const *cli_kept_options(size_t *count)
{
    *count = kept_count;
    return kept;
}

int cli_take_kept_options(const char *const *words, size_t count)
{
    const struct cli_option *all[CLI_MOST_OPTIONS];
    size_t option_count = cli_list_options(cli_running, all);

    for (; count >= 2; words += 2, count -= 2) {
        for (size_t i = 0; i < option_count; i++) {
            if (!all[i]->is_kept || given[i] || strcmp(all[i]->name, words[0]) != 0 ||
                !all[i]->parse(all[i], words[1]))
                continue;
            cli_note("the first shard asks for --%s '%s', which this retread does not take; give that option "
                     "yourself",
                     words[0], words[1]);
            return CLI_FAILED;
        }
    }
    return CLI_DONE;
}

void cli_print_help(FILE *stream, const struct cli_command *command)
{
    const struct cli_option *all[CLI_MOST_OPTIONS];
    size_t count = cli_list_options(command, all);

    fprintf(stream, "usage: retread %s [OPTIONS] %s\n\n%s\n\nOptions:\n", command->name, command->operands,
            command->description);
    for (size_t i = 0; i < count; i++) {
        int width = all[i]->letter ? fprintf(stream, "  -%c, ", all[i]->letter) : fprintf(stream, "  ");
        width += fprintf(stream, "--%s", all[i]->name);
        if (all[i]->argument)
            width += fprintf(stream, " %s", all[i]->argument);
        if (width > HELP_COLUMN - 2) {
            fputc('\n', stream);
            width = 0;
        }
        fprintf(stream, "%*s%s\n", HELP_COLUMN - width, "", all[i]->help);
    }
    fprintf(stream, "%-*sshow this help\n\nExamples:\n", HELP_COLUMN, "  -h, --help");
    for (const char *line = command->examples, *end; (end = strchr(line, '\n')); line = end + 1)
        fprintf(stream, "  %.*s\n", (int)(end - line), line);
}

static int code_of(const struct cli_option *option, size_t index)
{
    return option->letter ? option->letter : FIRST_LONG_ONLY + (int)index;
}

static int refuse(int code, const char *word)
{
    if (code == ':')
        return cli_misuse("%s needs a value", word);
    if (optopt && optopt < FIRST_LONG_ONLY && strncmp(word, "--", 2) != 0)
        return cli_misuse("there is no option -%c", optopt);
    return cli_misuse(optopt ? "%s takes no value" : "there is no option %s", word);
}

int cli_operands_after_dashes;

int cli_run(const struct cli_command *command, int argc, char **argv)
{
    const struct cli_option *all[CLI_MOST_OPTIONS];
    struct option table[CLI_MOST_OPTIONS + 2] = { { "help", no_argument, NULL, 'h' } };
    char letters[2 * CLI_MOST_OPTIONS + 4] = "";
    char *next_letter = stpcpy(letters, command->runs_program ? "+:h" : ":h");
    size_t count = cli_list_options(command, all);

    cli_running = command;
    for (int i = argc - 1; i > 0; i--)
        cli_operands_after_dashes = strcmp(argv[i], "--") ? cli_operands_after_dashes : argc - 1 - i;
    for (size_t i = 0; i < count; i++) {
        table[i + 1] = (struct option){ all[i]->name, all[i]->argument != NULL, NULL, code_of(all[i], i) };
        if (all[i]->letter)
            next_letter += sprintf(next_letter, all[i]->argument ? "%c:" : "%c", all[i]->letter);
    }
    for (int code; (code = getopt_long(argc, argv, letters, table, NULL)) != -1;) {
        if (code == 'h') {
            cli_print_help(stdout, command);
            return CLI_DONE;
        }
        size_t i = 0;
        while (i < count && code_of(all[i], i) != code)
            i++;
        if (i == count)
            return refuse(code, argv[optind - 1]);
        given[i] = all[i];
        const char *expected = all[i]->parse(all[i], optarg);
        if (expected)
            return cli_misuse("--%s '%s': expected %s", all[i]->name, optarg, expected);
        if (all[i]->is_kept && kept_count == CLI_COUNT(kept))
            return cli_misuse("--%s: there are more than %d such options", all[i]->name, MOST_KEPT);
        if (all[i]->is_kept) {
            kept[kept_count++] = all[i]->name;
            kept[kept_count++] = optarg ?: "";
        }
    }
    if (cli_operands_after_dashes > argc - optind) /* the "--" was an option's value */
        cli_operands_after_dashes = argc - optind;
    return command->run(argc - optind, argv + optind);
}
