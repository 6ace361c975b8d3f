/* usage: bench_sframe_backtrace DEPTH [signal]. Prints the nanoseconds of one frame: ours, then libunwind's.
 */
#include "stopwatch.h"

#include <retread/unwind.h>

#define UNW_LOCAL_ONLY
#include <err.h>
#include <libunwind.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEEPEST = 1024, FRAMES_A_ROUND = 1000000, ROUNDS = 7 };

static struct retread_backtracer *backtracer;
static bool from_handler;

__attribute__((noinline)) static void measure(int signal_number)
{
    static uint64_t our_frames[DEEPEST];
    static void *their_frames[DEEPEST];
    double ours = INFINITY, theirs = INFINITY;
    size_t count = retread_backtrace(backtracer, our_frames, DEEPEST, NULL), walks = FRAMES_A_ROUND / count;

    (void)signal_number;
    if ((size_t)unw_backtrace(their_frames, DEEPEST) != count ||
        memcmp(our_frames + 1, their_frames + 1, (count - 1) * sizeof *our_frames) != 0)
        errx(1, "the two libraries disagree");
    for (int round = 0; round < ROUNDS; round++) {
        double start = cpu_nanoseconds();
        for (size_t i = 0; i < walks; i++)
            retread_backtrace(backtracer, our_frames, DEEPEST, NULL);
        keep_best(&ours, start, walks * count);
        start = cpu_nanoseconds();
        for (size_t i = 0; i < walks; i++)
            unw_backtrace(their_frames, DEEPEST);
        keep_best(&theirs, start, walks * count);
    }
    printf("%f %f\n", ours, theirs);
}

static void descend(unsigned depth);

/* Frames of different sizes; the last has a frame pointer. */
#define FRAME(name, size)                                                                                    \
    __attribute__((noinline)) static void name(unsigned depth)                                               \
    {                                                                                                        \
        char room[size];                                                                                     \
        descend(depth);                                                                                      \
        __asm__ volatile("" : : "r"(room) : "memory");                                                       \
    }
FRAME(small, 8)
FRAME(medium, 96)
FRAME(large, 1000)
FRAME(variable, depth + 1)

static void descend(unsigned depth)
{
    static void (*const frames[])(unsigned) = { small, medium, variable, small, large };

    if (depth)
        frames[depth % (sizeof frames / sizeof *frames)](depth - 1);
    else if (from_handler)
        raise(SIGUSR1);
    else
        measure(0);
}

int main(int argc, char **argv)
{
    if (argc < 2 || retread_backtracer_create(&backtracer, NULL) ||
        sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = measure }, NULL))
        errx(1, "give a depth");
    from_handler = argc > 2;
    descend(strtoul(argv[1], NULL, 10));
    retread_backtracer_destroy(backtracer);
    return 0;
}
