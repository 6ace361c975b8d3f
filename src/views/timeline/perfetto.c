/* Perfetto's protobuf trace: track events in one sequence, with absolute times and interned names. */
#include "base/array.h"
#include "base/map.h"
#include "base/varint.h"
#include "perfetto.pb-c.h"
#include "symbolize/functions.h"
#include "views/timeline/timeline.h"

enum { SEQUENCE = 1, STATE_IS_CLEARED = 1, NEEDS_STATE = 2 };
enum { SLICE_BEGIN = 1, SLICE_END = 2, INSTANT = 3 };
enum { LONGEST_PACKET_OF_SLICE = 128 };

/* The fields of a slice's events, as in perfetto.proto. */
enum { TRACE_PACKET = 1 };
enum { PACKET_TIMESTAMP = 8, PACKET_SEQUENCE = 10, PACKET_EVENT = 11, PACKET_SEQUENCE_FLAGS = 13 };
enum { EVENT_CATEGORY_ID = 3, EVENT_ANNOTATION = 4, EVENT_TYPE = 9, EVENT_NAME_ID = 10, EVENT_TRACK = 11 };
enum { ANNOTATION_BOOL = 2, ANNOTATION_NAME = 10 };

/* Perfetto nests slices only 255 deep, so deeper frames go on in tracks below the thread's. */
enum { LEVELS_A_TRACK = 250 };

/* Fields that are encoded once. A copy takes the whole struct, which is quicker than taking `size` bytes. */
struct fields {
    char bytes[15];
    uint8_t size;
};

struct track {
    uint32_t uuid;
    struct fields after_time[2]; /* of a slice's packet, by enum retread_step_kind */
    uint8_t event_at[2];         /* where in them the event's own fields start */
};

struct thread {
    int32_t tid;
    uint32_t idle_uuids[2];        /* of the tracks for its waits and its pauses, or 0 */
    RT_ARRAY(struct track) tracks; /* by depth / LEVELS_A_TRACK */
};

struct writer {
    struct rt_writer *out;
    RT_ARRAY(struct thread) threads;
    RT_ARRAY(struct fields) names; /* by function, and empty until its name is written; 0 is for none */
    struct rt_map categories_by_binary;
    uint32_t last_uuid, last_name;
};

static char *put_number(char *at, unsigned field, uint64_t value)
{
    return rt_put_varint(rt_put_varint(at, field << 3), value);
}

