#include "views/report/timeline.h"

#include "base/util.h"
#include "symbolize/functions.h"

#include <inttypes.h>

enum { MOST_MARKERS = 10000 /* of each kind */, LATE_SHARE = 20 };

void rt_report_timeline_init(struct rt_report_timeline *timeline, struct rt_report *report, uint64_t expected)
{
    uint64_t room = report->options.calls, late = expected > room ? room / LATE_SHARE : 0;
    *timeline = (struct rt_report_timeline){ report, .first_late = late ? expected - late : UINT64_MAX,
                                             .cutoff.room = room - late };
}

void rt_report_timeline_release(struct rt_report_timeline *timeline)
{
    RT_EACH (thread, &timeline->threads)
        RT_RELEASE(&thread->open);
    RT_RELEASE(&timeline->threads);
    RT_RELEASE(&timeline->calls);
    RT_RELEASE(&timeline->markers);
    RT_RELEASE(&timeline->numbers);
}

static struct rt_report_thread *thread_of(struct rt_report_timeline *timeline,
                                          const struct retread_step *step)
{
    if (!RT_EXTEND(&timeline->threads, (size_t)step->thread + 1))
        return NULL;
    struct rt_report_thread *thread = &timeline->threads.items[step->thread];
    thread->pid = step->pid;
    thread->tid = step->tid;
    return thread;
}

bool rt_report_timeline_enter(struct rt_report_timeline *timeline, const struct retread_step *step)
{
    struct rt_report_thread *thread = thread_of(timeline, step);
    return thread && RT_PUSH(&thread->open, thread->calls++);
}

static bool number_of(struct rt_report_timeline *timeline, const struct retread_function *function,
                      uint32_t *number)
{
    if (!RT_EXTEND(&timeline->numbers, (size_t)function->id + 1))
        return false;
    uint32_t *known = &timeline->numbers.items[function->id];
    if (!*known) {
        const char *path = function->binary ? retread_binary_path(function->binary) : RT_UNKNOWN_NAME;
        const char *linker_name = ((const struct rt_function *)function)->unique_name;
        if (!rt_report_function(timeline->report, function->name, linker_name, path, number))
            return false;
        *known = *number + 1;
    }
    *number = *known - 1;
    return true;
}

static void drop_short_calls(struct rt_report_timeline *timeline)
{
    size_t kept = 0;

    RT_EACH (call, &timeline->calls)
        if (call->is_late || call->duration >= timeline->cutoff.least)
            timeline->calls.items[kept++] = *call;
    timeline->calls.count = kept;
}

bool rt_report_timeline_leave(struct rt_report_timeline *timeline, const struct retread_step *step)
{
    struct rt_report_thread *thread = &timeline->threads.items[step->thread];
    struct rt_report_call call = {
        .start = step->start_time,
        .duration = step->time - step->start_time,
        .instructions = step->instructions - step->start_instructions,
        .ordinal = thread->open.items[--thread->open.count],
        .thread = step->thread,
        .flags = step->flags,
        .is_late = timeline->ended++ >= timeline->first_late,
    };

    if (!number_of(timeline, step->function, &call.function))
        return false;
    struct rt_report_function *function = &timeline->report->functions.items[call.function];
    function->longest = RT_MAX(function->longest, call.duration);
    if (!call.is_late) {
        rt_cutoff_add(&timeline->cutoff, call.duration);
        if (call.duration < timeline->cutoff.least)
            return true;
    }
    call.depth = thread->open.count;
    call.omitted = call.within = thread->calls - call.ordinal - 1;
    if (timeline->calls.count >= (size_t)2 * timeline->report->options.calls)
        drop_short_calls(timeline);
    return RT_PUSH(&timeline->calls, call);
}

bool rt_report_timeline_mark(struct rt_report_timeline *timeline, const struct retread_step *step,
                             enum rt_marker_kind kind, uint64_t value)
{
    return timeline->marker_counts[kind]++ >= MOST_MARKERS ||
           (thread_of(timeline, step) &&
            RT_PUSH(&timeline->markers, (struct rt_report_marker){ step->time, value, step->thread, kind }));
}

