/* The call tree over time, as indented text or as JSON Lines. */
#include "base/durations.h"
#include "base/error.h"
#include "symbolize/place.h"
#include "views/calls/call_log.h"

/* Deeper calls show their depth as a number, or recursion would make the text quadratic. */
enum { DEEPEST_INDENT = 48, MOST_CALLERS = 64 };

struct writer {
    const struct retread_recording *recording;
    struct rt_call_log log;
    struct rt_writer out;
    bool timed, has_written;
    RT_ARRAY(struct rt_call) callers; /* of the row that is being written */

    /* Text for JSON that is worked out once. The maps give an offset in `known`, plus one. */
    struct rt_writer known;
    struct rt_map names, site_numbers;
    struct rt_interner sites;
};

static struct rt_call_values values_of(const struct writer *writer, const struct rt_call *call)
{
    return rt_call_values_of(&writer->log.store.values.items[call->values - 1], call->function);
}

static void spell_function(struct rt_writer *out, const void *subject)
{
    const struct retread_function *function = subject;

    rt_json_string(out, "name", function->name);
    rt_json_string(out, "module", rt_function_module(function));
}

static void spell_call_site(struct rt_writer *out, const void *subject)
{
    const struct retread_location *site = subject;
    struct retread_place place;

    retread_place_at(site->binary, site->offset, RETREAD_PLACE_LINE, &place);
    RT_AUTO_WRITER struct rt_writer text = { 0 };
    rt_write_place(&text, &place);
    if (rt_writer_require(out, rt_writer_text(&text)))
        rt_json_string(out, "call_site", text.start);
    if (place.file) {
        rt_json_string(out, "call_file", place.file);
        rt_json_unsigned(out, "call_line", place.line);
    }
}

/* Writes the keys that `spell` gives for a subject, which is known by `slot`. */
static void write_known(struct writer *writer, uint64_t *slot,
                        void (*spell)(struct rt_writer *, const void *), const void *subject)
{
    if (slot && !*slot) {
        *slot = rt_writer_size(&writer->known) + 1;
        writer->known.needs_comma = false;
        spell(&writer->known, subject);
        rt_write_char(&writer->known, '\0');
    }
    if (!rt_writer_require(&writer->out, slot && !writer->known.failure))
        return;
    if (writer->out.needs_comma)
        rt_write_char(&writer->out, ',');
    rt_write_string(&writer->out, writer->known.start + *slot - 1);
    writer->out.needs_comma = true;
}

static void write_json_time(const struct writer *writer, struct rt_writer *out, const char *key,
                            uint64_t time)
{
    if (writer->timed)
        rt_json_unsigned(out, key, time);
    else
        rt_json_string(out, key, NULL);
}

static void write_json(struct writer *writer, const struct rt_call_thread *thread, const struct rt_call *call)
{
    struct rt_writer *out = &writer->out;
    uint32_t site;

    rt_json_begin_object(out, NULL);
    write_known(writer, rt_map_insert(&writer->names, call->function->id), spell_function, call->function);
    rt_json_signed(out, "pid", thread->pid);
    rt_json_signed(out, "tid", thread->tid);
    rt_json_unsigned(out, "depth", call->depth);
    rt_json_unsigned(out, "instructions", call->instructions);
    write_json_time(writer, out, "start_ns", call->start.time);
    write_json_time(writer, out, "end_ns", call->end);
    write_json_time(writer, out, "self_ns", call->self_time);
    if (call->call_site.binary &&
        rt_writer_require(out, rt_intern(&writer->sites, &call->call_site, sizeof call->call_site, &site)))
        write_known(writer, rt_map_insert(&writer->site_numbers, site), spell_call_site, &call->call_site);
    for (unsigned rest = call->flags; rest; rest &= rest - 1)
        rt_json_bool(out, rt_step_flag_name(rest & -rest), true);
    if (call->values) {
        struct rt_call_values values = values_of(writer, call);
        rt_json_values(out, &values);
    }
    if (writer->log.view->selects_value) {
        rt_json_begin_array(out, "callers");
        for (size_t i = writer->callers.count; i-- && writer->callers.count - i <= MOST_CALLERS;)
            rt_json_string(out, NULL, writer->callers.items[i].function->name);
        rt_json_end_array(out);
    }
    rt_json_end_object(out);
    rt_json_end_line(out);
}

static void write_column(struct rt_writer *out, int width, const char *text)
{
    rt_write_spaces(out, width - (int)strlen(text));
    rt_write_string(out, text);
    rt_write_string(out, "  ");
}

static void write_text(struct writer *writer, const struct rt_call *call)
{
    struct rt_writer *out = &writer->out;
    char instructions[RT_LONGEST_NUMBER + 1];

    if (writer->timed) {
        write_column(out, 18, rt_moment_text(call->start.time).text);
        write_column(out, 10, call->function ? rt_duration_text(call->end - call->start.time).text : "");
    }
    *(call->function ? rt_put_decimal(instructions, call->instructions) : instructions) = '\0';
    write_column(out, 12, instructions);
    if (!call->function) {
        if (call->gap_cause == RT_NEW_SNAPSHOT)
            rt_write_string(out, "-- snapshot --\n");
        else
            rt_write_format(out, "-- gap: %s --\n", retread_gap_name(call->gap_cause));
        return;
    }
    rt_write_spaces(out, 2 * (int)RT_MIN(call->level, (uint32_t)DEEPEST_INDENT));
    if (call->level > DEEPEST_INDENT)
        rt_write_format(out, "<%u> ", call->depth);
    rt_write_text(out, call->function->name);
    if (!strcmp(call->function->name, RT_UNKNOWN_NAME)) {
        rt_write_string(out, " in ");
        rt_write_text(out, rt_function_module(call->function));
        if (call->offset)
            rt_write_format(out, " at offset 0x%lx", call->offset);
    }
    if (call->values) {
        struct rt_call_values values = values_of(writer, call);
        rt_write_values(out, &values);
    }
    for (unsigned rest = call->flags; rest; rest &= rest - 1) {
        rt_write_string(out, rest == call->flags ? "  [" : ", ");
        rt_write_string(out, rt_step_flag_name(rest & -rest));
    }
    rt_write_string(out, call->flags ? "]\n" : "\n");
}

