/* The call tree over time, as indented text or as JSON Lines. */
#include "base/durations.h"
#include "base/error.h"
#include "base/util.h"
#include "symbolize/functions.h"
#include "views/calls/call_log.h"

#include <retread/output.h>

#include <inttypes.h>

/* Deeper calls show their depth as a number, or recursion would make the text quadratic. */
enum { DEEPEST_INDENT = 48, MOST_CONTEXT = 64 };

struct writer {
    const struct retread_recording *recording;
    const struct retread_calls_view *view;
    struct rt_call_log log;
    FILE *stream;
    struct rt_call_order first;
    bool has_written;
    RT_ARRAY(struct rt_call) context; /* the calls that are open where a thread's listing starts */
};

static void write_flags(FILE *stream, unsigned flags, const char *first, const char *later, const char *last)
{
    for (unsigned rest = flags; rest; rest &= rest - 1) {
        fputs(rest == flags ? first : later, stream);
        fputs(retread_frame_flag_name(rest & -rest), stream);
    }
    if (flags)
        fputs(last, stream);
}

static void write_json(const struct writer *writer, const struct rt_call_thread *thread,
                       const struct rt_call *call)
{
    FILE *stream = writer->stream;

    fputs("{\"name\":", stream);
    retread_write_json(stream, call->function->name);
    fputs(",\"module\":", stream);
    retread_write_json(stream, rt_function_module(call->function));
    fprintf(stream,
            ",\"pid\":%" PRId32 ",\"tid\":%" PRId32 ",\"depth\":%" PRIu32 ",\"instructions\":%" PRIu64,
            thread->pid, thread->tid, (uint32_t)call->depth, call->instructions);
    if (writer->log.timed)
        fprintf(stream, ",\"start_ns\":%" PRIu64 ",\"end_ns\":%" PRIu64, call->start.time, call->end);
    else
        fputs(",\"start_ns\":null,\"end_ns\":null", stream);
    write_flags(stream, call->flags, ",\"", "\":true,\"", "\":true");
    fputs("}\n", stream);
}

static void write_text(const struct writer *writer, const struct rt_call *call)
{
    FILE *stream = writer->stream;
    int level = call->level;

    if (writer->log.timed)
        fprintf(stream, "%18s  %10s  ", rt_moment_text(call->start.time).text,
                call->function ? rt_duration_text(call->end - call->start.time).text : "");
    if (!call->function) {
        if (call->gap_cause == RT_NEW_SNAPSHOT)
            fprintf(stream, "%12s  -- snapshot --\n", "");
        else
            fprintf(stream, "%12s  -- gap: %s --\n", "", retread_gap_name(call->gap_cause));
        return;
    }
    fprintf(stream, "%12" PRIu64 "  %*s", call->instructions, 2 * RT_MIN(level, DEEPEST_INDENT), "");
    if (level > DEEPEST_INDENT)
        fprintf(stream, "<%d> ", (int)call->depth);
    retread_write_text(stream, call->function->name);
    if (!strcmp(call->function->name, RT_UNKNOWN_NAME)) {
        fputs(" in ", stream);
        retread_write_text(stream, rt_function_module(call->function));
        if (call->offset)
            fprintf(stream, " at offset 0x%" PRIx64, call->offset);
    }
    write_flags(stream, call->flags, "  [", ", ", "]");
    fputc('\n', stream);
}

/* The thread's name, the columns, and the callers of the first call, if they are before the listing's start.
 */
static void begin_text(struct writer *writer, const struct rt_call_thread *thread,
                       const struct rt_call *first)
{
    const char *name = retread_recording_thread_name(writer->recording, thread->tid, first->start.time);
    bool emulated = retread_recording_flags(writer->recording) & RETREAD_RECORDING_EMULATED;
    FILE *stream = writer->stream;
    size_t count = writer->context.count;

    if (writer->has_written)
        fputc('\n', stream);
    else if (!writer->log.timed || emulated)
        fputs(writer->log.timed ? "Time is emulated.\n\n" : "The trace has no time.\n\n", stream);
    writer->has_written = true;

    if (thread->tid >= 0) {
        fprintf(stream, "thread %" PRId32 " of process %" PRId32 "%s", thread->tid, thread->pid,
                name ? ": " : "");
        retread_write_text(stream, name);
        fputc('\n', stream);
    }
    if (writer->log.timed)
        fprintf(stream, "%18s  %10s  ", "start", "duration");
    fputs("instructions  function\n", stream);
    for (size_t level = count - RT_MIN(count, (size_t)MOST_CONTEXT); level < count; level++)
        write_text(writer, &writer->context.items[level]);
    if (count)
        fprintf(stream, "%*s...\n", writer->log.timed ? 46 : 14, "");
}

static enum retread_status write_thread(struct writer *writer, const struct rt_call_thread *thread,
                                        struct retread_error *error)
{
    struct rt_call buffer[RT_CALLS_A_PAGE];
    const struct rt_call *calls;
    bool has_begun = false;
    __auto_type context = &writer->context;

    context->count = 0;
    for (size_t page = 0, count; (uint64_t)page * RT_CALLS_A_PAGE < thread->count; page++) {
        RT_TRY(rt_call_log_page(&writer->log, thread, page, buffer, &calls, &count, error));
        for (const struct rt_call *call = calls; call < calls + count; call++) {
            bool is_listed = rt_compare_call_orders(&call->start, &writer->first) >= 0;
            if (writer->view->format == RETREAD_CALLS_JSON) {
                if (is_listed)
                    write_json(writer, thread, call);
                continue;
            }
            context->count = RT_MIN(context->count, (size_t)call->level);
            if (!is_listed) {
                if (call->function && !RT_PUSH(context, *call))
                    return rt_fail_memory(error);
                continue;
            }
            if (!has_begun)
                begin_text(writer, thread, call);
            has_begun = true;
            write_text(writer, call);
        }
    }
    return RETREAD_OK;
}

static enum retread_status write_calls(struct writer *writer, struct retread_calls *calls,
                                       struct retread_error *error)
{
    const struct retread_calls_summary *summary = retread_calls_summary(calls);

    if (writer->view->min_duration && !summary->timed && summary->frames)
        return rt_fail(error, RETREAD_ERR_UNSUPPORTED,
                       "the trace has no timing packets, so its calls have no duration; leave out "
                       "--min-duration, or record with tsc=1");
    RT_TRY(rt_call_log_fill(&writer->log, calls, writer->view, error));
    RT_TRY(rt_call_log_last(&writer->log, writer->view->last, &writer->first, error));
    RT_EACH (thread, &writer->log.threads)
        RT_TRY(write_thread(writer, thread, error));
    return RETREAD_OK;
}

enum retread_status retread_write_calls(const struct retread_recording *recording, struct retread_flow *flow,
                                        const struct retread_calls_view *view, FILE *stream,
                                        struct retread_error *error)
{
    struct retread_calls_view ours;
    struct writer writer = { recording, &ours, .stream = stream };
    struct retread_calls *calls;

    RT_REQUIRE(recording && flow && stream, error);
    RT_TRY(rt_copy_options(&ours, sizeof ours, view, error));
    RT_REQUIRE(ours.format <= RETREAD_CALLS_JSON, error);
    RT_TRY(retread_calls_open(flow, ours.calls, &calls, error));

    enum retread_status status = write_calls(&writer, calls, error);
    rt_call_log_release(&writer.log);
    RT_RELEASE(&writer.context);
    retread_calls_close(calls);
    return status ?: retread_image_check(retread_recording_image(recording), error);
}
