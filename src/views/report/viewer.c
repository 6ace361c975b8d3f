#include "views/report/viewer.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/lock.h"
#include "flow/flow.h"
#include "views/report/ending.h"

enum { MOST_MARKERS = 50000 /* of each kind */, MOST_WAITS = 200000, MOST_DECODERS = 4, PAUSE_NS = 2000000 };
/* Time enough for a browser to draw an answer, and for a move that goes on to ask again. */
enum { DRAWING_NS = 150000000 };
enum { LONGEST_WAIT_SECONDS = 5 };

enum retread_status retread_viewer_open(const struct retread_recording *recording, struct retread_flow *flow,
                                        const struct retread_viewer_options *options,
                                        struct retread_viewer **viewer, struct retread_error *error)
{
    struct retread_viewer_options wanted;

    RT_REQUIRE(recording && flow && viewer, error);
    RT_TRY(rt_copy_options(&wanted, sizeof wanted, options, error));
    RT_REQUIRE(!(wanted.flags & ~RETREAD_REPORT_SOURCE), error);
    size_t folder_size = wanted.source_folder ? strlen(wanted.source_folder) + 1 : 0;
    if (!(*viewer = calloc(1, sizeof **viewer + folder_size)))
        return rt_fail_memory(error);
    const char *folder =
        folder_size ? memcpy((*viewer)->source_folder, wanted.source_folder, folder_size) : NULL;

    struct rt_report *report = &(*viewer)->report;
    (*viewer)->flow = flow;
    (*viewer)->options = flow->options;
    sem_init(&(*viewer)->decoders, 0, MOST_DECODERS);
    rt_report_init(report, recording, wanted.flags, folder);
    report->timeline.timed = retread_flow_is_timed(flow);
    report->timeline.calls.rule = RT_KEEP_SAMPLE;
    report->timeline.calls.room = wanted.calls ?: RETREAD_VIEWER_DEFAULT_CALLS;
    report->timeline.markers.room = MOST_MARKERS;
    report->latencies.has_periods = true;
    report->waits.room = MOST_WAITS;
    return RETREAD_OK;
}

void retread_viewer_close(struct retread_viewer *viewer)
{
    if (!viewer)
        return;
    rt_report_release(&viewer->report);
    rt_report_output_release(&viewer->whole);
    rt_writer_release(&viewer->ending);
    sem_destroy(&viewer->decoders);
    free(viewer);
}

struct reading {
    struct retread_viewer *viewer;
    retread_is_wanted *is_wanted;
    void *context;
    uint64_t waits_since; /* for the browser; 0 if it does not wait */
};

bool rt_viewer_take_turn(struct retread_viewer *viewer, retread_is_wanted *is_wanted, void *context)
{
    while (!is_wanted || is_wanted(context)) {
        if (!viewer->urgent_count)
            return true;
        nanosleep(&(struct timespec){ .tv_nsec = PAUSE_NS }, NULL);
    }
    return false;
}

/* The second pass takes every core, which the browser may need. Requests that never cease must not stop it.
 */
static bool wait_for_drawing(struct reading *reading)
{
    while (reading->viewer->is_read && reading->viewer->browsed_at + DRAWING_NS > rt_monotonic_time()) {
        reading->waits_since = reading->waits_since ?: rt_monotonic_time();
        if (rt_monotonic_time() - reading->waits_since > LONGEST_WAIT_SECONDS * 1000000000ULL)
            return true;
        if (reading->is_wanted && !reading->is_wanted(reading->context))
            return false;
        nanosleep(&(struct timespec){ .tv_nsec = PAUSE_NS }, NULL);
    }
    reading->waits_since = 0;
    return true;
}

static void note_progress(void *context, uint64_t done, uint64_t total)
{
    struct reading *reading = context;
    struct retread_viewer *viewer = reading->viewer;

    if (viewer->options.progress && !viewer->is_read)
        viewer->options.progress(viewer->options.progress_context, done, total);
    if (!wait_for_drawing(reading) || !rt_viewer_take_turn(viewer, reading->is_wanted, reading->context))
        retread_flow_cancel(viewer->flow);
    RT_LOCK(&viewer->report.lock);
    viewer->progress = total ? (double)done / (double)total : 0;
}

