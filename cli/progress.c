/* One line on a terminal that says how far long work has come. */
#include "cli.h"

#include <time.h>
#include <unistd.h>

enum { FIRST_DELAY_MS = 500, INTERVAL_MS = 100 };

static uint64_t next_ms;
static bool is_shown;

static uint64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000ULL + now.tv_nsec / 1000000;
}

void cli_progress(void *context, uint64_t done, uint64_t total)
{
    (void)context;
    if (!next_ms)
        next_ms = isatty(STDERR_FILENO) ? now_ms() + FIRST_DELAY_MS : UINT64_MAX;
    if (next_ms == UINT64_MAX || !total || now_ms() < next_ms)
        return;
    next_ms = now_ms() + INTERVAL_MS;
    is_shown = true;
    /* The cursor goes back to the start, so that a listing on the same terminal overwrites the line. */
    fprintf(stderr, "\033[Kretread: %.0f%% of %.1f MB\r", 100.0 * done / total, total / 1e6);
}

void cli_progress_end(void)
{
    if (is_shown)
        fputs("\033[K", stderr);
    is_shown = false;
}
