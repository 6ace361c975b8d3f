#include "cli.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static void print_overview(FILE *stream)
{
    fputs("usage: retread COMMAND [OPTIONS] [INPUT]\n\n"
          "A flight recorder for Linux programs, built on Intel Processor Trace.\n\n"
          "Commands:\n",
          stream);
    for (const struct cli_command *const *command = cli_commands; *command; command++)
        fprintf(stream, "  %-10s %s\n", (*command)->name, (*command)->summary);
    fputs("\n'retread COMMAND --help' gives a command's options and examples.\n", stream);
}

/* No file may take a closed stream's number. Its use still fails, and a recorded program finds it closed. */
static void reserve_closed_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", (fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) | O_CLOEXEC);
}

int main(int argc, char **argv)
{
    reserve_closed_streams();
    if (argc < 2) {
        print_overview(stderr);
        return CLI_USAGE;
    }
    if (!strcmp(argv[1], "--version")) {
        printf("retread %s\n", retread_version());
        return CLI_DONE;
    }

    bool wants_help = !strcmp(argv[1], "help") || !strcmp(argv[1], "--help") || !strcmp(argv[1], "-h");
    const char *name = argv[wants_help ? 2 : 1];
    if (!name) {
        print_overview(stdout);
        return CLI_DONE;
    }
    const struct cli_command *command = cli_find_command(name);
    if (!command)
        return cli_misuse("there is no command '%s'", name);
    if (wants_help) {
        cli_print_help(stdout, command);
        return CLI_DONE;
    }
    return cli_run(command, argc - 1, argv + 1);
}