static void write_profile(struct rt_report *report, struct rt_report_profile *profile,
                          struct rt_report_output *output)
{
    rt_report_write_paths(profile, output);
    if (rt_writer_require(&output->json, rt_report_profile_find_lines(profile, &report->names)))
        rt_report_write_lines(profile, &report->names, report->quoting, &output->json);
}

static enum retread_status make_passes(struct retread_viewer *viewer, struct retread_error *error)
{
    struct rt_report *report = &viewer->report;

    RT_TRY(rt_report_read_flow(report, viewer->flow, true, NULL, error));
    rt_report_write_gaps(report, viewer->flow, &viewer->ending);
    RT_TRY(rt_report_write_ending(&report->timeline, viewer->flow, report->quoting, &viewer->ending, error));
    if (viewer->ending.failure)
        return rt_fail_memory(error);
    viewer->is_read = true;

    RT_TRY(rt_report_read_flow(report, viewer->flow, false, &report->profile, error));
    write_profile(report, &report->profile, &viewer->whole);
    rt_weighed_paths_release(&report->profile.paths);
    if (viewer->whole.json.failure)
        return rt_fail_memory(error);
    viewer->is_counted = true;
    return RETREAD_OK;
}

enum retread_status retread_viewer_read(struct retread_viewer *viewer, retread_is_wanted *is_wanted,
                                        void *context, struct retread_error *error)
{
    RT_REQUIRE(viewer && !viewer->is_read && !viewer->failure.code, error);
    struct retread_flow_options *options = &viewer->flow->options;
    struct retread_error failure = { 0 };

    options->progress = note_progress;
    options->progress_context = &(struct reading){ viewer, is_wanted, context };
    enum retread_status status = make_passes(viewer, &failure);
    options->progress = viewer->options.progress;
    options->progress_context = viewer->options.progress_context;
    if (status == RETREAD_OK)
        return status;

    RT_LOCK(&viewer->report.lock);
    viewer->failure = failure;
    if (error)
        *error = failure;
    return status;
}

static enum retread_status answer_summary(struct rt_request *request)
{
    struct retread_viewer *viewer = request->viewer;
    struct rt_writer *json = &request->output.json;
    RT_LOCK(&viewer->report.lock);

    rt_report_write_summary(&viewer->report, json);
    bool is_read = viewer->is_read;
    rt_json_real(json, "progress", viewer->progress, 4);
    rt_json_bool(json, "done", is_read);
    rt_json_bool(json, "counted", is_read && viewer->is_counted);
    if (viewer->failure.code)
        rt_json_string(json, "failure", viewer->failure.message);
    if (is_read) {
        rt_report_add_members(json, &viewer->ending);
    } else {
        rt_json_begin_array(json, "gaps");
        rt_json_end_array(json);
    }
    return RETREAD_OK;
}

static enum retread_status answer_profile(struct rt_request *request)
{
    struct rt_report *report = &request->viewer->report;
    const __auto_type threads = &request->question.fields[RT_FIELD_THREADS];
    struct rt_run_part window = { request->from, request->to, threads->items, threads->count };
    struct rt_report_profile profile = { 0 };

    if (!report->timeline.timed && !request->is_whole)
        return rt_fail(request->error, RETREAD_ERR_ARGUMENT,
                       "a span of a trace without time cannot be counted");
    enum retread_status status =
        rt_request_open_window(request, &window)
            ?: rt_report_read_flow(report, request->flow, false, &profile, request->error);
    rt_request_close_window(request);
    if (status == RETREAD_OK)
        write_profile(report, &profile, &request->output);
    rt_report_profile_release(&profile);
    return status;
}

static enum retread_status answer_calls(struct rt_request *request)
{
    request->viewer->browsed_at = rt_monotonic_time();
    enum retread_status status = rt_answer_calls(request);
    request->viewer->browsed_at = rt_monotonic_time();
    return status;
}

