/* From the steps of the call stacks to tracks, slices and markers. Only open frames and waits are held. */
#include "views/timeline/timeline.h"

#include "base/error.h"
#include "callstack/step_values.h"
#include "callstack/steps.h"
#include "views/waits/waits.h"

#include <retread/timeline.h>

enum {
    /* Above any id that Linux gives: for idle and unknown threads, which viewers would merge or drop. */
    FIRST_STAND_IN_ID = 1 << 23,
    SHORTEST_PAUSE = 50000, /* nanoseconds: the recorder makes many pauses too short to matter */
};

struct thread {
    bool has_track;
    RT_ARRAY(struct retread_step) undecided; /* open frames that may yet prove too short, outermost first */
    struct rt_step_values values;
};

struct timeline {
    struct rt_step_maker maker;
    const struct retread_recording *recording;
    struct retread_timeline_view view;
    const struct rt_timeline_format *format;
    struct rt_writer out;
    void *writer;
    RT_ARRAY(struct thread) threads;
    struct rt_map pids, tracks; /* the second is by tid */
};

static const char *time_label(const struct retread_recording *recording)
{
    if (retread_recording_flags(recording) & RETREAD_RECORDING_EMULATED)
        return RETREAD_EMULATED_NOTE;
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
    uint64_t *index = rt_map_insert(&timeline->tracks, (uint32_t)step->tid);

    if (!tracks || !index)
        return false;
    *index = step->thread;
    if (!(*tracks)++)
        track.process_name = name_of(timeline, pid);
    return timeline->format->track(timeline->writer, &track);
}

static bool write_undecided(struct timeline *timeline, struct thread *thread)
{
    size_t count = thread->undecided.count;

    thread->undecided.count = 0;
    return !count || timeline->format->frames(timeline->writer, thread->undecided.items, count);
}

static bool take_frame(struct timeline *timeline, struct thread *thread, const struct retread_step *step)
{
    struct rt_kept_values kept;

    if (!rt_step_values_take(&thread->values, step, &kept))
        return false;
    if (timeline->view.levels && step->depth >= timeline->view.levels)
        return true;
    if (step->kind == RETREAD_STEP_ENTER)
        return timeline->view.min_duration ? RT_PUSH(&thread->undecided, *step)
                                           : timeline->format->frames(timeline->writer, step, 1);
    if (thread->undecided.count && step->time - step->start_time < timeline->view.min_duration) {
        thread->undecided.count--;
        return true;
    }
    struct rt_call_values values = rt_call_values_of(&kept, step->function);
    return write_undecided(timeline, thread) &&
           (values.arguments || values.result
                ? timeline->format->end_with_values(timeline->writer, step, &values)
                : timeline->format->frames(timeline->writer, step, 1));
}

static bool take_pause(struct timeline *timeline, const struct retread_step *step)
{
    uint64_t duration = step->record->event->pause.duration;
    struct rt_idle_slice slice = { "paused by the recorder", step->thread, step->time, step->time + duration,
                                   .is_pause = true };

    return duration < RT_MAX(timeline->view.min_duration, (uint64_t)SHORTEST_PAUSE) ||
           timeline->format->idle(timeline->writer, &slice);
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
        if (record->event->type == RETREAD_EVENT_PAUSE)
            return take_pause(timeline, step);
        if (record->event->type != RETREAD_EVENT_PTWRITE)
            return rt_step_values_take(&thread->values, step, &(struct rt_kept_values){ 0 });
        marker = (struct rt_marker){ "ptwrite", NULL, true, record->event->ptwrite.payload, step->time };
    }
    return write_undecided(timeline, thread) &&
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
    if (timeline->view.levels || timeline->view.min_duration || rt_step_values_are_pending(&thread->values))
        return take_frame(timeline, thread, step);

    size_t count = 1;
    while (count < most && step[count].kind != RETREAD_STEP_RECORD && step[count].thread == step->thread)
        count++;
    return timeline->format->frames(timeline->writer, step, count) ? count : 0;
}

static enum retread_status take_steps(void *context, struct rt_replay *replay, const struct rt_batch *batch,
                                      void *result, struct retread_error *error)
{
    struct timeline *timeline = context;
    struct rt_steps *steps = result;

    (void)replay, (void)batch;
    if (!rt_steps_complete(&timeline->maker, steps))
        return rt_fail_memory(error);
    for (size_t done = 0, taken; done < steps->count; done += taken)
        if (!(taken = take_some(timeline, steps->items + done, steps->count - done)))
            return rt_fail_memory(error);
    return RETREAD_OK;
}

