/* Takes its own stack in a signal handler, with no frame pointers. Link it with -rdynamic to see names. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* for dladdr() */
#endif

#include <retread/unwind.h>

#include <dlfcn.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

enum { MOST_FRAMES = 64 };

static struct retread_backtracer *backtracer;
static uint64_t frames[MOST_FRAMES];
static volatile size_t frame_count;

static void take_stack(int signal)
{
    (void)signal;
    frame_count = retread_backtrace(backtracer, frames, MOST_FRAMES, NULL);
}

int main(void)
{
    struct sigaction action = { .sa_handler = take_stack };
    struct retread_error error;

    /* Only this step allocates, so it comes before any signal. */
    if (retread_backtracer_create(&backtracer, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    sigaction(SIGUSR1, &action, NULL);
    raise(SIGUSR1);

    for (size_t i = 0; i < frame_count; i++) {
        Dl_info place;
        bool named = dladdr((void *)frames[i], &place) && place.dli_sname;
        printf("%" PRIx64 " %s\n", frames[i], named ? place.dli_sname : "?");
    }
    retread_backtracer_destroy(backtracer);
    return 0;
}