static enum retread_status answer_topic(struct rt_request *request)
{
    struct retread_viewer *viewer = request->viewer;

    switch (request->question.topic) {
    case RT_TOPIC_SUMMARY: return answer_summary(request);
    case RT_TOPIC_CALLS: return answer_calls(request);
    case RT_TOPIC_PROFILE: return answer_profile(request);
    case RT_TOPIC_INSTRUCTIONS: return rt_answer_instructions(request);
    default: break;
    }
    bool needs_count =
        request->question.topic == RT_TOPIC_WHOLE || request->question.topic == RT_TOPIC_SOURCE;
    if (!(needs_count ? viewer->is_counted : viewer->is_read))
        return rt_fail(request->error, RETREAD_ERR_ARGUMENT, "ask again when the recording has been read");
    switch (request->question.topic) {
    case RT_TOPIC_SOURCE: return rt_answer_source(request);
    case RT_TOPIC_DENSITY: return rt_answer_density(request);
    case RT_TOPIC_FIND: return rt_answer_find(request);
    case RT_TOPIC_LATENCY:
        rt_latencies_write(&viewer->report.latencies, &viewer->report.timeline.thread_numbers,
                           request->origin, &request->output);
        return RETREAD_OK;
    default: rt_report_add_members(&request->output.json, &viewer->whole.json); return RETREAD_OK;
    }
}

enum retread_status rt_request_check_thread(struct rt_request *request, uint64_t thread)
{
    RT_LOCK(&request->viewer->report.lock);
    if (thread >= request->viewer->report.timeline.threads.count)
        return rt_fail(request->error, RETREAD_ERR_ARGUMENT, "there is no thread number %lu", thread);
    return RETREAD_OK;
}

enum retread_status rt_request_check_function(struct rt_request *request, uint64_t function)
{
    if (function >= rt_report_names_count(&request->viewer->report.names))
        return rt_fail(request->error, RETREAD_ERR_ARGUMENT, "there is no function number %lu", function);
    return RETREAD_OK;
}

/* A span is cut to what has been read. */
static void place_request(struct rt_request *request)
{
    const struct rt_report_timeline *timeline = &request->viewer->report.timeline;
    RT_LOCK(&request->viewer->report.lock);
    uint64_t span = timeline->end - timeline->origin;

    request->origin = timeline->origin;
    request->is_whole = !rt_question_number(&request->question, RT_FIELD_FROM) &&
                        rt_question_number(&request->question, RT_FIELD_TO) >= span;
    request->from = timeline->origin + RT_MIN(rt_question_number(&request->question, RT_FIELD_FROM), span);
    request->to = timeline->origin + RT_MIN(rt_question_number(&request->question, RT_FIELD_TO), span);
}

static enum retread_status answer(struct rt_request *request, FILE *stream)
{
    struct rt_writer *json = &request->output.json;

    place_request(request);
    rt_json_begin_object(json, NULL);
    RT_TRY(answer_topic(request));
    rt_report_names_write(&request->viewer->report.names,
                          rt_question_number(&request->question, RT_FIELD_KNOWN), &request->output);
    rt_json_end_object(json);
    if (json->failure)
        return rt_fail_memory(request->error);
    if (fwrite(json->start, rt_writer_size(json), 1, stream) != 1)
        return rt_fail_errno(request->error, "cannot write the answer");
    return RETREAD_OK;
}

enum retread_status retread_viewer_answer(struct retread_viewer *viewer, const char *question,
                                          retread_is_wanted *is_wanted, void *context, FILE *stream,
                                          struct retread_error *error)
{
    RT_REQUIRE(viewer && question && stream, error);
    struct rt_request request = { viewer, .is_wanted = is_wanted, .context = context, .error = error };
    enum retread_status status =
        rt_question_parse(question, &request.question, error) ?: answer(&request, stream);

    rt_question_release(&request.question);
    rt_report_output_release(&request.output);
    return status;
}

enum retread_status retread_viewer_write_page(FILE *stream, struct retread_error *error)
{
    RT_REQUIRE(stream, error);
    return rt_report_write_page(NULL, 0, NULL, 1, stream, error);
}