static int compare_by_start(const void *left, const void *right)
{
    const struct rt_report_call *a = left, *b = right;
    return RT_ORDER(a->thread, b->thread) ?: RT_ORDER(a->ordinal, b->ordinal);
}

/* Also turns each start into the distance from the one before it in its thread, which packs far better. */
static bool order_calls(struct rt_report_timeline *timeline)
{
    RT_ARRAY(struct rt_report_call *) callers = { 0 };
    uint64_t previous = 0;
    bool fits = true;

    drop_short_calls(timeline);
    RT_SORT(&timeline->calls, compare_by_start);
    RT_EACH (call, &timeline->calls) {
        if (!(fits = RT_EXTEND(&callers, (size_t)call->depth + 1)))
            break;
        callers.items[call->depth] = call;
        if (call->depth)
            callers.items[call->depth - 1]->omitted -= call->within + 1;
        if (call != timeline->calls.items && call->thread != call[-1].thread)
            previous = 0;
        call->start -= previous;
        previous += call->start;
    }
    RT_RELEASE(&callers);
    return fits;
}

static void write_threads(const struct rt_report_timeline *timeline)
{
    struct rt_report *report = timeline->report;

    fputs("\"threads\":[", report->json);
    RT_EACH (thread, &timeline->threads) {
        fputs(thread == timeline->threads.items ? "{" : ",{", report->json);
        rt_report_text(report, "name",
                       retread_recording_thread_name(report->recording, thread->tid, UINT64_MAX));
        fprintf(report->json, "\"pid\":%" PRId32 ",\"tid\":%" PRId32 "}", thread->pid, thread->tid);
    }
    fputs("],", report->json);
}

static void write_markers(const struct rt_report_timeline *timeline)
{
    static const char *const kinds[] = { "gap", "snapshot", "ptwrite" };
    FILE *json = timeline->report->json;

    fputs("\"markers\":[", json);
    RT_EACH (marker, &timeline->markers) {
        fprintf(json, "%s{\"kind\":\"%s\",\"thread\":%" PRIu32 ",\"at\":%" PRIu64,
                marker == timeline->markers.items ? "" : ",", kinds[marker->kind], marker->thread,
                marker->at);
        if (marker->kind == RT_MARKER_GAP)
            fprintf(json, ",\"text\":\"%s\"", retread_gap_name(marker->value));
        if (marker->kind == RT_MARKER_PTWRITE)
            fprintf(json, ",\"text\":\"0x%" PRIx64 "\"", marker->value);
        fputc('}', json);
    }
    uint64_t count = 0;
    for (size_t kind = 0; kind < RT_MARKER_KINDS; kind++)
        count += timeline->marker_counts[kind];
    fprintf(json, "],\"marker_count\":%" PRIu64 ",", count);
}

bool rt_report_timeline_write(struct rt_report_timeline *timeline, bool timed, uint64_t origin)
{
    struct rt_report *report = timeline->report;

    if (!order_calls(timeline))
        return false;
    /* The origin is text because it may not fit in a JavaScript number. */
    fprintf(report->json, "\"timeline\":{\"timed\":%d,\"origin\":\"%" PRIu64 "\",", timed, origin);
    write_threads(timeline);
    write_markers(timeline);
    RT_REPORT_COLUMN(report, &timeline->calls, thread);
    RT_REPORT_COLUMN(report, &timeline->calls, depth);
    RT_REPORT_COLUMN(report, &timeline->calls, function);
    RT_REPORT_COLUMN(report, &timeline->calls, start);
    RT_REPORT_COLUMN(report, &timeline->calls, duration);
    RT_REPORT_COLUMN(report, &timeline->calls, instructions);
    RT_REPORT_COLUMN(report, &timeline->calls, flags);
    RT_REPORT_COLUMN(report, &timeline->calls, omitted);
    fprintf(report->json, "\"call_count\":%" PRIu64 ",\"least\":%" PRIu64 "},", timeline->ended,
            timeline->cutoff.least);
    return true;
}
