#include "cli.h"

#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *cli_output_path;

const struct cli_option cli_output_options[] = {
    { "output", "FILE", cli_text, &cli_output_path, "write to FILE, which appears only once it is complete",
      'o' },
    { 0 },
};

bool cli_output_is_terminal(void)
{
    return (!cli_output_path || !strcmp(cli_output_path, "-")) && isatty(STDOUT_FILENO);
}

bool cli_is_output(const char *path)
{
    struct stat input, output;
    return cli_output_path && !stat(path, &input) && !stat(cli_output_path, &output) &&
           S_ISREG(input.st_mode) && input.st_dev == output.st_dev && input.st_ino == output.st_ino;
}

/* Whoever reads the output has seen enough. */
static void end_quietly(int signal_number)
{
    (void)signal_number;
    _exit(CLI_DONE);
}

int cli_with_output(int (*write)(FILE *stream, void *context), void *context)
{
    struct retread_output *output;
    struct retread_error error;

    signal(SIGPIPE, end_quietly);
    if (retread_output_open(cli_output_path, &output, &error))
        return cli_fail(&error);
    int status = write(retread_output_stream(output), context);
    if (status != CLI_DONE && status != CLI_GAPS) {
        /* The library has said why the write failed, but it knows only the stream. */
        if (ferror(retread_output_stream(output)))
            cli_note("%s could not be written", cli_output_path ?: "standard output");
        retread_output_discard(output);
        return status;
    }
    return retread_output_commit(output, &error) ? cli_fail(&error) : status;
}
