#include "selection.h"

#include <string.h>

enum { MOST_TIDS = 1024, NANOSECONDS = 1000000000 };

uint64_t cli_last_instructions;

static int32_t tids[MOST_TIDS];
static size_t tid_count;
static const char *time_text;
static uint64_t from, to = UINT64_MAX;

const char *cli_parse_tids(const struct cli_option *option, const char *text)
{
    (void)option;
    do {
        char word[32];
        size_t length = strcspn(text, ",");
        uint64_t tid;
        snprintf(word, sizeof word, "%.*s", (int)length, text);
        if (length >= sizeof word || !cli_read_number(word, &tid) || tid > INT32_MAX ||
            tid_count == MOST_TIDS)
            return "up to 1024 thread ids, such as 4242,4243";
        tids[tid_count++] = (int32_t)tid;
        text += length;
    } while (*text++);
    return NULL;
}

/*
 * As listings show it: seconds, unless a unit follows; or the TSC, where nothing converts it. Nothing at all
 * leaves *time as it is.
 */
static bool read_time(const char *text, size_t length, bool in_ticks, uint64_t *time)
{
    char word[64];
    const char *rest;

    snprintf(word, sizeof word, "%.*s", (int)length, text);
    if (length >= sizeof word || !word[strspn(word, " \t")])
        return length < sizeof word;
    if (in_ticks)
        return cli_read_number(word, time);
    return (cli_read_scaled(word, NANOSECONDS, time, &rest) && !*rest) ||
           !cli_duration(&(struct cli_option){ .target = time }, word);
}

static bool read_span(const char *text, bool in_ticks)
{
    const char *comma = strchr(text, ',');

    from = 0;
    to = UINT64_MAX;
    return comma && read_time(text, comma - text, in_ticks, &from) &&
           read_time(comma + 1, strlen(comma + 1), in_ticks, &to);
}

const char *cli_parse_time(const struct cli_option *option, const char *text)
{
    (void)option;
    time_text = text;
    if (!read_span(text, false) && !read_span(text, true))
        return "FROM,TO in seconds, such as 7330.07,7330.0815; either may be left out";
    return from > to ? "a FROM that is not after TO" : NULL;
}

static bool counts_ticks(const struct retread_recording *recording)
{
    return retread_recording_stretch(recording, 0) && !retread_recording_processor(recording)->time_mult;
}

int cli_select(const struct retread_recording *recording, struct retread_flow_options *options)
{
    if (time_text && !read_span(time_text, counts_ticks(recording)))
        return cli_misuse(
            counts_ticks(recording)
                ? "--time '%s': this trace's time is in TSC ticks; give whole ticks, as 'retread "
                  "insns' shows them, or --time-mult and --time-shift"
                : "--time '%s': this trace's time is in seconds, such as 7330.07,7330.0815",
            time_text);
    options->tids = tids;
    options->tid_count = tid_count;
    options->last_instructions = cli_last_instructions;
    options->from = from;
    options->until = to + 1;
    return CLI_DONE;
}

/* Returns one of the threads that ran, or -1. */
static int32_t find_threads(const struct retread_recording *recording, bool *found)
{
    const struct retread_stretch *stretch;
    uint32_t searched = UINT32_MAX; /* a stream whose stretches share their turns */
    int32_t example = -1;

    for (size_t index = 0; (stretch = retread_recording_stretch(recording, index)); index++) {
        if (stretch->stream == searched)
            continue;
        for (struct retread_turn turn = { 0 }; turn.until != UINT64_MAX;) {
            turn = retread_recording_turn(recording, index, turn.until);
            searched = turn.until == UINT64_MAX ? searched : stretch->stream;
            example = example > 0 ? example : turn.tid;
            for (size_t i = 0; i < tid_count; i++)
                found[i] |= tids[i] == turn.tid;
        }
    }
    return example;
}

int cli_check_selection(const struct retread_recording *recording, const struct retread_flow *flow)
{
    const char *name = retread_recording_name(recording);
    bool found[MOST_TIDS] = { false };

    if (time_text && !retread_flow_is_timed(flow)) {
        cli_note("%s has no timing packets, so --time cannot be used: record with tsc=1", name);
        return CLI_FAILED;
    }
    int32_t example = tid_count ? find_threads(recording, found) : -1;
    for (size_t i = 0; i < tid_count; i++)
        if (!found[i] && example < 0)
            cli_note("warning: %s does not say which threads ran, so --tid %d keeps nothing", name, tids[i]);
        else if (!found[i])
            cli_note("warning: %s holds no trace of thread %d; one of its threads is %d", name, tids[i],
                     example);
    return CLI_DONE;
}

void cli_report_selection(const struct retread_recording *recording, const struct retread_flow *flow)
{
    uint64_t first, last;

    if (!time_text || retread_flow_kept_something(flow) || !retread_flow_span(flow, &first, &last))
        return;
    if (from <= last && to >= first)
        cli_note("warning: --time keeps nothing: no code that is traced ran in that span");
    else if (counts_ticks(recording))
        cli_note("warning: --time keeps nothing: the trace runs from %lu to %lu", first, last);
    else
        cli_note("warning: --time keeps nothing: the trace runs from %lu.%09lu to %lu.%09lu",
                 first / NANOSECONDS, first % NANOSECONDS, last / NANOSECONDS, last % NANOSECONDS);
}
