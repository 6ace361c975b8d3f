/*
 * The bytes of an SFrame table: its header, function descriptors and rows, with no meaning attached. The
 * readers return NULL, or what is wrong with the part that begins at the reader's position.
 */
#ifndef RT_SFRAME_FORMAT_H
#define RT_SFRAME_FORMAT_H

#include "base/reader.h"

enum {
    RT_SFRAME_MAGIC = 0xdee2,
    RT_SFRAME_NEWEST = 3,
    RT_SFRAME_HEADER_SIZE = 28,
    RT_SFRAME_ATTRIBUTE_SIZE = 5,
    RT_SFRAME_V1_REPEAT = 16, /* version 1 stores none; its one producer is the x86-64 PLT */
    RT_SFRAME_PLAIN_WORDS = 3,
    RT_SFRAME_MOST_WORDS = 6,
    RT_SFRAME_LARGEST_ROW = 4 + 1 + 4 * RT_SFRAME_MOST_WORDS,
};

enum rt_sframe_header_flag { RT_SFRAME_SORTED = 1, RT_SFRAME_KEEPS_FP = 2, RT_SFRAME_PC_RELATIVE = 4 };

enum rt_sframe_abi {
    RT_SFRAME_ABI_AARCH64_BIG = 1,
    RT_SFRAME_ABI_AARCH64_LITTLE,
    RT_SFRAME_ABI_X86_64,
    RT_SFRAME_ABI_S390X
};

/* Where the header's fields lie. */
enum rt_sframe_field {
    RT_SFRAME_AT_VERSION = 2,
    RT_SFRAME_AT_FLAGS = 3,
    RT_SFRAME_AT_ABI = 4,
    RT_SFRAME_AT_FUNCTION_COUNT = 8,
    RT_SFRAME_AT_ROW_COUNT = 12,
    RT_SFRAME_AT_ROWS_SIZE = 16,
};

struct rt_sframe_header {
    bool big_endian;
    uint8_t version, flags, abi, extra_size;
    int8_t fixed_fp, fixed_ra;
    uint32_t function_count, row_count, rows_size, functions_offset, rows_offset;
};

enum rt_sframe_function_info {
    RT_SFRAME_START_WIDTH = 0x0f,
    RT_SFRAME_REPEATS = 0x10,
    RT_SFRAME_USES_KEY_B = 0x20,
    RT_SFRAME_IS_SIGNAL = 0x80,
};

enum rt_sframe_row_type { RT_SFRAME_PLAIN, RT_SFRAME_FLEXIBLE };

struct rt_sframe_descriptor {
    int64_t start;
    uint32_t size, data_offset, row_count;
    uint8_t info, row_type, repeat;
};

enum rt_sframe_row_info { RT_SFRAME_FROM_SP = 0x01, RT_SFRAME_IS_MANGLED = 0x80 };

struct rt_sframe_words {
    uint32_t start;
    uint8_t info;
    int32_t words[RT_SFRAME_MOST_WORDS];
};

static inline unsigned rt_sframe_word_count(uint8_t row_info)
{
    return row_info >> 1 & 0xf;
}

/* 8 is not valid. */
static inline unsigned rt_sframe_word_size(uint8_t row_info)
{
    return 1U << (row_info >> 5 & 3);
}

/* The width code of the row starts in a function of this size. */
static inline uint8_t rt_sframe_start_width(uint64_t function_size)
{
    return (function_size > UINT8_MAX) + (function_size > UINT16_MAX);
}

static inline size_t rt_sframe_descriptor_size(uint8_t version)
{
    return version == 1 ? 17 : version == 2 ? 20 : 16;
}

/* These three count from the table's first byte. */
static inline uint64_t rt_sframe_descriptor_at(const struct rt_sframe_header *header, uint64_t index)
{
    return RT_SFRAME_HEADER_SIZE + header->extra_size + (uint64_t)header->functions_offset +
           index * rt_sframe_descriptor_size(header->version);
}

static inline uint64_t rt_sframe_rows_at(const struct rt_sframe_header *header)
{
    return RT_SFRAME_HEADER_SIZE + header->extra_size + (uint64_t)header->rows_offset;
}

static inline uint64_t rt_sframe_table_size(const struct rt_sframe_header *header)
{
    return RT_MAX(rt_sframe_rows_at(header) + header->rows_size,
                  rt_sframe_descriptor_at(header, header->function_count));
}

bool rt_sframe_has_magic(const void *bytes, size_t size);

/* Needs RT_SFRAME_HEADER_SIZE bytes that start with the magic number. */
struct rt_sframe_header rt_sframe_read_header(const void *table);
/* Whether the parts of a table of a known version fit in `size` bytes. Sets *field if not. */
const char *rt_sframe_check_extent(const struct rt_sframe_header *header, size_t size,
                                   enum rt_sframe_field *field);

/* Needs a checked table. Sets *rows to a reader of it at the function's first row, or at the damage. */
const char *rt_sframe_read_descriptor(const void *table, const struct rt_sframe_header *header,
                                      uint32_t index, struct rt_sframe_descriptor *descriptor,
                                      struct rt_reader *rows);
const char *rt_sframe_read_row(struct rt_reader *rows, const struct rt_sframe_descriptor *descriptor,
                               struct rt_sframe_words *row);

/* The writers need room, and return the end of what they wrote. */
uint8_t *rt_sframe_write_header(uint8_t *to, const struct rt_sframe_header *header);
uint8_t *rt_sframe_write_descriptor(uint8_t *to, const struct rt_sframe_header *header,
                                    const struct rt_sframe_descriptor *descriptor);
/* The part of a version 3 descriptor that stands before its rows. */
uint8_t *rt_sframe_write_attribute(uint8_t *to, const struct rt_sframe_header *header,
                                   const struct rt_sframe_descriptor *descriptor);
uint8_t *rt_sframe_write_row(uint8_t *to, const struct rt_sframe_header *header, uint8_t function_info,
                             const struct rt_sframe_words *row);

#endif
