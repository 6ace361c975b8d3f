/*
 * QEMU reports a fatal signal on the program's standard error, and claims a core dump even if there is none.
 * The line is kept from the program's stream. For a fault that QEMU raises itself, it is the only sign.
 */
#include "plugin.h"

#include <stdio.h>

static ssize_t write_message(void *cookie, const char *text, size_t size)
{
    static const char report[] = "qemu: uncaught target signal ";

    (void)cookie;
    if (size < sizeof report || memcmp(text, report, strlen(report)) != 0 || text[size - 1] != '\n')
        return RT_MAX(write(STDERR_FILENO, text, size), 0);
    if (this_thread)
        this_thread->slot->signal = (int)strtol(text + strlen(report), NULL, 10);
    return (ssize_t)size;
}

void messages_install(void)
{
    FILE *filter = fopencookie(NULL, "w", (cookie_io_functions_t){ .write = write_message });
    if (!filter)
        out_of_memory();
    setvbuf(filter, NULL, _IONBF, 0);
    stderr = filter;
}
