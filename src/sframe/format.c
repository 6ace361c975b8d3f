#include "sframe/format.h"

enum { WIDEST_START = 2, SMALLEST_ROW = 2, ROW_TYPE_BITS = 0x1f };

bool rt_sframe_has_magic(const void *bytes, size_t size)
{
    uint16_t magic = size >= 2 ? rt_load(bytes, 2) : 0;
    return magic == RT_SFRAME_MAGIC || __builtin_bswap16(magic) == RT_SFRAME_MAGIC;
}

struct rt_sframe_header rt_sframe_read_header(const void *table)
{
    struct rt_reader reader = rt_reader_of(table, RT_SFRAME_HEADER_SIZE);
    struct rt_sframe_header header;

    header.big_endian = reader.big_endian = rt_read_u16(&reader) != RT_SFRAME_MAGIC;
    header.version = rt_read_u8(&reader);
    header.flags = rt_read_u8(&reader);
    header.abi = rt_read_u8(&reader);
    header.fixed_fp = rt_read_signed(&reader, 1);
    header.fixed_ra = rt_read_signed(&reader, 1);
    header.extra_size = rt_read_u8(&reader);
    header.function_count = rt_read_u32(&reader);
    header.row_count = rt_read_u32(&reader);
    header.rows_size = rt_read_u32(&reader);
    header.functions_offset = rt_read_u32(&reader);
    header.rows_offset = rt_read_u32(&reader);
    return header;
}

const char *rt_sframe_check_extent(const struct rt_sframe_header *header, size_t size,
                                   enum rt_sframe_field *field)
{
    *field = RT_SFRAME_AT_FUNCTION_COUNT;
    if (rt_sframe_descriptor_at(header, header->function_count) > size)
        return "the function descriptors reach past the end of the table";
    *field = RT_SFRAME_AT_ROWS_SIZE;
    if (rt_sframe_table_size(header) > size)
        return "the rows reach past the end of the table";
    *field = RT_SFRAME_AT_ROW_COUNT;
    if (header->row_count > header->rows_size / SMALLEST_ROW)
        return "the header counts more rows than the table has room for";
    return NULL;
}

const char *rt_sframe_read_descriptor(const void *table, const struct rt_sframe_header *header,
                                      uint32_t index, struct rt_sframe_descriptor *descriptor,
                                      struct rt_reader *rows)
{
    struct rt_reader reader = { table, rt_sframe_table_size(header), rt_sframe_descriptor_at(header, index),
                                header->big_endian };
    bool has_attribute = header->version >= 3;

    *rows = reader;
    *descriptor = (struct rt_sframe_descriptor){ 0 };
    descriptor->start = rt_read_signed(&reader, has_attribute ? 8 : 4);
    descriptor->size = rt_read_u32(&reader);
    descriptor->data_offset = rt_read_u32(&reader);
    if (!has_attribute) {
        descriptor->row_count = rt_read_u32(&reader);
        descriptor->info = rt_read_u8(&reader);
        descriptor->repeat = header->version == 1 ? RT_SFRAME_V1_REPEAT : rt_read_u8(&reader);
    }

    reader.position = 0;
    reader.size = rt_sframe_rows_at(header) + header->rows_size;
    rt_reader_seek(&reader, rt_sframe_rows_at(header) + descriptor->data_offset);
    if (has_attribute) {
        descriptor->row_count = rt_read_u16(&reader);
        descriptor->info = rt_read_u8(&reader);
        descriptor->row_type = rt_read_u8(&reader) & ROW_TYPE_BITS;
        descriptor->repeat = rt_read_u8(&reader);
    }
    if (reader.failed || descriptor->row_count > rt_reader_left(&reader) / SMALLEST_ROW)
        return "a function's rows reach past the end of the table";
    if ((descriptor->info & RT_SFRAME_START_WIDTH) > WIDEST_START ||
        descriptor->row_type > RT_SFRAME_FLEXIBLE)
        return "a function has rows of an unknown type";
    if (!(descriptor->info & RT_SFRAME_REPEATS))
        descriptor->repeat = 0;
    else if (!descriptor->repeat)
        return "a repeating function has a block size of 0";
    *rows = reader;
    return NULL;
}

const char *rt_sframe_read_row(struct rt_reader *rows, const struct rt_sframe_descriptor *descriptor,
                               struct rt_sframe_words *row)
{
    struct rt_reader reader = *rows;

    row->start = rt_read_unsigned(&reader, 1U << (descriptor->info & RT_SFRAME_START_WIDTH));
    row->info = rt_read_u8(&reader);
    unsigned count = rt_sframe_word_count(row->info), size = rt_sframe_word_size(row->info);
    if (size > sizeof *row->words)
        return "a row has words of an unknown size";
    if (count > (descriptor->row_type == RT_SFRAME_FLEXIBLE ? RT_SFRAME_MOST_WORDS : RT_SFRAME_PLAIN_WORDS))
        return "a row has too many words";
    for (unsigned i = 0; i < count; i++)
        row->words[i] = rt_read_signed(&reader, size);
    if (reader.failed)
        return "a row reaches past the end of the table";
    *rows = reader;
    return NULL;
}

static uint8_t *put(uint8_t *to, const struct rt_sframe_header *header, uint64_t value, size_t size)
{
    for (size_t i = 0; i < size; i++)
        to[header->big_endian ? size - 1 - i : i] = value >> 8 * i;
    return to + size;
}

uint8_t *rt_sframe_write_header(uint8_t *to, const struct rt_sframe_header *header)
{
    to = put(to, header, RT_SFRAME_MAGIC, 2);
    *to++ = header->version;
    *to++ = header->flags;
    *to++ = header->abi;
    *to++ = header->fixed_fp;
    *to++ = header->fixed_ra;
    *to++ = header->extra_size;
    to = put(to, header, header->function_count, 4);
    to = put(to, header, header->row_count, 4);
    to = put(to, header, header->rows_size, 4);
    to = put(to, header, header->functions_offset, 4);
    return put(to, header, header->rows_offset, 4);
}

uint8_t *rt_sframe_write_descriptor(uint8_t *to, const struct rt_sframe_header *header,
                                    const struct rt_sframe_descriptor *descriptor)
{
    to = put(to, header, descriptor->start, header->version >= 3 ? 8 : 4);
    to = put(to, header, descriptor->size, 4);
    to = put(to, header, descriptor->data_offset, 4);
    if (header->version >= 3)
        return to;
    to = put(to, header, descriptor->row_count, 4);
    *to++ = descriptor->info;
    if (header->version == 1)
        return to;
    *to++ = descriptor->repeat;
    return put(to, header, 0, 2);
}

uint8_t *rt_sframe_write_attribute(uint8_t *to, const struct rt_sframe_header *header,
                                   const struct rt_sframe_descriptor *descriptor)
{
    to = put(to, header, descriptor->row_count, 2);
    *to++ = descriptor->info;
    *to++ = descriptor->row_type;
    *to++ = descriptor->repeat;
    return to;
}

uint8_t *rt_sframe_write_row(uint8_t *to, const struct rt_sframe_header *header, uint8_t function_info,
                             const struct rt_sframe_words *row)
{
    to = put(to, header, row->start, 1U << (function_info & RT_SFRAME_START_WIDTH));
    *to++ = row->info;
    for (unsigned i = 0; i < rt_sframe_word_count(row->info); i++)
        to = put(to, header, row->words[i], rt_sframe_word_size(row->info));
    return to;
}