/* The thread's name, the columns, and the callers of the first call if they began before the listing does. */
static void begin_text(struct writer *writer, const struct rt_call_thread *thread)
{
    const char *name = retread_recording_thread_name(writer->recording, thread->tid,
                                                     writer->timed ? thread->last_time : UINT64_MAX);
    bool emulated = retread_recording_flags(writer->recording) & RETREAD_RECORDING_EMULATED;
    struct rt_writer *out = &writer->out;
    size_t count = writer->callers.count;

    if (writer->has_written)
        rt_write_char(out, '\n');
    else if (!writer->timed || emulated)
        rt_write_string(out,
                        writer->timed ? "[" RETREAD_EMULATED_NOTE "]\n\n" : "The trace has no time.\n\n");
    writer->has_written = true;

    if (thread->tid >= 0) {
        rt_write_format(out, "thread %d of process %d%s", thread->tid, thread->pid, name ? ": " : "");
        rt_write_text(out, name ?: "");
        rt_write_char(out, '\n');
    }
    if (writer->timed)
        rt_write_format(out, "%18s  %10s  ", "start", "duration");
    rt_write_string(out, "instructions  function\n");
    for (size_t level = count - RT_MIN(count, (size_t)MOST_CALLERS); level < count; level++)
        write_text(writer, &writer->callers.items[level]);
    if (count)
        rt_write_format(out, "%*s...\n", writer->timed ? 46 : 14, "");
}

static enum retread_status write_thread(struct writer *writer, const struct rt_call_thread *thread,
                                        struct retread_error *error)
{
    struct rt_call buffer[RT_CALLS_A_PAGE];
    const struct rt_call *calls;
    bool has_begun = false, is_json = writer->log.view->format == RETREAD_CALLS_JSON;

    writer->callers.count = 0;
    for (size_t page = 0, count;
         (uint64_t)page * RT_CALLS_A_PAGE < thread->rows.count && !writer->out.failure; page++) {
        RT_TRY(rt_call_rows_page(&writer->log.store, &thread->rows, page, buffer, &calls, &count, error));
        for (const struct rt_call *call = calls; call < calls + count; call++) {
            writer->callers.count = RT_MIN(writer->callers.count, (size_t)call->level);
            if (rt_compare_call_orders(&call->start, &writer->log.first) >= 0) {
                if (!is_json && !has_begun)
                    begin_text(writer, thread);
                has_begun = true;
                if (!is_json)
                    write_text(writer, call);
                else if (!call->is_only_caller)
                    write_json(writer, thread, call);
            }
            if (call->function && !RT_PUSH(&writer->callers, *call))
                return rt_fail_memory(error);
        }
    }
    return RETREAD_OK;
}

static enum retread_status write_calls(struct writer *writer, struct retread_flow *flow,
                                       struct retread_error *error)
{
    const struct retread_calls_view *view = writer->log.view;
    bool has_rows = false;

    RT_TRY(rt_call_log_fill(&writer->log, flow, error));
    if (view->min_duration && !writer->timed && writer->log.has_frames)
        return rt_fail(error, RETREAD_ERR_UNSUPPORTED,
                       "the trace has no timing packets, so its calls have no duration; leave out "
                       "--min-duration, or record with tsc=1");
    if (view->selects_value && !writer->log.has_values)
        return rt_fail(error, RETREAD_ERR_NOT_FOUND,
                       "%s holds no arguments or results here; record them with --values FUNCTION",
                       retread_recording_name(writer->recording));
    RT_EACH (thread, &writer->log.threads) {
        RT_TRY(write_thread(writer, thread, error));
        has_rows |= thread->rows.count != 0;
    }
    if (view->selects_value && !has_rows)
        return rt_fail(
            error, RETREAD_ERR_NOT_FOUND,
            "no recorded call took or gave 0x%lx here; a pointer must be the very one, and not one "
            "into the same block",
            view->value);
    return rt_writer_finish(&writer->out, "the calls", error);
}

enum retread_status retread_write_calls(const struct retread_recording *recording, struct retread_flow *flow,
                                        const struct retread_calls_view *view, FILE *stream,
                                        struct retread_error *error)
{
    struct retread_calls_view ours;
    struct writer writer = { recording, { .view = &ours }, { stream }, retread_flow_is_timed(flow) };

    RT_REQUIRE(recording && flow && stream, error);
    RT_TRY(rt_copy_options(&ours, sizeof ours, view, error));
    RT_REQUIRE(ours.format <= RETREAD_CALLS_JSON, error);

    enum retread_status status = write_calls(&writer, flow, error);
    rt_call_log_release(&writer.log);
    rt_writer_release(&writer.out);
    rt_writer_release(&writer.known);
    rt_map_release(&writer.names);
    rt_map_release(&writer.site_numbers);
    rt_interner_release(&writer.sites);
    RT_RELEASE(&writer.callers);
    return status ?: retread_image_check(retread_recording_image(recording), error);
}
