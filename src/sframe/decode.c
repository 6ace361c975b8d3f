#include "sframe/decode.h"

#include "base/error.h"
#include "sframe/words.h"

#include <inttypes.h>

struct decoder {
    const struct rt_sframe_input *input;
    struct retread_sframe *table;
    struct rt_sframe_section part; /* from the current table to the section's end */
    struct rt_sframe_header header;
    uint32_t rows_left; /* functions that share their rows must not multiply the work */
    size_t functions_seen;
    bool is_concatenated, out_of_memory;
};

enum retread_status rt_sframe_fail_damaged(struct retread_error *error, const char *name, uint64_t position,
                                           const char *cause)
{
    return rt_fail_at(error, RETREAD_ERR_FORMAT, position,
                      "%s: offset 0x%" PRIx64 ": %s; the file is damaged, so build or copy it again", name,
                      position, cause);
}

static enum retread_status refuse_unknown(const struct decoder *decoder, enum rt_sframe_field field,
                                          const char *what, struct retread_error *error)
{
    uint64_t position = decoder->part.position + field;
    return rt_fail_at(error, RETREAD_ERR_UNSUPPORTED, position,
                      "%s: offset 0x%" PRIx64
                      ": SFrame %s %u is not supported; this release reads versions 1 "
                      "to 3 for x86-64, AArch64 and s390x, and can convert .eh_frame instead",
                      decoder->input->name, position, what, decoder->part.bytes[field]);
}

static enum retread_status read_header(struct decoder *decoder, struct retread_error *error)
{
    const struct rt_sframe_section *part = &decoder->part;
    const char *name = decoder->input->name;
    struct rt_sframe_header *header = &decoder->header;

    if (!rt_sframe_has_magic(part->bytes, part->size))
        return rt_sframe_fail_damaged(error, name, part->position, "no SFrame table starts here");
    if (part->size < RT_SFRAME_HEADER_SIZE)
        return rt_sframe_fail_damaged(error, name, part->position + part->size, "the header is cut short");
    *header = rt_sframe_read_header(part->bytes);
    if (header->version < 1 || header->version > RT_SFRAME_NEWEST)
        return refuse_unknown(decoder, RT_SFRAME_AT_VERSION, "version", error);
    if (header->flags & ~(RT_SFRAME_SORTED | RT_SFRAME_KEEPS_FP | RT_SFRAME_PC_RELATIVE))
        return refuse_unknown(decoder, RT_SFRAME_AT_FLAGS, "flag set", error);
    if (!rt_sframe_machine_of_abi(header->abi))
        return refuse_unknown(decoder, RT_SFRAME_AT_ABI, "ABI", error);

    enum rt_sframe_field field;
    const char *problem = rt_sframe_check_extent(header, part->size, &field);
    return problem ? rt_sframe_fail_damaged(error, name, part->position + field, problem) : RETREAD_OK;
}

static enum retread_status adopt_format(struct decoder *decoder, struct retread_error *error)
{
    const struct rt_sframe_header *header = &decoder->header;
    struct retread_sframe_format *format = &decoder->table->format;
    enum retread_sframe_machine machine = rt_sframe_machine_of_abi(header->abi)->id;

    if (format->machine && format->machine != machine)
        return rt_sframe_fail_damaged(error, decoder->input->name, decoder->part.position + RT_SFRAME_AT_ABI,
                                      "the table is for another machine than the rest of the file");
    if (!format->version) {
        format->version = header->version;
        format->machine = machine;
        format->big_endian = header->big_endian;
        format->pc_relative = header->flags & RT_SFRAME_PC_RELATIVE;
    }
    return RETREAD_OK;
}

static uint64_t function_address(const struct decoder *decoder, uint32_t index, int64_t start)
{
    const struct rt_sframe_input *input = decoder->input;
    uint8_t flags = decoder->header.flags;

    if (input->is_relocatable)
        return input->addresses[decoder->functions_seen + index];
    /* gold and lld relocate the fields and leave the flags alone; only ld.bfd sorts, and it rebases them. */
    bool is_linked = input->is_linked || decoder->is_concatenated;
    bool from_field = flags & RT_SFRAME_PC_RELATIVE || (is_linked && !(flags & RT_SFRAME_SORTED));
    return decoder->part.address + (from_field ? rt_sframe_descriptor_at(&decoder->header, index) : 0) +
           start;
}

/* Leaves the reader at the damage. */
static const char *read_rows(struct decoder *decoder, const struct rt_sframe_descriptor *descriptor,
                             struct rt_reader *rows)
{
    uint32_t previous = 0;

