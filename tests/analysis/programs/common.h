/* A test program calls here() wherever the test wants to see the call stack. */
#ifndef PROGRAMS_COMMON_H
#define PROGRAMS_COMMON_H

#include <stdlib.h>
#include <string.h>

#ifdef __clang__
#define FUNCTION __attribute__((noinline))
#else
#define FUNCTION __attribute__((noipa))
#endif

static volatile int sink;

/* After a call, keeps it from becoming a tail call. */
#define STAY() (sink++)

static FUNCTION __attribute__((unused)) void here(void)
{
    STAY();
}

#endif
