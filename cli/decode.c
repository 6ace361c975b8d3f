#include "decode.h"
#include "stack_text.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_TIDS = 1024, MOST_JOBS = 256, GAP_LINES = 20, NANOSECONDS = 1000000000 };

static int32_t tids[MOST_TIDS];
static struct retread_flow_options options = { sizeof options, .tids = tids, .progress = cli_progress };
static bool strict, filters_time;
static int engine;

static const char *parse_jobs(const struct cli_option *option, const char *text)
{
    uint64_t jobs;
    if (!cli_read_number(text, &jobs) || !jobs)
        return "a number of threads, from 1";
    *(uint32_t *)option->target = jobs < MOST_JOBS ? jobs : MOST_JOBS;
    return NULL;
}

static const char *parse_tids(const struct cli_option *option, const char *text)
{
    (void)option;
    do {
        char word[32];
        size_t length = strcspn(text, ",");
        uint64_t tid;
        snprintf(word, sizeof word, "%.*s", (int)length, text);
        if (length >= sizeof word || !cli_read_number(word, &tid) || tid > INT32_MAX ||
            options.tid_count == MOST_TIDS)
            return "up to 1024 thread ids, such as 4242,4243";
        tids[options.tid_count++] = (int32_t)tid;
        text += length;
    } while (*text++);
    return NULL;
}

/* Seconds, as listings and perf show them, unless a unit follows. Nothing at all leaves *time as it is. */
static bool read_time(const char *text, size_t length, uint64_t *time)
{
    char word[64];
    const char *rest;

    snprintf(word, sizeof word, "%.*s", (int)length, text);
    if (length >= sizeof word || !word[strspn(word, " \t")])
        return length < sizeof word;
    return (cli_read_scaled(word, NANOSECONDS, time, &rest) && !*rest) ||
           !cli_duration(&(struct cli_option){ .target = time }, word);
}

static const char *parse_time(const struct cli_option *option, const char *text)
{
    (void)option;
    const char *comma = strchr(text, ',');
    uint64_t from = 0, to = UINT64_MAX;

    if (!comma || !read_time(text, comma - text, &from) || !read_time(comma + 1, strlen(comma + 1), &to))
        return "FROM,TO in seconds, such as 7330.07,7330.0815; either may be left out";
    if (from > to)
        return "a FROM that is not after TO";
    options.from = from;
    options.until = to + 1;
    filters_time = true;
    return NULL;
}

const struct cli_option cli_decode_options[] = {
    { "jobs", "N", parse_jobs, &options.jobs, "decode on N threads (default: the CPUs it may use)", 'j' },
    { "tid", "TID[,TID...]", parse_tids, NULL, "keep only these threads" },
    { "time", "FROM,TO", parse_time, NULL, "keep only this span, in seconds on the recording's clock" },
    { "strict", NULL, cli_flag, &strict, "exit with status 3 if there are gaps" },
    { "engine", "fast|portable|stepper", cli_choice, &engine,
      "decode without vector code, or with no fast path" },
    { 0 },
};

/* Returns the number of gaps. */
static uint64_t report_gaps(struct retread_flow *flow)
{
    const struct retread_gap_group *group;
    uint64_t total = 0, unlisted = 0;
    size_t index = 0;

    for (; (group = retread_flow_gaps(flow, index)); index++) {
        char text[1400];
        total += group->count;
        /* There are few causes, but there may be thousands of files. */
        if (index >= GAP_LINES && group->first.binary) {
            unlisted += group->count;
            continue;
        }
        retread_gap_describe(&group->first, text, sizeof text);
        if (group->count == 1)
            cli_note("1 gap at %s", text);
        else
            cli_note("%lu gaps, the first at %s", group->count, text);
    }
    if (unlisted)
        cli_note("%lu more gaps are in other files whose code is missing; 'retread stats' lists them",
                 unlisted);
    return total;
}

struct job {
    struct cli_decoding decoding;
    cli_view *view;
};

static int run_view(FILE *stream, void *context)
{
    struct job *job = context;
    struct retread_error error;

    job->decoding.output = stream;
    enum retread_status status = job->view(&job->decoding, &error);
    cli_progress_end();
    fflush(stream);
    uint64_t gaps =
        job->decoding.stacks ? cli_report_stacks(job->decoding.stacks) : report_gaps(job->decoding.flow);
    if (status != RETREAD_OK)
        return cli_fail(&error);
    return strict && (gaps || retread_recording_warning(job->decoding.recording, 0)) ? CLI_GAPS : CLI_DONE;
}

static int decode(struct job *job, const char *input, uint32_t flow_flags)
{
    static const uint32_t engine_flags[] = { 0, RETREAD_FLOW_PORTABLE, RETREAD_FLOW_STEPPER_ONLY };
    struct retread_error error;

    if (cli_require_trace(job->decoding.recording))
        return CLI_FAILED;
    options.flags = flow_flags | engine_flags[engine];
    if (retread_flow_open(job->decoding.recording, &options, &job->decoding.flow, &error))
        return cli_fail(&error);
    if (filters_time && !retread_flow_is_timed(job->decoding.flow)) {
        cli_note("%s has no timing packets, so --time cannot be used: record with tsc=1", input);
        return CLI_FAILED;
    }
    return cli_with_output(run_view, job);
}

static int unwind(struct job *job, cli_view *sample_view)
{
    struct retread_error error;

    if (!retread_sample_count(job->decoding.recording)) {
        cli_note("%s: it holds no samples; record some with 'perf record --call-graph dwarf'",
                 retread_recording_name(job->decoding.recording));
        return CLI_FAILED;
    }
    if (retread_stacks_open(job->decoding.recording, &options, &job->decoding.stacks, &error))
        return cli_fail(&error);
    job->view = sample_view;
    return cli_with_output(run_view, job);
}

int cli_decode_either(int operand_count, char **operands, uint32_t flow_flags, cli_view *view,
                      cli_view *sample_view)
{
    struct job job = { .view = view };
    int status = cli_open_input(operand_count, operands, &job.decoding.recording);

    if (status == CLI_DONE) {
        const struct retread_recording *recording = job.decoding.recording;
        bool only_samples = !retread_recording_stretch(recording, 0) && retread_sample_count(recording);
        status = !view || (sample_view && only_samples)
                     ? unwind(&job, sample_view)
                     : decode(&job, operand_count ? operands[0] : "perf.data", flow_flags);
    }
    retread_stacks_close(job.decoding.stacks);
    retread_flow_close(job.decoding.flow);
    retread_recording_close(job.decoding.recording);
    return status;
}

int cli_decode(int operand_count, char **operands, uint32_t flow_flags, cli_view *view)
{
    return cli_decode_either(operand_count, operands, flow_flags, view, NULL);
}
