/*
 * The bounds-checked reader for untrusted bytes. A read past the end gives zero, stays put and sets `failed`,
 * which sticks: read a whole structure, then check once. `position` is then the place of the failure.
 */
#ifndef RT_BASE_READER_H
#define RT_BASE_READER_H

#include "base/util.h"

#include <stdbool.h>

struct rt_reader {
    const uint8_t *bytes;
    size_t size, position;
    bool big_endian, failed;
};

static inline struct rt_reader rt_reader_of(const void *bytes, size_t size)
{
    return (struct rt_reader){ .bytes = bytes, .size = size };
}

static inline size_t rt_reader_left(const struct rt_reader *reader)
{
    return reader->size - reader->position;
}

static inline bool rt_reader_seek(struct rt_reader *reader, uint64_t position)
{
    reader->failed |= position > reader->size;
    if (!reader->failed)
        reader->position = position;
    return !reader->failed;
}

/* The next `size` bytes, or NULL. */
static inline const uint8_t *rt_read_bytes(struct rt_reader *reader, uint64_t size)
{
    reader->failed |= size > rt_reader_left(reader);
    if (reader->failed || !reader->bytes)
        return NULL;
    reader->position += size;
    return reader->bytes + reader->position - size;
}

/* `size` is 1 to 8. */
static inline uint64_t rt_read_unsigned(struct rt_reader *reader, size_t size)
{
    const uint8_t *bytes = rt_read_bytes(reader, size);
    uint64_t value = bytes ? rt_load(bytes, size) : 0;
    return reader->big_endian ? __builtin_bswap64(value) >> (64 - 8 * size) : value;
}

static inline int64_t rt_read_signed(struct rt_reader *reader, size_t size)
{
    return rt_sign_extend(rt_read_unsigned(reader, size), 8 * size);
}

#define rt_read_u8(reader) ((uint8_t)rt_read_unsigned(reader, 1))
#define rt_read_u16(reader) ((uint16_t)rt_read_unsigned(reader, 2))
#define rt_read_u32(reader) ((uint32_t)rt_read_unsigned(reader, 4))
#define rt_read_u64(reader) rt_read_unsigned(reader, 8)

/* A LEB128 number, as DWARF has them: seven bits to a byte, lowest first. */
static inline uint64_t rt_read_leb(struct rt_reader *reader, bool is_signed)
{
    uint64_t value = 0;

    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = rt_read_u8(reader);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return is_signed && shift + 7 < 64 ? (uint64_t)rt_sign_extend(value, shift + 7) : value;
    }
    reader->failed = true;
    return 0;
}

#define rt_read_uleb(reader) rt_read_leb(reader, false)

/* A string that is terminated within the input, or NULL. */
static inline const char *rt_read_string(struct rt_reader *reader)
{
    size_t left = rt_reader_left(reader);
    size_t length = left ? strnlen((const char *)reader->bytes + reader->position, left) : 0;
    return (const char *)rt_read_bytes(reader, length + 1);
}

#endif
