/* Perfetto's protobuf trace: track events in one sequence, with absolute times and interned names. */
#include "base/array.h"
#include "base/map.h"
#include "export/pieces.h"
#include "export/timeline.h"
#include "perfetto.pb-c.h"

#include <retread/output.h>

enum { SEQUENCE = 1, STATE_IS_CLEARED = 1, NEEDS_STATE = 2 };
enum { SLICE_BEGIN = 1, SLICE_END = 2, INSTANT = 3 };
enum { LONGEST_VARINT = 10, LONGEST_SLICE_EVENT = 128 };

/* The fields of a slice's events, as in perfetto.proto. */
enum { TRACE_PACKET = 1 };
enum { PACKET_TIMESTAMP = 8, PACKET_SEQUENCE = 10, PACKET_EVENT = 11, PACKET_SEQUENCE_FLAGS = 13 };
enum { EVENT_CATEGORY_ID = 3, EVENT_ANNOTATION = 4, EVENT_TYPE = 9, EVENT_NAME_ID = 10, EVENT_TRACK = 11 };
enum { ANNOTATION_BOOL = 2, ANNOTATION_NAME = 10 };

/* Perfetto nests slices only 255 deep, so deeper frames go on in tracks below the thread's. */
enum { LEVELS_A_TRACK = 250 };

struct thread {
    int32_t tid;
    RT_ARRAY(uint64_t) uuids; /* of its tracks, by depth / LEVELS_A_TRACK */
};

struct writer {
    struct rt_pieces pieces;
    RT_ARRAY(struct thread) threads;
    RT_ARRAY(uint32_t) categories; /* by function; 0 until its name is written */
    struct rt_map categories_by_binary;
    uint64_t last_uuid;
};

static char *put_varint(char *at, uint64_t value)
{
    for (; value > 0x7f; value >>= 7)
        *at++ = (char)(value | 0x80);
    *at++ = (char)value;
    return at;
}

static char *put_number(char *at, unsigned field, uint64_t value)
{
    return put_varint(put_varint(at, field << 3), value);
}

