/* pprof's gzipped protobuf. Messages that follow each other merge, so it is written one part at a time. */
#include "views/profile/write.h"

#include "base/error.h"
#include "base/util.h"
#include "base/varint.h"
#include "pprof.pb-c.h"

#include <libdeflate.h>

enum {
    FASTEST_LEVEL = 1,
    MEMBER_SIZE = 4 << 20, /* a longer profile takes several members of the gzip file, which readers join */
    /* The tags of the fields that a sample takes, each with a length before its bytes. */
    SAMPLE_TAG = 2 << 3 | 2,
    LOCATIONS_TAG = 1 << 3 | 2,
    VALUES_TAG = 2 << 3 | 2,
    LONGEST_ID = 5, /* as a varint */
    LONGEST_VARINT = 10,
};

struct writer {
    const struct retread_profile *profile;
    struct rt_writer *out;
    struct rt_writer escaped;
    RT_ARRAY(uint8_t) batch;
    struct rt_interner strings, mappings;
    bool failed;
};

static void compress_batch(struct writer *writer)
{
    struct libdeflate_compressor *deflater = libdeflate_alloc_compressor(FASTEST_LEVEL);
    size_t room = libdeflate_gzip_compress_bound(deflater, writer->batch.count);
    RT_AUTO_FREE uint8_t *member = malloc(room);

    writer->failed |= !deflater || !member;
    if (!writer->failed)
        rt_write(writer->out, member,
                 libdeflate_gzip_compress(deflater, writer->batch.items, writer->batch.count, member, room));
    libdeflate_free_compressor(deflater);
    writer->batch.count = 0;
}

/* Where up to so many bytes can be added to the batch. NULL when memory runs out. */
static uint8_t *room_for(struct writer *writer, size_t size)
{
    if (writer->batch.count >= MEMBER_SIZE)
        compress_batch(writer);
    writer->failed |= !RT_RESERVE(&writer->batch, writer->batch.count + size);
    return writer->failed ? NULL : writer->batch.items + writer->batch.count;
}

static void write_part(struct writer *writer, const Rt__Pprof__Profile *part)
{
    uint8_t *room = room_for(writer, rt__pprof__profile__get_packed_size(part));

    if (room)
        writer->batch.count += rt__pprof__profile__pack(part, room);
}

/* Writes a part that holds one item of a repeated field. */
#define WRITE_ONE(writer, field, item)                                                                       \
    do {                                                                                                     \
        Rt__Pprof__Profile part_ = RT__PPROF__PROFILE__INIT;                                                 \
        __auto_type item_ = (item);                                                                          \
        part_.n_##field = 1;                                                                                 \
        part_.field = &item_;                                                                                \
        write_part(writer, &part_);                                                                          \
    } while (0)

/* Strings must be UTF-8, and pprof prints them as they are. */
static void write_string(struct writer *writer, const char *text)
{
    writer->escaped.next = writer->escaped.start;
    rt_write_text(&writer->escaped, text);
    if (!rt_writer_text(&writer->escaped))
        writer->failed = true;
    else
        WRITE_ONE(writer, string_table, writer->escaped.start);
}

static int64_t string_index(struct writer *writer, const char *text)
{
    size_t known = writer->strings.keys.count;
    uint32_t index = 0;

    if (!rt_intern(&writer->strings, text, strlen(text), &index))
        writer->failed = true;
    else if (index == known)
        write_string(writer, text);
    return index;
}

static void write_value_type(struct writer *writer, const char *type, const char *unit)
{
    Rt__Pprof__ValueType value = RT__PPROF__VALUE_TYPE__INIT;
    value.type = string_index(writer, type);
    value.unit = string_index(writer, unit);
    WRITE_ONE(writer, sample_type, &value);
}

static bool has_calls(const struct retread_profile *profile)
{
    return profile->options.detail != RETREAD_PROFILE_FLAT &&
           profile->options.weight != RETREAD_WEIGHT_SAMPLES;
}

static void write_head(struct writer *writer)
{
    bool by_time = writer->profile->options.weight == RETREAD_WEIGHT_TIME;
    const char *type = by_time ? "time" : rt_profile_unit(writer->profile);
    Rt__Pprof__Profile head = RT__PPROF__PROFILE__INIT;

    string_index(writer, ""); /* it must be the first */
    write_value_type(writer, type, by_time ? "nanoseconds" : "count");
    if (has_calls(writer->profile))
        write_value_type(writer, "calls", "count");
    head.default_sample_type = string_index(writer, type);
    write_part(writer, &head);
    if (writer->profile->emulated)
        WRITE_ONE(writer, comment, string_index(writer, RETREAD_EMULATED_NOTE));
}

