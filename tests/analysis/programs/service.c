/* Requests of which one is slow by its work and one by its sleep, and functions with awkward names. */
#include "common.h"

#include <unistd.h>

static inline __attribute__((always_inline)) void mix(int rounds)
{
    for (int i = 0; i < rounds; i++)
        sink = sink * 3 + i; /* the hot line */
}

static FUNCTION void parse(void)
{
    mix(20);
}

static FUNCTION void rebuild(void)
{
    mix(20000);
}

static FUNCTION void look_up(int request)
{
    if (request == 77) /* the rare branch */
        rebuild();
    STAY();
}

static FUNCTION void handle(int request)
{
    parse();
    look_up(request);
    STAY();
}

static FUNCTION void flush(int request)
{
    if (request == 50)
        usleep(50000);
    STAY();
}

static FUNCTION int fibonacci(int number)
{
    int result = number < 2 ? number : fibonacci(number - 1) + fibonacci(number - 2);
    STAY();
    return result;
}

/* The test renames it. */
static FUNCTION void awkward(void)
{
    here();
    STAY();
}

int main(void)
{
    for (int request = 0; request < 101; request++) {
        handle(request);
        flush(request);
    }
    awkward();
    return fibonacci(10) != 55;
}