static char *put_message_tag(char *at, unsigned field)
{
    return put_varint(at, field << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
}

#define SET(message, field, value) ((message).has_##field = true, (message).field = (value))

static bool write_packet(struct writer *writer, Rt__Perfetto__Packet *packet)
{
    SET(*packet, sequence, SEQUENCE);
    size_t size = rt__perfetto__packet__get_packed_size(packet);
    char *at = rt_pieces_room(&writer->pieces, 1 + LONGEST_VARINT + size);

    if (!at)
        return false;
    at = put_varint(put_message_tag(at, TRACE_PACKET), size);
    writer->pieces.next = at + rt__perfetto__packet__pack(packet, (uint8_t *)at);
    return true;
}

static void *open_writer(FILE *stream)
{
    RT_AUTO_FREE struct writer *writer = calloc(1, sizeof *writer);
    Rt__Perfetto__Packet packet = RT__PERFETTO__PACKET__INIT;

    if (!writer)
        return NULL;
    writer->pieces.stream = stream;
    SET(packet, sequence_flags, STATE_IS_CLEARED);
    return write_packet(writer, &packet) ? RT_TAKE(writer) : NULL;
}

/* Gives the track the next uuid. */
static bool write_track(struct writer *writer, Rt__Perfetto__Track *track)
{
    Rt__Perfetto__Packet packet = RT__PERFETTO__PACKET__INIT;

    SET(*track, uuid, ++writer->last_uuid);
    packet.track = track;
    return write_packet(writer, &packet);
}

/* Strings must be UTF-8, hence rt_escaped() here and below. */
static bool write_process(struct writer *writer, const struct rt_track *ours)
{
    Rt__Perfetto__Track track = RT__PERFETTO__TRACK__INIT;
    Rt__Perfetto__Process process = RT__PERFETTO__PROCESS__INIT;
    RT_AUTO_FREE char *name = rt_escaped(retread_write_text, ours->process_name);

    SET(process, pid, ours->pid);
    process.name = name;
    process.n_labels = ours->time_label != NULL;
    process.labels = (char **)&ours->time_label;
    track.process = &process;
    return name && write_track(writer, &track);
}

static bool add_track(void *context, const struct rt_track *ours)
{
    struct writer *writer = context;
    Rt__Perfetto__Track track = RT__PERFETTO__TRACK__INIT;
    Rt__Perfetto__Thread thread = RT__PERFETTO__THREAD__INIT;
    RT_AUTO_FREE char *name = rt_escaped(retread_write_text, ours->name);

    SET(thread, pid, ours->pid);
    SET(thread, tid, ours->tid);
    thread.name = name;
    track.thread = &thread;
    if (!name || (ours->process_name && !write_process(writer, ours)) || !write_track(writer, &track) ||
        !RT_EXTEND(&writer->threads, (size_t)ours->index + 1))
        return false;
    writer->threads.items[ours->index].tid = ours->tid;
    return RT_PUSH(&writer->threads.items[ours->index].uuids, track.uuid);
}

static bool add_deeper_track(struct writer *writer, struct thread *thread)
{
    Rt__Perfetto__Track track = RT__PERFETTO__TRACK__INIT;
    char name[64];

    /* The width makes the names sort by depth. */
    snprintf(name, sizeof name, "thread %d from depth %7zu", thread->tid,
             thread->uuids.count * LEVELS_A_TRACK);
    track.name = name;
    SET(track, parent_uuid, thread->uuids.items[0]);
    return write_track(writer, &track) && RT_PUSH(&thread->uuids, track.uuid);
}

static bool intern(struct writer *writer, bool is_category, uint64_t id, const char *text)
{
    Rt__Perfetto__Packet packet = RT__PERFETTO__PACKET__INIT;
    Rt__Perfetto__Interned interned = RT__PERFETTO__INTERNED__INIT;
    Rt__Perfetto__Name name = RT__PERFETTO__NAME__INIT;
    RT_AUTO_FREE char *escaped = rt_escaped(retread_write_text, text);

    SET(name, id, id);
    name.text = escaped;
    *(is_category ? &interned.category : &interned.event_name) = &name;
    packet.interned = &interned;
    return escaped && write_packet(writer, &packet);
}

static uint64_t name_id(const struct retread_function *function)
{
    return (uint64_t)function->id + 1;
}

/* Writes the function's names on its first use. 0 when memory runs out. */
static uint32_t category_of(struct writer *writer, const struct retread_function *function)
{
    if (!RT_EXTEND(&writer->categories, (size_t)function->id + 1))
        return 0;
    if (RT_LIKELY(writer->categories.items[function->id]))
        return writer->categories.items[function->id];

    size_t known = writer->categories_by_binary.count;
    uint64_t *category = rt_map_insert(&writer->categories_by_binary, (uintptr_t)function->binary);
    if (!category ||
        (!*category && !intern(writer, true, *category = known + 1, rt_timeline_category(function))) ||
        !intern(writer, false, name_id(function), function->name))
        return 0;
    return writer->categories.items[function->id] = *category;
}

/* Fills in the length of a message that has fewer than 128 bytes. */
static char *end_message(char *length, char *end)
{
    *length = (char)(end - length - 1);
    return end;
}

static char *put_flag(char *at, const char *name)
{
    char *length = put_message_tag(at, EVENT_ANNOTATION);
    char *name_length = put_message_tag(put_number(length + 1, ANNOTATION_BOOL, true), ANNOTATION_NAME);
    return end_message(length, end_message(name_length, stpcpy(name_length + 1, name)));
}

/* There are millions, so they bypass protobuf-c. `category` is 0 for the end of a slice. */
static bool write_slice_event(struct writer *writer, const struct retread_step *step, uint64_t uuid,
                              uint32_t category, unsigned flags)
{
    char *at = rt_pieces_room(&writer->pieces, LONGEST_SLICE_EVENT);

    if (!at)
        return false;
    char *packet_length = put_message_tag(at, TRACE_PACKET);
    at = put_number(packet_length + 1, PACKET_TIMESTAMP, step->time);
    at = put_number(at, PACKET_SEQUENCE, SEQUENCE);
    if (category)
        at = put_number(at, PACKET_SEQUENCE_FLAGS, NEEDS_STATE);

    char *event_length = put_message_tag(at, PACKET_EVENT);
    at = put_number(event_length + 1, EVENT_TYPE, category ? SLICE_BEGIN : SLICE_END);
    at = put_number(at, EVENT_TRACK, uuid);
    if (category)
        at = put_number(put_number(at, EVENT_CATEGORY_ID, category), EVENT_NAME_ID, name_id(step->function));
    for (; flags; flags &= flags - 1)
        at = put_flag(at, retread_frame_flag_name(flags & -flags));
    writer->pieces.next = end_message(packet_length, end_message(event_length, at));
    return true;
}

static bool write_step(void *context, const struct retread_step *step, unsigned flags)
{
    struct writer *writer = context;
    struct thread *thread = &writer->threads.items[step->thread];
    size_t tier = step->depth / LEVELS_A_TRACK;
    uint32_t category = 0;

    while (RT_UNLIKELY(tier >= thread->uuids.count))
        if (!add_deeper_track(writer, thread))
            return false;
    if (step->kind == RETREAD_STEP_ENTER && !(category = category_of(writer, step->function)))
        return false;
    return write_slice_event(writer, step, thread->uuids.items[tier], category, flags);
}

static bool write_marker(void *context, uint32_t track, const struct rt_marker *marker)
{
    struct writer *writer = context;
    Rt__Perfetto__Packet packet = RT__PERFETTO__PACKET__INIT;
    Rt__Perfetto__Event event = RT__PERFETTO__EVENT__INIT;
    Rt__Perfetto__Annotation annotation = RT__PERFETTO__ANNOTATION__INIT, *listed = &annotation;
    RT_AUTO_FREE char *text = marker->text ? rt_escaped(retread_write_text, marker->text) : NULL;
    char *category = "marker";

    annotation.name = marker->has_value ? "value" : "text";
    annotation.string_value = text;
    annotation.has_uint_value = marker->has_value;
    annotation.uint_value = marker->value;
    event.annotations = &listed;
    event.n_annotations = marker->has_value || text;
    event.categories = &category;
    event.n_categories = 1;
    event.name = (char *)marker->name;
    SET(event, type, INSTANT);
    SET(event, track_uuid, writer->threads.items[track].uuids.items[0]);
    SET(packet, timestamp, marker->time);
    packet.event = &event;
    return (text || !marker->text) && write_packet(writer, &packet);
}

static void close_writer(void *context, bool is_whole)
{
    struct writer *writer = context;

    (void)is_whole;
    rt_pieces_finish(&writer->pieces);
    RT_EACH (thread, &writer->threads)
        RT_RELEASE(&thread->uuids);
    RT_RELEASE(&writer->threads);
    RT_RELEASE(&writer->categories);
    rt_map_release(&writer->categories_by_binary);
    free(writer);
}

const struct rt_timeline_format rt_perfetto_format = { open_writer, add_track, write_step, write_marker,
                                                       close_writer };
