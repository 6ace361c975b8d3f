#include "cli.h"

#include <errno.h>
#include <signal.h>
#include <stdio_ext.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *cli_output_path;
bool cli_has_limit;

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

static ssize_t write_while_read(void *stream, const char *bytes, size_t size)
{
    if (fwrite(bytes, 1, size, stream) == size && !fflush(stream))
        return (ssize_t)size;
    if (errno != EPIPE)
        return 0;
    __fpurge(stream);
    clearerr(stream);
    return (ssize_t)size;
}

/* Drops what nobody reads any more, and goes on. */
static int write_to_the_end(int (*write)(FILE *stream, void *context), FILE *stream, void *context)
{
    FILE *filter = fopencookie(stream, "w", (cookie_io_functions_t){ .write = write_while_read });

    if (!filter) {
        cli_note("out of memory");
        return CLI_FAILED;
    }
    signal(SIGPIPE, SIG_IGN);
    int status = write(filter, context);
    return fclose(filter) ? CLI_FAILED : status;
}

int cli_with_output(int (*write)(FILE *stream, void *context), void *context)
{
    struct retread_output *output;
    struct retread_error error;

    signal(SIGPIPE, end_quietly);
    if (retread_output_open(cli_output_path, &output, &error))
        return cli_fail(&error);
    FILE *stream = retread_output_stream(output);
    int status = cli_has_limit ? write_to_the_end(write, stream, context) : write(stream, context);
    if (status != CLI_DONE && status != CLI_GAPS) {
        /* The library has said why the write failed, but it knows only the stream. */
        if (ferror(stream))
            cli_note("%s could not be written", cli_output_path ?: "standard output");
        retread_output_discard(output);
        return status;
    }
    return retread_output_commit(output, &error) ? cli_fail(&error) : status;
}
