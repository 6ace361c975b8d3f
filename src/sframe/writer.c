/* From functions and their rows to the bytes of a table. */
#include "base/array.h"
#include "base/error.h"
#include "sframe/words.h"

/* A field that a distance counts from lies within this many bytes of the table's start. */
enum { LARGEST_DESCRIPTOR_ARRAY = 1 << 28 };

struct entry {
    uint64_t address;
    struct rt_sframe_descriptor descriptor;
};

struct retread_sframe_writer {
    struct rt_sframe_header header;
    uint64_t address;
    RT_ARRAY(struct entry) entries;
    RT_ARRAY(uint8_t) rows, table;
};

enum retread_status retread_sframe_writer_create(const struct retread_sframe_format *format,
                                                 struct retread_sframe_writer **writer,
                                                 struct retread_error *error)
{
    struct retread_sframe_format chosen;

    RT_REQUIRE(format && writer, error);
    RT_TRY(rt_copy_options(&chosen, sizeof chosen, format, error));
    const struct rt_sframe_machine *machine = rt_sframe_machine(chosen.machine);
    RT_REQUIRE(machine, error);
    if (chosen.version < 1 || chosen.version > RT_SFRAME_NEWEST)
        return rt_fail(error, RETREAD_ERR_UNSUPPORTED, "there is no SFrame version %u; choose 1, 2 or 3",
                       chosen.version);
    if (chosen.version == 1 && (chosen.pc_relative || machine->id == RETREAD_SFRAME_S390X))
        return rt_fail(error, RETREAD_ERR_UNSUPPORTED, "SFrame version 1 has no %s; choose version 2 or 3",
                       chosen.pc_relative ? "PC-relative addresses" : "s390x tables");

    *writer = calloc(1, sizeof **writer);
    if (!*writer)
        return rt_fail_memory(error);
    (*writer)->address = chosen.address;
    (*writer)->header = (struct rt_sframe_header){
        .big_endian = chosen.big_endian,
        .version = chosen.version,
        .flags = RT_SFRAME_SORTED | (chosen.pc_relative ? RT_SFRAME_PC_RELATIVE : 0),
        .abi = chosen.big_endian ? machine->big_abi : machine->little_abi,
        .fixed_ra = machine->fixed_ra,
    };
    return RETREAD_OK;
}

void retread_sframe_writer_destroy(struct retread_sframe_writer *writer)
{
    if (!writer)
        return;
    RT_RELEASE(&writer->entries);
    RT_RELEASE(&writer->rows);
    RT_RELEASE(&writer->table);
    free(writer);
}

static bool is_valid_rule(const struct retread_sframe_rule *rule)
{
    return rule->flags & RETREAD_SFRAME_OUTERMOST ||
           ((rule->cfa.kind == RETREAD_SFRAME_REGISTER || rule->cfa.kind == RETREAD_SFRAME_AT_REGISTER) &&
            rule->fp.kind <= RETREAD_SFRAME_AT_REGISTER && rule->ra.kind <= RETREAD_SFRAME_AT_REGISTER);
}

static bool rows_are_valid_and_ascend(const struct retread_sframe_row *rows, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (!is_valid_rule(&rows[i].rule) || (i && rows[i].start < rows[i - 1].start))
            return false;
    return true;
}

/* Rows that no address reaches are left out, because older readers abort on them. */
static uint32_t reachable_rows(const struct retread_sframe_function *function,
                               const struct retread_sframe_row *rows)
{
    uint32_t count = function->row_count, limit = function->size ?: 1;
    if (function->repeat)
        limit = RT_MIN(limit, function->repeat);
    while (count && rows[count - 1].start >= limit)
        count--;
    return count;
}

static const char *check_function(const struct retread_sframe_writer *writer,
                                  const struct retread_sframe_function *function, uint32_t row_count)
{
    const struct rt_sframe_header *header = &writer->header;
    int64_t distance = function->address - writer->address;
    int64_t margin = header->flags & RT_SFRAME_PC_RELATIVE ? LARGEST_DESCRIPTOR_ARRAY : 0;

    if (header->version < 3 && (distance > INT32_MAX || distance < INT32_MIN + margin))
        return "it lies too far from the table's address, which needs version 3";
    if (function->repeat > UINT8_MAX)
        return "it repeats in blocks of more than 255 bytes";
    if (header->version == 1 && function->repeat && function->repeat != RT_SFRAME_V1_REPEAT)
        return "it repeats in blocks of other than 16 bytes, which needs version 2";
    if (header->version >= 3 && row_count > UINT16_MAX)
        return "it has more than 65535 rows, which needs version 1 or 2";
    if (header->version >= 3 && !row_count)
        return "it has no rows, which version 3 reads as an outermost frame";
    return NULL;
}

