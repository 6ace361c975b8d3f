/* The calls and markers of a span: all of them if they are few, and else as many as its pixels can show. */
#include "views/report/viewer.h"

#include "base/error.h"
#include "base/lock.h"

enum {
    FEW_CALLS = 20000,
    MOST_CALLS = 300000,
    MOST_WAITS = 2000,
    MOST_MARKERS = 1500,  /* of each kind */
    COARSEST_CALLS = 3,   /* pixels between the index's moments, above which the span is decoded */
    COARSEST_MARKERS = 8, /* the same for markers that the index has merged */
};

struct depths {
    uint32_t first, count;
};

struct picture {
    struct rt_request *request;
    RT_ARRAY(struct depths) lanes; /* by thread */
    RT_ARRAY(uint64_t) threads;    /* those that have lanes */
    uint64_t pixel;                /* its length on the axis, rounded down */
    struct rt_kept_calls calls;
    struct rt_markers markers;
};

static enum retread_status choose_lanes(struct picture *picture)
{
    struct rt_request *request = picture->request;
    const __auto_type given = &request->question.fields[RT_FIELD_LANES];
    size_t thread_count = request->viewer->report.timeline.threads.count;
    bool wants_all = !rt_question_has(&request->question, RT_FIELD_LANES);

    if (!RT_EXTEND(&picture->lanes, thread_count))
        return rt_fail_memory(request->error);
    for (size_t i = 0; i < given->count; i += 3) {
        if (given->items[i] >= thread_count)
            return rt_fail(request->error, RETREAD_ERR_ARGUMENT, "there is no thread number %lu",
                           given->items[i]);
        picture->lanes.items[given->items[i]] =
            (struct depths){ given->items[i + 1], RT_MAX(given->items[i + 2], 1) };
    }
    for (size_t thread = 0; thread < thread_count; thread++) {
        if (wants_all)
            picture->lanes.items[thread].count = UINT32_MAX;
        if (picture->lanes.items[thread].count && !RT_PUSH(&picture->threads, thread))
            return rt_fail_memory(request->error);
    }
    return RETREAD_OK;
}

static bool add_call(void *context, uint32_t thread, const struct rt_kept_call *call)
{
    struct picture *picture = context;
    struct depths lanes = picture->lanes.items[thread];

    return call->depth - lanes.first >= lanes.count || rt_kept_calls_add(&picture->calls, thread, call);
}

static bool add_record(void *context, uint32_t thread, uint64_t at, const struct retread_record *record)
{
    return rt_markers_add_record(&((struct picture *)context)->markers, thread, at, record);
}

static bool is_index_fine_enough(const struct picture *picture, const struct rt_report_timeline *timeline)
{
    unsigned least = timeline->calls.cutoff.least;

    for (size_t kind = 0; kind < RT_MARKER_KINDS; kind++) {
        unsigned shift = timeline->markers.lists[kind].shift;
        if (shift && ((uint64_t)1 << shift) / COARSEST_MARKERS >= picture->pixel)
            return false;
    }
    return !least || (picture->pixel && (rt_sample_step(least) - 1) / COARSEST_CALLS < picture->pixel);
}

/* While the pass is under way, the calls that are still open last until its front. */
static bool add_open_calls(struct picture *picture, uint32_t number, const struct rt_report_thread *thread)
{
    for (size_t i = 0; i < thread->open.count; i++) {
        struct rt_kept_call call = thread->open.items[i];
        call.flags |= RETREAD_FRAME_UNFINISHED;
        if (call.start <= picture->request->to && call.end >= picture->request->from &&
            !add_call(picture, number, &call))
            return false;
    }
    return true;
}

static bool copy_from_index(struct picture *picture, struct rt_report_timeline *timeline)
{
    const struct rt_request *request = picture->request;
    struct rt_cutoff *cutoff = &picture->calls.cutoff;
    size_t count = 0;

    RT_EACH (thread, &picture->threads)
        count += rt_kept_calls_ending(&timeline->calls, *thread, request->from, request->to);
    cutoff->least =
        RT_MAX(timeline->calls.cutoff.least, count > 8 * FEW_CALLS ? picture->calls.fine_rank : 0);
    RT_EACH (thread, &picture->threads) {
        struct rt_call_search search = {
            *thread, request->from, request->to, cutoff->least, add_call, picture
        };
        if (!rt_kept_calls_search(&timeline->calls, &search) ||
            !add_open_calls(picture, *thread, &timeline->threads.items[*thread]))
            return false;
    }
    for (size_t kind = 0; kind < RT_MARKER_KINDS; kind++)
        RT_EACH (marker, &timeline->markers.lists[kind].markers)
            if (marker->at <= request->to && marker->last >= request->from &&
                picture->lanes.items[marker->thread].count &&
                !rt_markers_add(&picture->markers, kind, marker))
                return false;
    return true;
}

static enum retread_status fill_from_index(struct picture *picture, bool *is_filled)
{
    struct rt_report *report = &picture->request->viewer->report;
    RT_LOCK(&report->lock);

    RT_TRY(choose_lanes(picture));
    *is_filled = !picture->threads.count || is_index_fine_enough(picture, &report->timeline);
    return !*is_filled || copy_from_index(picture, &report->timeline)
               ? RETREAD_OK
               : rt_fail_memory(picture->request->error);
}

static enum retread_status answer(struct picture *picture)
{
    struct rt_request *request = picture->request;
    struct rt_writer *json = &request->output.json;
    bool is_filled;

    RT_TRY(fill_from_index(picture, &is_filled));
    if (!is_filled) {
        struct rt_run_part window = { request->from, request->to, picture->threads.items,
                                      picture->threads.count };
        RT_TRY(rt_request_decode(
            request, window,
            &(struct rt_part_reader){ add_call, add_record, picture, &picture->calls.cutoff.least }));
    }
    rt_kept_calls_settle(&picture->calls);
    rt_json_begin_object(json, "timeline");
    rt_json_unsigned(json, "from", request->from - request->origin);
    rt_json_unsigned(json, "to", request->to - request->origin + 1);
    rt_kept_calls_write(&picture->calls, request->origin, &request->output);
    rt_markers_write(&picture->markers, request->origin, json);
    if (request->viewer->is_read)
        rt_report_waits_write(&request->viewer->report.waits, request->from, request->to, MOST_WAITS,
                              request->origin, json);
    rt_json_end_object(json);
    return RETREAD_OK;
}

enum retread_status rt_answer_calls(struct rt_request *request)
{
    const struct rt_viewer_question *question = &request->question;
    RT_AUTO_FREE struct picture *picture = calloc(1, sizeof *picture);

    if (!picture)
        return rt_fail_memory(request->error);
    picture->request = request;
    picture->pixel =
        (rt_question_number(question, RT_FIELD_TO) - rt_question_number(question, RT_FIELD_FROM)) /
        rt_question_number(question, RT_FIELD_WIDTH);
    picture->calls.rule = RT_KEEP_SAMPLE;
    picture->calls.room = MOST_CALLS;
    picture->calls.fine_room = FEW_CALLS;
    picture->calls.fine_rank = rt_call_rank(RT_KEEP_SAMPLE, 0, picture->pixel);
    picture->markers.room = MOST_MARKERS;
    picture->markers.image = retread_recording_image(request->viewer->report.recording);

    enum retread_status status = answer(picture);
    rt_kept_calls_release(&picture->calls);
    rt_markers_release(&picture->markers);
    RT_RELEASE(&picture->lanes);
    RT_RELEASE(&picture->threads);
    return status;
}
