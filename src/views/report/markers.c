#include "views/report/markers.h"

#include "symbolize/place.h"
#include "symbolize/values.h"

void rt_markers_release(struct rt_markers *markers)
{
    for (size_t kind = 0; kind < RT_MARKER_KINDS; kind++) {
        RT_RELEASE(&markers->lists[kind].markers);
        RT_RELEASE(&markers->lists[kind].latest);
        markers->lists[kind].shift = 0;
    }
}

/* There is room for it. */
static void append(struct rt_marker_list *list, struct rt_report_marker marker)
{
    size_t *latest = &list->latest.items[marker.thread];
    struct rt_report_marker *before = *latest ? &list->markers.items[*latest - 1] : NULL;

    if (before && list->shift && before->at >> list->shift == marker.at >> list->shift) {
        before->last = RT_MAX(before->last, marker.last);
        before->count += marker.count;
        before->held += marker.held;
    } else {
        list->markers.items[list->markers.count++] = marker;
        *latest = list->markers.count;
    }
}

static void coarsen(struct rt_marker_list *list)
{
    size_t count = list->markers.count;

    list->shift++;
    list->markers.count = 0;
    memset(list->latest.items, 0, list->latest.count * sizeof *list->latest.items);
    for (size_t i = 0; i < count; i++)
        append(list, list->markers.items[i]);
}

bool rt_markers_add(struct rt_markers *markers, enum rt_marker_kind kind,
                    const struct rt_report_marker *marker)
{
    struct rt_marker_list *list = &markers->lists[kind];

    if (!RT_EXTEND(&list->latest, (size_t)marker->thread + 1) ||
        !RT_RESERVE(&list->markers, list->markers.count + 1))
        return false;
    append(list, *marker);
    while (list->markers.count > markers->room + list->latest.count && list->shift < 63)
        coarsen(list);
    return true;
}

/* A call's arguments are events of their own, which follow each other. */
static void add_argument(struct rt_marker_list *list, uint32_t thread, const struct retread_event *event)
{
    size_t latest = thread < list->latest.count ? list->latest.items[thread] : 0;

    if (latest && list->markers.items[latest - 1].count == 1 &&
        event->argument.index < RETREAD_ARGUMENT_COUNT)
        list->markers.items[latest - 1].values[event->argument.index] = event->argument.value;
}

static struct retread_location locate(const struct retread_image *image, const struct retread_record *record,
                                      uint64_t address)
{
    const struct retread_mapping *mapping =
        retread_image_find(image, retread_image_view(image, record->pid, record->time).id, address);
    return mapping ? (struct retread_location){ mapping->binary, address - mapping->start + mapping->offset }
                   : (struct retread_location){ NULL, address };
}

static bool add_event(struct rt_markers *markers, struct rt_report_marker *marker,
                      const struct retread_record *record)
{
    const struct retread_event *event = record->event;

    switch (event->type) {
    case RETREAD_EVENT_PTWRITE:
        marker->values[0] = event->ptwrite.payload;
        return rt_markers_add(markers, RT_MARKER_PTWRITE, marker);
    case RETREAD_EVENT_SIGNAL:
        marker->values[0] = event->signal.number;
        return rt_markers_add(markers, RT_MARKER_SIGNAL, marker);
    case RETREAD_EVENT_PAUSE:
        marker->last += marker->held = event->pause.duration;
        return rt_markers_add(markers, RT_MARKER_PAUSE, marker);
    case RETREAD_EVENT_RESULT:
        marker->values[0] = event->value;
        marker->function = locate(markers->image, record, event->target);
        return rt_markers_add(markers, RT_MARKER_RESULT, marker);
    case RETREAD_EVENT_ARGUMENT:
        if (!event->argument.index)
            marker->function = locate(markers->image, record, event->address);
        if (!event->argument.index && !rt_markers_add(markers, RT_MARKER_ARGUMENTS, marker))
            return false;
        add_argument(&markers->lists[RT_MARKER_ARGUMENTS], marker->thread, event);
        return true;
    default: return true;
    }
}

bool rt_markers_add_record(struct rt_markers *markers, uint32_t thread, uint64_t at,
                           const struct retread_record *record)
{
    struct rt_report_marker marker = { at, at, 1, .thread = thread };

    switch (record->kind) {
    case RETREAD_RECORD_GAP:
        return rt_markers_add(markers, RT_MIN(RT_MARKER_GAP + record->gap->cause, RT_MARKER_KINDS - 1),
                              &marker);
    case RETREAD_RECORD_SNAPSHOT: return rt_markers_add(markers, RT_MARKER_SNAPSHOT, &marker);
    case RETREAD_RECORD_EVENT: return add_event(markers, &marker, record);
    default: return true;
    }
}

void rt_write_signal_name(struct rt_writer *writer, int number)
{
    const char *name = sigabbrev_np(number);

    if (name)
        rt_write_format(writer, "SIG%s", name);
    else
        rt_write_format(writer, "signal %d", number);
}

static void describe(struct rt_writer *text, enum rt_marker_kind kind, const struct rt_report_marker *marker)
{
    struct rt_call_values values = { marker->function.binary, marker->function.offset };
    struct retread_place place;

    switch (kind) {
    case RT_MARKER_SNAPSHOT: break;
    case RT_MARKER_PTWRITE: rt_write_format(text, "0x%lx", marker->values[0]); break;
    case RT_MARKER_SIGNAL: rt_write_signal_name(text, (int)marker->values[0]); break;
    case RT_MARKER_PAUSE: rt_write_format(text, "the recorder held the thread"); break;
    case RT_MARKER_ARGUMENTS:
    case RT_MARKER_RESULT:
        *(kind == RT_MARKER_RESULT ? &values.result : &values.arguments) = marker->values;
        retread_place_at(values.binary, values.offset, 0, &place);
        rt_write_string(text, place.symbol ?: "");
        rt_write_values(text, &values);
        break;
    default: rt_write_string(text, retread_gap_name(kind - RT_MARKER_GAP) ?: "");
    }
}

void rt_markers_write(const struct rt_markers *markers, uint64_t origin, struct rt_writer *json)
{
    static const char names[][12] = {
        "snapshot", "ptwrite", "signal", "pause", "arguments", "result", "gap"
    };

    RT_AUTO_WRITER struct rt_writer text = { 0 };

    rt_json_begin_array(json, "markers");
    for (size_t kind = 0; kind < RT_MARKER_KINDS; kind++) {
        RT_EACH (marker, &markers->lists[kind].markers) {
            rt_json_begin_object(json, NULL);
            rt_json_string(json, "kind", names[RT_MIN(kind, RT_MARKER_GAP)]);
            rt_json_unsigned(json, "thread", marker->thread);
            rt_json_unsigned(json, "at", marker->at - origin);
            rt_json_unsigned(json, "last", marker->last - origin);
            rt_json_unsigned(json, "count", marker->count);
            if (marker->held)
                rt_json_unsigned(json, "held", marker->held);
            text.next = text.start;
            describe(&text, kind, marker);
            rt_json_string(json, "text", rt_writer_text(&text));
            rt_json_end_object(json);
        }
    }
    rt_json_end_array(json);
    rt_writer_require(json, !text.failure);
}
