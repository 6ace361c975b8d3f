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

static bool is_due(uint64_t total)
{
    if (!next_ms)
        next_ms = isatty(STDERR_FILENO) ? now_ms() + FIRST_DELAY_MS : UINT64_MAX;
    if (next_ms == UINT64_MAX || !total || now_ms() < next_ms)
        return false;
    next_ms = now_ms() + INTERVAL_MS;
    is_shown = true;
    return true;
}

/* The cursor goes back to the start, so that a listing on the same terminal overwrites the line. */
#define LINE(amount) "\033[Kretread: %.0f%% of " amount "\r"

void cli_progress(void *context, uint64_t done, uint64_t total)
{
    (void)context;
    if (is_due(total))
        fprintf(stderr, LINE("%.1f MB"), 100.0 * done / total, total / 1e6);
}

void cli_counted_progress(void *noun, uint64_t done, uint64_t total)
{
    if (is_due(total))
        fprintf(stderr, LINE("%lu %s"), 100.0 * done / total, total, (const char *)noun);
}

void cli_progress_end(void)
{
    if (is_shown)
        fputs("\033[K", stderr);
    is_shown = false;
}