static char *put_message_tag(char *at, unsigned field)
{
    return rt_put_varint(at, field << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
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

static void end_fields(struct fields *fields, const char *end)
{
    fields->size = end - fields->bytes;
}

RT_INLINE char *put_fields(char *at, const struct fields *fields)
{
    size_t size = fields->size;
    return (char *)memcpy(at, fields, sizeof *fields) + size;
}

#define SET(message, field, value) ((message).has_##field = true, (message).field = (value))

static bool write_packet(struct writer *writer, Rt__Perfetto__Packet *packet)
{
    SET(*packet, sequence, SEQUENCE);
    size_t size = rt__perfetto__packet__get_packed_size(packet);
    char *at = rt_writer_room(writer->out, 1 + RT_LONGEST_VARINT + size);

    if (!at)
        return false;
    at = rt_put_varint(put_message_tag(at, TRACE_PACKET), size);
    writer->out->next = at + rt__perfetto__packet__pack(packet, (uint8_t *)at);
    return true;
}

static void *open_writer(struct rt_writer *out)
{
    RT_AUTO_FREE struct writer *writer = calloc(1, sizeof *writer);
    Rt__Perfetto__Packet packet = RT__PERFETTO__PACKET__INIT;

    if (!writer)
        return NULL;
    writer->out = out;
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
    RT_AUTO_FREE char *name = rt_escaped(rt_write_text, ours->process_name);

    SET(process, pid, ours->pid);
    process.name = name;
    process.n_labels = ours->time_label != NULL;
    process.labels = (char **)&ours->time_label;
    track.process = &process;
    return name && write_track(writer, &track);
}

static struct track track_of(uint32_t uuid)
{
    struct track track = { uuid };

    for (int kind = RETREAD_STEP_ENTER; kind <= RETREAD_STEP_LEAVE; kind++) {
        struct fields *fields = &track.after_time[kind];
        char *at = put_number(fields->bytes, PACKET_SEQUENCE, SEQUENCE);
        if (kind == RETREAD_STEP_ENTER)
            at = put_number(at, PACKET_SEQUENCE_FLAGS, NEEDS_STATE);
        at = put_message_tag(at, PACKET_EVENT) + 1;
        track.event_at[kind] = at - fields->bytes;
        at = put_number(at, EVENT_TYPE, kind == RETREAD_STEP_ENTER ? SLICE_BEGIN : SLICE_END);
        end_fields(fields, put_number(at, EVENT_TRACK, uuid));
    }
    return track;
}

static bool add_track(void *context, const struct rt_track *ours)
{
    struct writer *writer = context;
    Rt__Perfetto__Track track = RT__PERFETTO__TRACK__INIT;
    Rt__Perfetto__Thread thread = RT__PERFETTO__THREAD__INIT;
    RT_AUTO_FREE char *name = rt_escaped(rt_write_text, ours->name);

    SET(thread, pid, ours->pid);
    SET(thread, tid, ours->tid);
    thread.name = name;
    track.thread = &thread;
    if (!name || (ours->process_name && !write_process(writer, ours)) || !write_track(writer, &track) ||
        !RT_EXTEND(&writer->threads, (size_t)ours->index + 1))
        return false;
    writer->threads.items[ours->index].tid = ours->tid;
    return RT_PUSH(&writer->threads.items[ours->index].tracks, track_of(track.uuid));
}

static bool add_deeper_track(struct writer *writer, struct thread *thread)
{
    Rt__Perfetto__Track track = RT__PERFETTO__TRACK__INIT;
    char name[64];

    /* The width makes the names sort by depth. */
    snprintf(name, sizeof name, "thread %d from depth %7zu", thread->tid,
             thread->tracks.count * LEVELS_A_TRACK);
    track.name = name;
    SET(track, parent_uuid, thread->tracks.items[0].uuid);
    return write_track(writer, &track) && RT_PUSH(&thread->tracks, track_of(track.uuid));
}

static bool intern(struct writer *writer, bool is_category, uint64_t id, const char *text)
{
    Rt__Perfetto__Packet packet = RT__PERFETTO__PACKET__INIT;
    Rt__Perfetto__Interned interned = RT__PERFETTO__INTERNED__INIT;
    Rt__Perfetto__Name name = RT__PERFETTO__NAME__INIT;
    RT_AUTO_FREE char *escaped = rt_escaped(rt_write_text, text);

    SET(name, id, id);
    name.text = escaped;
    *(is_category ? &interned.category : &interned.event_name) = &name;
    packet.interned = &interned;
    return escaped && write_packet(writer, &packet);
}

static bool write_names(struct writer *writer, const struct retread_function *function)
{
    size_t known = writer->categories_by_binary.count;
    uint64_t *category = rt_map_insert(&writer->categories_by_binary, (uintptr_t)function->binary);
    uint64_t name = ++writer->last_name; /* a function's id depends on which worker saw it first */

    if (!category ||
        (!*category && !intern(writer, true, *category = known + 1, rt_function_module(function))) ||
        !intern(writer, false, name, function->name))
        return false;
    struct fields *fields = &writer->names.items[function->id];
    end_fields(fields,
               put_number(put_number(fields->bytes, EVENT_CATEGORY_ID, *category), EVENT_NAME_ID, name));
    return true;
}

/* Writes whatever the step is the first to refer to, and makes room for it. */
static bool prepare_for(struct writer *writer, struct thread *thread, const struct retread_step *step)
{
    while (step->depth / LEVELS_A_TRACK >= thread->tracks.count)
        if (!add_deeper_track(writer, thread))
            return false;
    return RT_EXTEND(&writer->names, (size_t)step->function->id + 1) &&
           (writer->names.items[step->function->id].size || write_names(writer, step->function)) &&
           rt_writer_room(writer->out, LONGEST_PACKET_OF_SLICE + sizeof(struct fields));
}

/* The upper bytes of a time's varint, which seldom change. */
struct epoch {
    uint64_t number;
    struct fields rest;
};

enum { BITS_IN_EPOCH = 14 };

RT_INLINE char *put_time(char *at, uint64_t time, struct epoch *epoch)
{
    if (RT_UNLIKELY(time >> BITS_IN_EPOCH != epoch->number)) {
        if (!(time >> BITS_IN_EPOCH))
            return rt_put_varint(at, time);
        epoch->number = time >> BITS_IN_EPOCH;
        end_fields(&epoch->rest, rt_put_varint(epoch->rest.bytes, epoch->number));
    }
    at[0] = (char)(time | 0x80);
    at[1] = (char)(time >> 7 | 0x80);
    return put_fields(at + 2, &epoch->rest);
}

/*
 * There are millions, so they bypass protobuf-c, and no branch asks whether a slice begins or ends. Stops at
 * a step that needs prepare_for().
 */
static const struct retread_step *write_prepared(struct writer *writer, const struct thread *thread,
                                                 const struct retread_step *step,
                                                 const struct retread_step *end)
{
    const struct fields *names = writer->names.items;
    const size_t name_count = writer->names.count, tier = step->depth / LEVELS_A_TRACK;
    const struct track *track = &thread->tracks.items[tier];
    const char *limit = writer->out->end - LONGEST_PACKET_OF_SLICE - sizeof(struct fields);
    struct epoch epoch = { UINT64_MAX };
    char *at = writer->out->next;

    for (; step < end && at < limit && step->depth - tier * LEVELS_A_TRACK < LEVELS_A_TRACK; step++) {
        unsigned kind = step->kind, id = step->function->id, flags = rt_timeline_flags(step);
        if (RT_UNLIKELY(id >= name_count || !names[id].size))
            break;

        char *packet_length = put_message_tag(at, TRACE_PACKET);
        at = put_time(rt_put_varint(packet_length + 1, PACKET_TIMESTAMP << 3), step->time, &epoch);
        char *event_length = at + track->event_at[kind] - 1;
        at = put_fields(at, &track->after_time[kind]);
        at = put_fields(at, &names[id & -(unsigned)(kind == RETREAD_STEP_ENTER)]);
        for (; flags; flags &= flags - 1)
            at = put_flag(at, rt_step_flag_name(flags & -flags));
        end_message(packet_length, end_message(event_length, at));
    }
    writer->out->next = at;
    return step;
}

static bool write_frames(void *context, const struct retread_step *steps, size_t count)
{
    struct writer *writer = context;
    struct thread *thread = &writer->threads.items[steps->thread];

    for (const struct retread_step *end = steps + count; steps < end;) {
        if (!prepare_for(writer, thread, steps))
            return false;
        steps = write_prepared(writer, thread, steps, end);
    }
    return true;
}

static bool write_event(struct writer *writer, Rt__Perfetto__Event *event, unsigned type, uint32_t uuid,
                        uint64_t time)
{
    Rt__Perfetto__Packet packet = RT__PERFETTO__PACKET__INIT;

    SET(*event, type, type);
    SET(*event, track_uuid, uuid);
    SET(packet, timestamp, time);
    packet.event = event;
    return write_packet(writer, &packet);
}

static Rt__Perfetto__Event named_event(const char *name, const char *const *category)
{
    Rt__Perfetto__Event event = RT__PERFETTO__EVENT__INIT;

    event.name = (char *)name;
    event.categories = (char **)category;
    event.n_categories = !!category;
    return event;
}

static bool end_with_values(void *context, const struct retread_step *step,
                            const struct rt_call_values *values)
{
    struct writer *writer = context;
    Rt__Perfetto__Event event = RT__PERFETTO__EVENT__INIT;
    Rt__Perfetto__Annotation annotations[8], *listed[RT_COUNT(annotations)];
    RT_AUTO_WRITER struct rt_writer text = { 0 };
    unsigned rest = rt_timeline_flags(step);

    rt_write_values(&text, values);
    for (bool is_last = false; !is_last; rest &= rest - 1) {
        Rt__Perfetto__Annotation *annotation = listed[event.n_annotations] =
            &annotations[event.n_annotations];
        is_last = !rest;
        rt__perfetto__annotation__init(annotation);
        annotation->name = (char *)(is_last ? "values" : rt_step_flag_name(rest & -rest));
        annotation->has_bool_value = annotation->bool_value = !is_last;
        annotation->string_value = is_last ? (char *)rt_writer_text(&text) : NULL;
        event.n_annotations++;
    }
    event.annotations = listed;
    return !text.failure &&
           write_event(writer, &event, SLICE_END,
                       writer->threads.items[step->thread].tracks.items[step->depth / LEVELS_A_TRACK].uuid,
                       step->time);
}

/* Waits and pauses have tracks of their own below the thread's. 0 when memory runs out. */
static uint32_t idle_track_of(struct writer *writer, uint32_t index, bool is_pause)
{
    struct thread *thread = &writer->threads.items[index];
    Rt__Perfetto__Track track = RT__PERFETTO__TRACK__INIT;
    char name[64];

    if (thread->idle_uuids[is_pause])
        return thread->idle_uuids[is_pause];
    snprintf(name, sizeof name, "%s of thread %d", is_pause ? "pauses" : "waits", thread->tid);
    track.name = name;
    SET(track, parent_uuid, thread->tracks.items[0].uuid);
    return thread->idle_uuids[is_pause] = write_track(writer, &track) ? track.uuid : 0;
}

static bool write_idle(void *context, const struct rt_idle_slice *slice)
{
    static const char *const category = "wait";
    struct writer *writer = context;
    uint32_t uuid = idle_track_of(writer, slice->track, slice->is_pause);
    Rt__Perfetto__Event begin = named_event(slice->name, &category), end = named_event(NULL, NULL);
    Rt__Perfetto__Event wakes = named_event("wakes a thread", &category),
                        woken = named_event("woken", &category);

    if (!uuid || !write_event(writer, &begin, SLICE_BEGIN, uuid, slice->start) ||
        !write_event(writer, &end, SLICE_END, uuid, slice->end))
        return false;
    if (!slice->arrow)
        return true;
    uint32_t waker = idle_track_of(writer, slice->waker_track, false);
    SET(wakes, flow_id, slice->arrow);
    SET(woken, terminating_flow_id, slice->arrow);
    return waker && write_event(writer, &wakes, INSTANT, waker, slice->waker_time) &&
           write_event(writer, &woken, INSTANT, uuid, slice->end);
}

static bool write_marker(void *context, uint32_t track, const struct rt_marker *marker)
{
    static const char *const category = "marker";
    struct writer *writer = context;
    Rt__Perfetto__Event event = named_event(marker->name, &category);
    Rt__Perfetto__Annotation annotation = RT__PERFETTO__ANNOTATION__INIT, *listed = &annotation;
    RT_AUTO_FREE char *text = marker->text ? rt_escaped(rt_write_text, marker->text) : NULL;

    annotation.name = marker->has_value ? "value" : "text";
    annotation.string_value = text;
    annotation.has_uint_value = marker->has_value;
    annotation.uint_value = marker->value;
    event.annotations = &listed;
    event.n_annotations = marker->has_value || text;
    return (text || !marker->text) &&
           write_event(writer, &event, INSTANT, writer->threads.items[track].tracks.items[0].uuid,
                       marker->time);
}

static void close_writer(void *context, bool is_whole)
{
    struct writer *writer = context;

    (void)is_whole;
    RT_EACH (thread, &writer->threads)
        RT_RELEASE(&thread->tracks);
    RT_RELEASE(&writer->threads);
    RT_RELEASE(&writer->names);
    rt_map_release(&writer->categories_by_binary);
    free(writer);
}

const struct rt_timeline_format rt_perfetto_format = { open_writer,     add_track,  write_frames,
                                                       end_with_values, write_idle, write_marker,
                                                       close_writer };
