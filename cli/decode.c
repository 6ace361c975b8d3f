#include "decode.h"
#include "gap_text.h"
#include "heap.h"
#include "selection.h"
#include "shard.h"
#include "stack_text.h"

enum { MOST_JOBS = 256 };

static struct retread_flow_options options = { sizeof options, .progress = cli_progress };
static bool strict;
static int engine;

const char *cli_parse_jobs(const struct cli_option *option, const char *text)
{
    uint64_t jobs;
    if (!cli_read_number(text, &jobs) || !jobs)
        return "a number of threads, from 1";
    *(uint32_t *)option->target = jobs < MOST_JOBS ? jobs : MOST_JOBS;
    return NULL;
}

const struct cli_option cli_decode_options[] = {
    { "jobs", "N", cli_parse_jobs, &options.jobs, "decode on N threads (default: the CPUs it may use)", 'j' },
    { "tid", "TID[,TID...]", cli_parse_tids, NULL, "keep only these threads" },
    { "time", "FROM,TO", cli_parse_time, NULL,
      "keep only this span, in the times that 'retread insns' shows" },
    { "strict", NULL, cli_flag, &strict, "exit with status 3 if there are gaps or damage", .is_kept = true },
    { "engine", "fast|portable|stepper", cli_choice, &engine,
      "for checking: portable uses no vector code, and stepper no fast path" },
    { 0 },
};

struct job {
    struct cli_decoding decoding;
    cli_view *view;
    bool has_output;
    char **later; /* of a pair: the operand whose job runs while this one is open */
};

static int run_job(struct job job, int operand_count, char **operands, uint32_t flow_flags,
                   cli_view *sample_view);

static int run_view(FILE *stream, void *context)
{
    struct job *job = context;
    struct retread_error error;

    job->decoding.output = stream;
    enum retread_status status = job->later ? RETREAD_OK : job->view(&job->decoding, &error);
    cli_progress_end();
    fflush(stream);
    bool emulated = retread_recording_flags(job->decoding.recording) & RETREAD_RECORDING_EMULATED;
    uint64_t gaps = job->decoding.stacks ? cli_report_stacks(job->decoding.stacks, emulated)
                                         : cli_report_gaps(job->decoding.flow);
    const struct retread_error *warning = retread_flow_warning(job->decoding.flow, 0);
    if (warning)
        cli_note("warning: %s", warning->message);
    status = status ?: retread_image_check(retread_recording_image(job->decoding.recording), &error);
    /* An empty span of time may be the reason why a function was not found. */
    if ((!status || status == RETREAD_ERR_NOT_FOUND) && !cli_is_sharded())
        cli_report_selection(job->decoding.recording, job->decoding.flow);
    if (status)
        return cli_fail(&error);
    return strict && (gaps || warning || retread_recording_warning(job->decoding.recording, 0)) ? CLI_GAPS
                                                                                                : CLI_DONE;
}

static int decode(struct job *job, uint32_t flow_flags)
{
    static const uint32_t engine_flags[] = { 0, RETREAD_FLOW_PORTABLE, RETREAD_FLOW_STEPPER_ONLY };
    struct retread_error error;

    if (cli_require_trace(job->decoding.recording))
        return CLI_FAILED;
    cli_prepare_heap(job->decoding.recording);
    options.flags = flow_flags | engine_flags[engine] | (strict ? RETREAD_FLOW_CHECK_TIME : 0);
    if (retread_flow_open(job->decoding.recording, &options, &job->decoding.flow, &error))
        return cli_fail(&error);
    if (cli_check_selection(job->decoding.recording, job->decoding.flow))
        return CLI_FAILED;
    if (job->later) {
        struct job second = { .decoding.earlier = &job->decoding, .view = job->view, .has_output = true };
        int status = run_job(second, 1, job->later, flow_flags, NULL), own_status = run_view(NULL, job);
        return status ?: own_status;
    }
    return job->has_output ? cli_with_output(run_view, job) : run_view(NULL, job);
}

static int unwind(struct job *job, cli_view *sample_view)
{
    struct retread_error error;

    if (!retread_sample_count(job->decoding.recording)) {
        cli_note("%s: it holds no samples; record some with 'perf record --call-graph dwarf'",
                 retread_recording_name(job->decoding.recording));
        return CLI_FAILED;
    }
    options.progress = cli_counted_progress;
    options.progress_context = "samples";
    if (retread_stacks_open(job->decoding.recording, &options, &job->decoding.stacks, &error))
        return cli_fail(&error);
    job->view = sample_view;
    return cli_with_output(run_view, job);
}

static int run_job(struct job job, int operand_count, char **operands, uint32_t flow_flags,
                   cli_view *sample_view)
{
    cli_view *view = job.view;
    int status =
        cli_select_shard(&options) ?: cli_open_input(operand_count, operands, &job.decoding.recording);

    if (status == CLI_DONE)
        status = cli_select(job.decoding.recording, &options);
    if (status == CLI_DONE) {
        const struct retread_recording *recording = job.decoding.recording;
        bool only_samples = !retread_recording_stretch(recording, 0) && retread_sample_count(recording);
        status =
            !view || (sample_view && only_samples) ? unwind(&job, sample_view) : decode(&job, flow_flags);
    }
    retread_stacks_close(job.decoding.stacks);
    retread_flow_close(job.decoding.flow);
    retread_recording_close(job.decoding.recording);
    return status;
}

int cli_decode_either(int operand_count, char **operands, uint32_t flow_flags, cli_view *view,
                      cli_view *sample_view)
{
    return run_job((struct job){ .view = view, .has_output = true }, operand_count, operands, flow_flags,
                   sample_view);
}

int cli_decode_each(int operand_count, char **operands, uint32_t flow_flags, cli_view *view)
{
    int worst = CLI_DONE;

    for (; operand_count > 1; operand_count--) {
        int status = run_job((struct job){ .view = view }, 1, operands++, flow_flags, NULL);
        if (status != CLI_DONE && status != CLI_GAPS)
            return status;
        worst = status ?: worst;
    }
    return cli_decode(operand_count, operands, flow_flags, view) ?: worst;
}

int cli_decode_pair(char **operands, cli_view *view)
{
    return run_job((struct job){ .view = view, .later = operands + 1 }, 1, operands, 0, NULL);
}

int cli_decode(int operand_count, char **operands, uint32_t flow_flags, cli_view *view)
{
    return cli_decode_either(operand_count, operands, flow_flags, view, NULL);
}