/* Writes after the rows so far, where there is room. Only if all goes well does their size change. */
static const char *write_rows(struct retread_sframe_writer *writer,
                              const struct rt_sframe_descriptor *descriptor,
                              const struct retread_sframe_row *rows)
{
    const struct rt_sframe_header *header = &writer->header;
    uint8_t *to = writer->rows.items + writer->rows.count;

    if (header->version >= 3)
        to = rt_sframe_write_attribute(to, header, descriptor);
    for (uint32_t i = 0; i < descriptor->row_count; i++) {
        struct rt_sframe_words words = { .start = rows[i].start };
        const char *problem = rt_sframe_words_of_rule(header, descriptor->row_type, &rows[i].rule, &words);
        if (problem)
            return problem;
        to = rt_sframe_write_row(to, header, descriptor->info, &words);
    }
    writer->rows.count = to - writer->rows.items;
    return NULL;
}

static uint8_t function_info(const struct retread_sframe_function *function, uint8_t version)
{
    return rt_sframe_start_width(function->size) | (function->repeat ? RT_SFRAME_REPEATS : 0) |
           (function->flags & RETREAD_SFRAME_KEY_B ? RT_SFRAME_USES_KEY_B : 0) |
           (function->flags & RETREAD_SFRAME_SIGNAL_FRAME && version >= 3 ? RT_SFRAME_IS_SIGNAL : 0);
}

enum retread_status retread_sframe_writer_add(struct retread_sframe_writer *writer,
                                              const struct retread_sframe_function *function,
                                              const struct retread_sframe_row *rows,
                                              struct retread_error *error)
{
    RT_REQUIRE(writer && function && (rows || !function->row_count), error);
    RT_REQUIRE(rows_are_valid_and_ascend(rows, function->row_count), error);

    uint8_t version = writer->header.version;
    struct rt_sframe_descriptor descriptor = {
        .size = function->size,
        .data_offset = writer->rows.count,
        .row_count = reachable_rows(function, rows),
        .info = function_info(function, version),
        .repeat = function->repeat,
    };
    size_t room =
        writer->rows.count + RT_SFRAME_ATTRIBUTE_SIZE + (size_t)descriptor.row_count * RT_SFRAME_LARGEST_ROW;
    if (room > UINT32_MAX ||
        rt_sframe_descriptor_at(&writer->header, writer->entries.count + 1) > LARGEST_DESCRIPTOR_ARRAY)
        return rt_fail(error, RETREAD_ERR_LIMIT,
                       "a table holds at most 256 MB of function descriptors and 4 GB of rows; split it");
    if (!RT_RESERVE(&writer->rows, room) || !RT_RESERVE(&writer->entries, writer->entries.count + 1))
        return rt_fail_memory(error);

    const char *problem = check_function(writer, function, descriptor.row_count);
    if (!problem && (problem = write_rows(writer, &descriptor, rows)) && version >= 3) {
        descriptor.row_type = RT_SFRAME_FLEXIBLE;
        problem = write_rows(writer, &descriptor, rows);
    }
    if (problem)
        return rt_fail(error, RETREAD_ERR_UNSUPPORTED, "%s", problem);
    writer->entries.items[writer->entries.count++] = (struct entry){ function->address, descriptor };
    writer->header.row_count += descriptor.row_count;
    return RETREAD_OK;
}

static int by_address(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    return RT_ORDER(a->address, b->address) ?: RT_ORDER(a->descriptor.data_offset, b->descriptor.data_offset);
}

enum retread_status retread_sframe_writer_finish(struct retread_sframe_writer *writer, const uint8_t **bytes,
                                                 size_t *size, struct retread_error *error)
{
    RT_REQUIRE(writer && bytes && size, error);
    struct rt_sframe_header *header = &writer->header;

    header->function_count = writer->entries.count;
    header->rows_offset = writer->entries.count * rt_sframe_descriptor_size(header->version);
    header->rows_size = writer->rows.count;
    if (!RT_RESERVE(&writer->table, rt_sframe_table_size(header)))
        return rt_fail_memory(error);

    RT_SORT(&writer->entries, by_address);
    uint8_t *table = writer->table.items, *to = rt_sframe_write_header(table, header);
    RT_EACH (entry, &writer->entries) {
        uint64_t origin = writer->address + (header->flags & RT_SFRAME_PC_RELATIVE ? to - table : 0);
        entry->descriptor.start = entry->address - origin;
        to = rt_sframe_write_descriptor(to, header, &entry->descriptor);
    }
    if (writer->rows.count)
        memcpy(to, writer->rows.items, writer->rows.count);
    *bytes = table;
    *size = rt_sframe_table_size(header);
    return RETREAD_OK;
}