    if (descriptor->row_count > decoder->rows_left)
        return "the functions have more rows than the header counts";
    for (uint32_t i = 0; i < descriptor->row_count; i++) {
        struct rt_reader next = *rows;
        struct rt_sframe_words row;
        struct retread_sframe_rule rule;

        decoder->rows_left--;
        const char *problem =
            rt_sframe_read_row(&next, descriptor, &row)
                ?: rt_sframe_rule_of_words(&decoder->header, descriptor->row_type, &row, &rule);
        if (problem)
            return problem;
        if (row.start < previous)
            return "a function's rows are out of order";
        /* The assembler writes a row at the very end for a directive after the last instruction. */
        if (row.start > descriptor->size && !descriptor->repeat)
            return "a row starts past the end of its function";
        decoder->out_of_memory |= !rt_table_add_row(decoder->table, row.start, rule);
        previous = row.start;
        *rows = next;
    }
    if (!descriptor->row_count && decoder->header.version >= 3 && descriptor->row_type == RT_SFRAME_PLAIN)
        decoder->out_of_memory |= !rt_table_add_row(
            decoder->table, 0, (struct retread_sframe_rule){ .flags = RETREAD_SFRAME_OUTERMOST });
    return NULL;
}

static bool read_function(struct decoder *decoder, uint32_t index)
{
    struct retread_sframe *table = decoder->table;
    struct rt_sframe_descriptor descriptor;
    struct rt_reader rows;
    size_t count = table->functions.count;

    const char *problem =
        rt_sframe_read_descriptor(decoder->part.bytes, &decoder->header, index, &descriptor, &rows);
    struct retread_sframe_function function = {
        .address = function_address(decoder, index, descriptor.start),
        .size = descriptor.size,
        .repeat = descriptor.repeat,
        .flags = descriptor.info & RT_SFRAME_USES_KEY_B ? RETREAD_SFRAME_KEY_B : 0,
    };
    if (descriptor.info & RT_SFRAME_IS_SIGNAL && decoder->header.version >= 3)
        function.flags |= RETREAD_SFRAME_SIGNAL_FRAME;
    if (!rt_table_add_function(table, function))
        return false;
    problem = problem ?: read_rows(decoder, &descriptor, &rows);
    if (!problem)
        return !decoder->out_of_memory;

    rt_table_truncate(table, count);
    return RT_PUSH(&table->omissions,
                   (struct retread_sframe_omission){ function.address, function.size,
                                                     decoder->part.position + rows.position, problem, true });
}

/* With the zeros after it. A linker that does not merge tables leaves more of them. */
static uint64_t padded_size(const struct decoder *decoder)
{
    uint64_t size = rt_sframe_table_size(&decoder->header);

    while (size < decoder->part.size && !decoder->part.bytes[size])
        size++;
    return size;
}

static enum retread_status read_table(struct decoder *decoder, struct retread_error *error)
{
    const struct rt_sframe_input *input = decoder->input;

    RT_TRY(read_header(decoder, error));
    RT_TRY(adopt_format(decoder, error));
    uint32_t count = decoder->header.function_count;
    if (input->is_relocatable && count > input->address_count - decoder->functions_seen)
        return rt_sframe_fail_damaged(error, input->name,
                                      decoder->part.position + RT_SFRAME_AT_FUNCTION_COUNT,
                                      "the table has more functions than relocations");
    decoder->is_concatenated |= padded_size(decoder) < decoder->part.size;
    decoder->rows_left = decoder->header.row_count;
    for (uint32_t i = 0; i < count; i++)
        if (!read_function(decoder, i))
            return rt_fail_memory(error);
    decoder->functions_seen += count;
    return RETREAD_OK;
}

static void skip_table(struct decoder *decoder)
{
    struct rt_sframe_section *part = &decoder->part;
    uint64_t size = padded_size(decoder);

    *part = (struct rt_sframe_section){ part->bytes + size, part->size - size, part->address + size,
                                        part->position + size };
}

enum retread_status rt_sframe_decode(const struct rt_sframe_input *input, struct retread_sframe *table,
                                     struct retread_error *error)
{
    struct decoder decoder = { .input = input, .table = table };

    table->format.address = input->section.address;
    for (size_t i = 0; i <= input->later_sections.count; i++) {
        decoder.part = i ? input->later_sections.items[i - 1] : input->section;
        for (; decoder.part.size; skip_table(&decoder))
            RT_TRY(read_table(&decoder, error));
    }
    return RETREAD_OK;
}
