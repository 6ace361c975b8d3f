#include "describe.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

static void fill_template(const char *path, void (*print_commands)(void))
{
    FILE *template = fopen(path, "r");
    char *line = NULL;
    size_t capacity = 0;

    if (!template)
        err(EXIT_FAILURE, "%s", path);
    while (getline(&line, &capacity, template) > 0) {
        if (!strcmp(line, "@COMMANDS@\n"))
            print_commands();
        else
            fputs(line, stdout);
    }
    free(line);
    fclose(template);
}

static void describe_slurm_script(const char *help_path)
{
    FILE *file = fopen(help_path, "r");
    char *help = NULL;
    size_t capacity = 0;

    if (!file || getdelim(&help, &capacity, '\0', file) < 0 || strstr(help, "usage: ") != help)
        errx(EXIT_FAILURE, "%s holds no help", help_path);
    print_slurm_page(help);
    free(help);
    fclose(file);
}

int main(int argc, char **argv)
{
    const char *subject = argc == 3 ? argv[1] : "";

    if (!strcmp(subject, "page")) {
        const struct cli_command *command = cli_find_command(argv[2]);
        if (!command)
            errx(EXIT_FAILURE, "there is no command '%s'", argv[2]);
        print_page(command);
    } else if (!strcmp(subject, "slurm")) {
        describe_slurm_script(argv[2]);
    } else if (!strcmp(subject, "overview")) {
        print_page_title(NULL);
        fill_template(argv[2], print_command_list);
    } else if (!strcmp(subject, "bash")) {
        fill_template(argv[2], print_bash);
    } else if (!strcmp(subject, "zsh")) {
        fill_template(argv[2], print_zsh);
    } else if (!strcmp(subject, "fish")) {
        fill_template(argv[2], print_fish);
    } else {
        errx(EXIT_FAILURE, "usage: describe page COMMAND | slurm HELP | overview|bash|zsh|fish TEMPLATE");
    }
    if (fflush(stdout) || ferror(stdout))
        err(EXIT_FAILURE, "standard output");
    return EXIT_SUCCESS;
}
