/* Chrome's Trace Event Format: a JSON object, with one event on each line. */
#include "base/array.h"
#include "symbolize/functions.h"
#include "views/timeline/timeline.h"

#include <inttypes.h>
#include <stdarg.h>

enum { EVENT_WITHOUT_NAMES = 256 };

struct piece {
    char *text;
    size_t length;
};

struct writer {
    struct rt_writer *out;
    RT_ARRAY(struct piece) tracks;    /* by index: "pid":1,"tid":2 */
    RT_ARRAY(struct piece) functions; /* by id: "name":"f","cat":"a.out" */
    bool has_events;
};

static void *open_writer(struct rt_writer *out)
{
    struct writer *writer = calloc(1, sizeof *writer);

    if (writer) {
        writer->out = out;
        rt_write_string(out, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[");
    }
    return writer;
}

__attribute__((format(printf, 2, 3))) static bool make_piece(struct piece *piece, const char *format, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length >= 0)
        *piece = (struct piece){ text, length };
    return length >= 0;
}

/* Leaves room for the rest of the event, whose texts have `length` bytes. */
static char *begin_event(struct writer *writer, char phase, uint32_t track, size_t length)
{
    const struct piece *ids = &writer->tracks.items[track];
    char *at = rt_writer_room(writer->out, EVENT_WITHOUT_NAMES + length);

    if (!at)
        return NULL;
    if (writer->has_events)
        *at++ = ',';
    writer->has_events = true;
    at = RT_PUT_LITERAL(at, "\n{\"ph\":\"");
    *at++ = phase;
    return mempcpy(RT_PUT_LITERAL(at, "\","), ids->text, ids->length);
}

/* In microseconds. */
static char *put_time(char *at, uint64_t time)
{
    char *point = rt_put_decimal(RT_PUT_LITERAL(at, ",\"ts\":"), time / 1000);
    char *end = rt_put_decimal(point, 1000 + time % 1000);

    *point = '.';
    return end;
}

static bool write_metadata(struct writer *writer, uint32_t track, const char *name, const char *key,
                           const char *value)
{
    RT_AUTO_FREE char *quoted = rt_escaped(rt_write_quoted, value);
    char *at = quoted ? begin_event(writer, 'M', track, strlen(quoted)) : NULL;

    if (at)
        writer->out->next = at + sprintf(at, ",\"name\":\"%s\",\"args\":{\"%s\":%s}}", name, key, quoted);
    return at;
}

static bool add_track(void *context, const struct rt_track *track)
{
    struct writer *writer = context;

    if (!RT_EXTEND(&writer->tracks, (size_t)track->index + 1) ||
        !make_piece(&writer->tracks.items[track->index], "\"pid\":%" PRId32 ",\"tid\":%" PRId32, track->pid,
                    track->tid))
        return false;
    if (track->process_name &&
        !write_metadata(writer, track->index, "process_name", "name", track->process_name))
        return false;
    if (track->process_name && track->time_label &&
        !write_metadata(writer, track->index, "process_labels", "labels", track->time_label))
        return false;
    return write_metadata(writer, track->index, "thread_name", "name", track->name);
}

static const struct piece *names_of(struct writer *writer, const struct retread_function *function)
{
    if (!RT_EXTEND(&writer->functions, (size_t)function->id + 1))
        return NULL;
    struct piece *piece = &writer->functions.items[function->id];
    if (RT_LIKELY(piece->text))
        return piece;

    RT_AUTO_FREE char *name = rt_escaped(rt_write_quoted, function->name);
    RT_AUTO_FREE char *category = rt_escaped(rt_write_quoted, rt_function_module(function));
    return name && category && make_piece(piece, ",\"name\":%s,\"cat\":%s", name, category) ? piece : NULL;
}

static char *put_flags(char *at, unsigned flags)
{
    for (unsigned rest = flags; rest; rest &= rest - 1) {
        at = stpcpy(at, rest == flags ? ",\"args\":{\"" : ",\"");
        at = RT_PUT_LITERAL(stpcpy(at, rt_step_flag_name(rest & -rest)), "\":true");
    }
    return flags ? RT_PUT_LITERAL(at, "}") : at;
}

static bool write_frame(struct writer *writer, const struct retread_step *step)
{
    static const struct piece nothing = { "" };
    bool enters = step->kind == RETREAD_STEP_ENTER;
    const struct piece *names = enters ? names_of(writer, step->function) : &nothing;
    char *at = names ? begin_event(writer, enters ? 'B' : 'E', step->thread, names->length) : NULL;

    if (!at)
        return false;
    at = put_flags(mempcpy(put_time(at, step->time), names->text, names->length), rt_timeline_flags(step));
    writer->out->next = RT_PUT_LITERAL(at, "}");
    return true;
}

static bool write_frames(void *writer, const struct retread_step *steps, size_t count)
{
    while (count && write_frame(writer, steps++))
        count--;
    return !count;
}

static bool end_with_values(void *context, const struct retread_step *step,
                            const struct rt_call_values *values)
{
    struct writer *writer = context;
    struct rt_writer *out = writer->out;
    char *at = begin_event(writer, 'E', step->thread, 0);

    if (!at)
        return false;
    out->next = put_time(at, step->time);
    out->needs_comma = true;
    rt_json_begin_object(out, "args");
    for (unsigned rest = rt_timeline_flags(step); rest; rest &= rest - 1)
        rt_json_bool(out, rt_step_flag_name(rest & -rest), true);
    rt_json_values(out, values);
    rt_json_end_object(out);
    rt_write_char(out, '}');
    return true;
}

/* An arrow needs a slice at each end. */
static bool write_arrow_end(struct writer *writer, bool is_waker, uint32_t track, uint64_t time,
                            uint64_t arrow)
{
    char *at = begin_event(writer, 'X', track, 0);

    if (!at)
        return false;
    at = put_time(at, time);
    writer->out->next =
        at + sprintf(at,
                     ",\"dur\":0,\"name\":\"%s\",\"cat\":\"wait\",\"flow_%s\":true,\"bind_id\":\"0x%" PRIx64
                     "\"}",
                     is_waker ? "wakes a thread" : "woken", is_waker ? "out" : "in", arrow);
    return true;
}

/* Asynchronous events get a track of their own, so they need not nest in the calls. */
static bool write_idle(void *context, const struct rt_idle_slice *slice)
{
    struct writer *writer = context;

    for (int ends = 0; ends < 2; ends++) {
        char *at = begin_event(writer, ends ? 'e' : 'b', slice->track, strlen(slice->name));
        if (!at)
            return false;
        at = put_time(at, ends ? slice->end : slice->start);
        writer->out->next = at + sprintf(at, ",\"name\":\"%s\",\"cat\":\"wait\",\"id\":%u}", slice->name,
                                         2 * slice->track + slice->is_pause);
    }
    return !slice->arrow ||
           (write_arrow_end(writer, true, slice->waker_track, slice->waker_time, slice->arrow) &&
            write_arrow_end(writer, false, slice->track, slice->end, slice->arrow));
}

static bool write_marker(void *context, uint32_t track, const struct rt_marker *marker)
{
    struct writer *writer = context;
    RT_AUTO_FREE char *text = marker->text ? rt_escaped(rt_write_quoted, marker->text) : NULL;
    char *at = begin_event(writer, 'i', track, strlen(marker->name) + (text ? strlen(text) : 0));

    if (!at || (marker->text && !text))
        return false;
    at = put_time(at, marker->time);
    at += sprintf(at, ",\"s\":\"t\",\"name\":\"%s\",\"cat\":\"marker\"", marker->name);
    /* A JSON number would lose the low bits. */
    if (marker->has_value)
        at += sprintf(at, ",\"args\":{\"value\":\"0x%" PRIx64 "\"}", marker->value);
    else if (text)
        at += sprintf(at, ",\"args\":{\"text\":%s}", text);
    writer->out->next = RT_PUT_LITERAL(at, "}");
    return true;
}

static void close_writer(void *context, bool is_whole)
{
    struct writer *writer = context;

    if (is_whole)
        rt_write_string(writer->out, "\n]}\n");
    RT_EACH (piece, &writer->tracks)
        free(piece->text);
    RT_EACH (piece, &writer->functions)
        free(piece->text);
    RT_RELEASE(&writer->tracks);
    RT_RELEASE(&writer->functions);
    free(writer);
}

const struct rt_timeline_format rt_chrome_format = { open_writer, add_track,    write_frames, end_with_values,
                                                     write_idle,  write_marker, close_writer };
