/* From the steps of the call stacks to tracks, slices and markers. Only open frames are held. */
#include "views/timeline/timeline.h"

#include "base/error.h"
#include "base/util.h"
#include "symbolize/functions.h"

#include <retread/timeline.h>

/* Above any id that Linux gives: for idle and unknown threads, which viewers would merge or drop. */
enum { FIRST_STAND_IN_ID = 1 << 23 };

struct thread {
    bool has_track;
    RT_ARRAY(struct retread_step) waiting; /* open frames that may yet prove too short, outermost first */
};

struct timeline {
    const struct retread_recording *recording;
    struct retread_timeline_view view;
    const struct rt_timeline_format *format;
    void *writer;
    RT_ARRAY(struct thread) threads;
    struct rt_map pids;
};

static const char *time_label(const struct retread_recording *recording)
{
    if (retread_recording_flags(recording) & RETREAD_RECORDING_EMULATED)
        return "time is emulated";
    return retread_recording_processor(recording)->time_mult ? NULL : "a nanosecond stands for a TSC tick";
}

static const char *name_of(const struct timeline *timeline, int32_t tid)
{
    if (tid <= 0)
        return tid ? RT_UNKNOWN_NAME : "[idle]";
    return retread_recording_thread_name(timeline->recording, tid, UINT64_MAX) ?: RT_UNKNOWN_NAME;
}

static bool add_track(struct timeline *timeline, const struct retread_step *step)
{
    int32_t pid = step->pid > 0 ? step->pid : step->tid;
    struct rt_track track = {
        step->thread,
        pid > 0 ? pid : FIRST_STAND_IN_ID,
        step->tid > 0 ? step->tid : (int32_t)(FIRST_STAND_IN_ID + step->thread),
        name_of(timeline, step->tid),
        .time_label = time_label(timeline->recording),
    };
    uint64_t *tracks = rt_map_insert(&timeline->pids, track.pid);

    if (tracks && !(*tracks)++)
        track.process_name = name_of(timeline, pid);
    return tracks && timeline->format->track(timeline->writer, &track);
}

static bool write_step(struct timeline *timeline, const struct retread_step *step)
{
    return timeline->format->frames(timeline->writer, step, 1);
}

static bool write_waiting(struct timeline *timeline, struct thread *thread)
{
    size_t count = thread->waiting.count;

    thread->waiting.count = 0;
    return !count || timeline->format->frames(timeline->writer, thread->waiting.items, count);
}

static bool take_frame(struct timeline *timeline, struct thread *thread, const struct retread_step *step)
{
    if (timeline->view.levels && step->depth >= timeline->view.levels)
        return true;
    if (!timeline->view.min_duration)
        return write_step(timeline, step);
    if (step->kind == RETREAD_STEP_ENTER)
        return RT_PUSH(&thread->waiting, *step);
    if (thread->waiting.count && step->time - step->start_time < timeline->view.min_duration) {
        thread->waiting.count--;
        return true;
    }
    return write_waiting(timeline, thread) && write_step(timeline, step);
}

static bool take_record(struct timeline *timeline, struct thread *thread, const struct retread_step *step)
{
    const struct retread_record *record = step->record;
    struct rt_marker marker = { "snapshot", .time = step->time };
    char name[64], text[RETREAD_GAP_TEXT_SIZE];

    if (record->kind == RETREAD_RECORD_GAP) {
        snprintf(name, sizeof name, "gap: %s", retread_gap_name(record->gap->cause));
        retread_gap_describe(record->gap, text, sizeof text);
        marker = (struct rt_marker){ name, text, .time = step->time };
    } else if (record->kind == RETREAD_RECORD_EVENT) {
        if (record->event->type != RETREAD_EVENT_PTWRITE)
            return true;
        marker = (struct rt_marker){ "ptwrite", NULL, true, record->event->ptwrite.payload, step->time };
    }
    return write_waiting(timeline, thread) &&
           timeline->format->marker(timeline->writer, step->thread, &marker);
}

/* Takes at least the first step, and says how many. 0 when memory runs out. */
static size_t take_some(struct timeline *timeline, const struct retread_step *step, size_t most)
{
    if (!RT_EXTEND(&timeline->threads, (size_t)step->thread + 1))
        return 0;
    struct thread *thread = &timeline->threads.items[step->thread];
    if (RT_UNLIKELY(!thread->has_track) && !(thread->has_track = add_track(timeline, step)))
        return 0;
    if (step->kind == RETREAD_STEP_RECORD)
        return take_record(timeline, thread, step);
    if (timeline->view.levels || timeline->view.min_duration)
        return take_frame(timeline, thread, step);

    size_t count = 1;
    while (count < most && step[count].kind != RETREAD_STEP_RECORD && step[count].thread == step->thread)
        count++;
    return timeline->format->frames(timeline->writer, step, count) ? count : 0;
}

static enum retread_status take_steps(struct timeline *timeline, struct retread_calls *calls,
                                      struct retread_error *error)
{
    const struct retread_step *steps;
    size_t count;
    enum retread_status status = RETREAD_OK;

    while ((status = retread_calls_next(calls, &steps, &count, error)) == RETREAD_OK)
        for (size_t done = 0, taken; done < count; done += taken)
            if (!(taken = take_some(timeline, steps + done, count - done)))
                return rt_fail_memory(error);
    return status == RETREAD_END ? RETREAD_OK : status;
}

static enum retread_status write_timeline(struct timeline *timeline, struct retread_calls *calls,
                                          FILE *stream, struct retread_error *error)
{
    RT_AUTO_WRITER struct rt_writer out = { stream };

    timeline->format =
        timeline->view.format == RETREAD_TIMELINE_JSON ? &rt_chrome_format : &rt_perfetto_format;
    timeline->writer = timeline->format->open(&out);
    if (!timeline->writer)
        return rt_fail_memory(error);

    enum retread_status status = take_steps(timeline, calls, error);
    timeline->format->close(timeline->writer, status == RETREAD_OK);
    RT_EACH (thread, &timeline->threads)
        RT_RELEASE(&thread->waiting);
    RT_RELEASE(&timeline->threads);
    rt_map_release(&timeline->pids);
    return rt_writer_finish(&out, "the timeline", error) ?: status;
}

enum retread_status retread_write_timeline(const struct retread_recording *recording,
                                           struct retread_flow *flow,
                                           const struct retread_timeline_view *view, FILE *stream,
                                           struct retread_error *error)
{
    struct timeline timeline = { recording };
    struct retread_calls *calls;

    RT_REQUIRE(recording && flow && stream, error);
    RT_TRY(rt_copy_options(&timeline.view, sizeof timeline.view, view, error));
    RT_REQUIRE(timeline.view.format <= RETREAD_TIMELINE_JSON, error);
    if (!retread_flow_is_timed(flow))
        return rt_fail(error, RETREAD_ERR_UNSUPPORTED,
                       "%s: the trace has no timing packets, so there is no time for a timeline; record with "
                       "tsc=1, or see the order of the calls with 'retread calls'",
                       retread_recording_name(recording));
    RT_TRY(retread_calls_open(flow, timeline.view.calls, &calls, error));

    enum retread_status status = write_timeline(&timeline, calls, stream, error);
    retread_calls_close(calls);
    return status ?: retread_image_check(retread_recording_image(recording), error);
}