static bool write_wait(struct timeline *timeline, const struct retread_wait *wait, uint64_t number)
{
    const uint64_t *track = rt_map_find(&timeline->tracks, (uint32_t)wait->tid);
    const uint64_t *waker =
        wait->waker.stack ? rt_map_find(&timeline->tracks, (uint32_t)wait->waker.tid) : NULL;
    const char *call = wait->system_call >= 0 ? retread_syscall_name(wait->system_call) : NULL;
    char name[64];

    if (!track || wait->end - wait->start < timeline->view.min_duration)
        return true;
    snprintf(name, sizeof name, "%s%s%s", wait->kind == RETREAD_WAIT_PREEMPTED ? "preempted" : "wait",
             call ? " in " : "", call ?: "");
    return timeline->format->idle(timeline->writer,
                                  &(struct rt_idle_slice){ name, *track, wait->start, wait->end,
                                                           waker ? number + 1 : 0, waker ? *waker : 0,
                                                           RT_MIN(wait->waker.time, wait->end) });
}

/* A waker may be known only long after the wait, so the waits come last. Viewers sort by time. */
static enum retread_status write_waits(struct timeline *timeline, struct retread_waits *waits,
                                       struct retread_error *error)
{
    struct retread_wait wait;

    RT_TRY(rt_waits_end(waits, error));
    for (uint64_t i = 0; i < retread_waits_summary(waits)->count; i++) {
        RT_TRY(retread_waits_get(waits, i, &wait, error));
        if (!write_wait(timeline, &wait, i))
            return rt_fail_memory(error);
    }
    return RETREAD_OK;
}

static enum retread_status write_timeline(struct timeline *timeline, struct retread_flow *flow,
                                          struct retread_error *error)
{
    struct rt_pass_options options = { timeline->view.calls, .needs_time = true, .orders_records = true };
    struct rt_view views[2] = { { timeline, rt_replay_steps, take_steps, rt_steps_free } };
    struct retread_calls_options calls;
    struct retread_waits *waits = NULL;

    RT_TRY(rt_copy_options(&calls, sizeof calls, timeline->view.calls, error));
    timeline->maker =
        (struct rt_step_maker){ calls.inlined, false, timeline->view.min_duration, timeline->view.levels };
    timeline->format =
        timeline->view.format == RETREAD_TIMELINE_JSON ? &rt_chrome_format : &rt_perfetto_format;
    if (!(timeline->writer = timeline->format->open(&timeline->out)))
        return rt_fail_memory(error);

    enum retread_status status = rt_waits_begin(flow, 0, &waits, &views[1], error);
    status = status ?: rt_pass_run(flow, &options, views, RT_COUNT(views), error) ?: write_waits(timeline, waits, error);
    retread_waits_destroy(waits);
    timeline->format->close(timeline->writer, status == RETREAD_OK);
    return rt_writer_finish(&timeline->out, "the timeline", error) ?: status;
}

enum retread_status retread_write_timeline(const struct retread_recording *recording,
                                           struct retread_flow *flow,
                                           const struct retread_timeline_view *view, FILE *stream,
                                           struct retread_error *error)
{
    struct timeline timeline = { .recording = recording, .out = { stream } };

    RT_REQUIRE(recording && flow && stream, error);
    RT_TRY(rt_copy_options(&timeline.view, sizeof timeline.view, view, error));
    RT_REQUIRE(timeline.view.format <= RETREAD_TIMELINE_JSON, error);
    if (!retread_flow_is_timed(flow))
        return rt_fail(error, RETREAD_ERR_UNSUPPORTED,
                       "%s: the trace has no timing packets, so there is no time for a timeline; record with "
                       "tsc=1, or see the order of the calls with 'retread calls'",
                       retread_recording_name(recording));

    enum retread_status status = write_timeline(&timeline, flow, error);
    RT_EACH (thread, &timeline.threads) {
        RT_RELEASE(&thread->undecided);
        RT_RELEASE(&thread->values.open);
    }
    RT_RELEASE(&timeline.threads);
    rt_map_release(&timeline.pids);
    rt_map_release(&timeline.tracks);
    rt_step_maker_release(&timeline.maker);
    rt_writer_release(&timeline.out);
    return status ?: retread_image_check(retread_recording_image(recording), error);
}