static uint64_t mapping_id(struct writer *writer, const struct retread_profile_row *row)
{
    const char *key[] = { row->path, row->build_id };
    size_t known = writer->mappings.keys.count;
    uint32_t index = 0;

    writer->failed |= !rt_intern(&writer->mappings, key, sizeof key, &index);
    if (index == known) {
        Rt__Pprof__Mapping mapping = RT__PPROF__MAPPING__INIT;
        mapping.id = index + 1;
        mapping.filename = string_index(writer, row->path);
        mapping.build_id = string_index(writer, row->build_id);
        /* These keep pprof from looking for the binary. */
        mapping.has_functions = mapping.has_filenames = true;
        mapping.has_line_numbers = mapping.has_inline_frames = true;
        WRITE_ONE(writer, mapping, &mapping);
    }
    return index + 1;
}

/* A row is a location and a function, both with this id. */
static void write_row(struct writer *writer, const struct retread_profile_row *row, uint64_t id)
{
    Rt__Pprof__Function function = RT__PPROF__FUNCTION__INIT;
    Rt__Pprof__Location location = RT__PPROF__LOCATION__INIT;
    Rt__Pprof__Line line = RT__PPROF__LINE__INIT, *lines = &line;

    function.id = location.id = line.function_id = id;
    function.name = string_index(writer, row->name);
    /* pprof strips what looks like C++ punctuation from a name that equals its system name. */
    function.system_name = strcmp(row->name, row->linker_name) ? string_index(writer, row->linker_name) : 0;
    function.filename = string_index(writer, row->file);
    WRITE_ONE(writer, function, &function);

    line.line = row->line;
    location.mapping_id = mapping_id(writer, row);
    location.n_line = 1;
    location.line = &lines;
    WRITE_ONE(writer, location, &location);
}

static char *put_field(char *at, char tag, const char *bytes, const char *end)
{
    *at++ = tag;
    return mempcpy(rt_put_varint(at, end - bytes), bytes, end - bytes);
}

/* The library would encode each sample's whole path anew. Here the callers' ids are kept as bytes. */
static void write_samples(struct writer *writer, const struct retread_profile_node *nodes, size_t count)
{
    char path[RT_LONGEST_WRITTEN_PATH * LONGEST_ID], *end = path + sizeof path; /* filled from its end */
    char *starts[RT_LONGEST_WRITTEN_PATH + 1] = { end };                        /* by depth */

    for (const struct retread_profile_node *node = nodes; count--; node++) {
        char id[LONGEST_ID], values[2 * LONGEST_VARINT],
            sample[sizeof path + sizeof values + 2 * LONGEST_VARINT];
        size_t id_size = rt_put_varint(id, node->row + 1) - id;
        char *start = starts[node->depth + 1] = memcpy(starts[node->depth] - id_size, id, id_size);
        if (!node->self && !node->calls)
            continue;

        char *values_end = rt_put_varint(values, node->self);
        if (has_calls(writer->profile))
            values_end = rt_put_varint(values_end, node->calls);
        char *sample_end =
            put_field(put_field(sample, LOCATIONS_TAG, start, end), VALUES_TAG, values, values_end);
        char *room = (char *)room_for(writer, sample_end - sample + LONGEST_VARINT);
        if (room)
            writer->batch.count += put_field(room, SAMPLE_TAG, sample, sample_end) - room;
    }
}

enum retread_status rt_write_pprof(struct retread_profile *profile, struct rt_writer *out,
                                   struct retread_error *error)
{
    const struct retread_profile_node *nodes;
    struct writer writer = { profile, out };
    size_t count;

    RT_TRY(retread_profile_tree(profile, RT_LONGEST_WRITTEN_PATH, &nodes, &count, error));
    write_head(&writer);
    for (size_t i = 0; i < profile->sorted.count; i++)
        write_row(&writer, &profile->sorted.items[i], i + 1);
    write_samples(&writer, nodes, count);
    compress_batch(&writer);

    rt_writer_release(&writer.escaped);
    RT_RELEASE(&writer.batch);
    rt_interner_release(&writer.strings);
    rt_interner_release(&writer.mappings);
    return writer.failed ? rt_fail_memory(error) : RETREAD_OK;
}
