/* A program that says what its call stack is, so that a test can hold the trace against it. */
#ifndef PROGRAMS_CLAIMS_H
#define PROGRAMS_CLAIMS_H

#include "common.h"

#include <stdio.h>
#include <unistd.h>

/* Prints the thread and the program's own frames, outermost first. It is safe in a signal handler. */
static FUNCTION void claim(const char *stack)
{
    char line[512], *end = line + 8;
    for (int i = 7, tid = gettid(); i >= 0; i--, tid /= 10)
        line[i] = '0' + tid % 10;
    *end++ = ' ';
    while (*stack)
        *end++ = *stack++;
    *end++ = '\n';
    if (write(STDOUT_FILENO, line, end - line) < 0)
        abort();
    STAY();
}

#define UNUSED __attribute__((unused))
#define CLAIM(stack) (claim(stack), STAY())

/* For a loop over main's arguments. */
#define SCENARIO(name)                                                                                       \
    if (!strcmp(argv[i], #name))                                                                             \
    name()

#endif
