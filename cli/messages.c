#include "messages.h"

#include <stdarg.h>

const struct cli_command *cli_running;

static void say(const char *format, va_list arguments)
{
    char text[4096];
    vsnprintf(text, sizeof text, format, arguments);
    fputs("retread: ", stderr);
    retread_write_text(stderr, text);
    fputc('\n', stderr);
}

void cli_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

int cli_fail(const struct retread_error *error)
{
    cli_note("%s", error->message);
    return CLI_FAILED;
}

int cli_misuse(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    fprintf(stderr, "See 'retread %s%s--help'.\n", cli_running ? cli_running->name : "",
            cli_running ? " " : "");
    return CLI_USAGE;
}
