/*
 * The buffered writer that every view uses, to a stream or to memory. The first failure is kept and makes all
 * later calls do nothing, so a view writes everything and checks once, with rt_writer_finish().
 */
#ifndef RT_BASE_WRITER_H
#define RT_BASE_WRITER_H

#include "base/util.h"

#include <retread/base.h>

#include <stdio.h>

/* Set `stream` and zero the rest. Without a stream, everything stays in the buffer. */
struct rt_writer {
    FILE *stream;
    char *start, *next, *end;
    int failure;      /* an errno value, or 0 */
    bool needs_comma; /* JSON: the open object or array already has an item */
    bool needs_break; /* JSON: the next item starts a line */
};

/* Flushes and releases the writer. `what` completes the message "cannot write ...". */
enum retread_status rt_writer_finish(struct rt_writer *writer, const char *what, struct retread_error *error);
/* Releases the writer and drops what is buffered. It may follow rt_writer_finish(). */
void rt_writer_release(struct rt_writer *writer);
#define RT_AUTO_WRITER __attribute__((cleanup(rt_writer_release)))

/* Makes the writer fail as out of memory unless `allocated`. Gives whether it is still sound. */
bool rt_writer_require(struct rt_writer *writer, bool allocated);

/* For a writer to memory: the number of bytes at `start`. */
static inline size_t rt_writer_size(const struct rt_writer *writer)
{
    return (uintptr_t)writer->next - (uintptr_t)writer->start;
}

/* For a writer to memory: its text, terminated and valid until the next write. NULL after a failure. */
const char *rt_writer_text(struct rt_writer *writer);

char *rt_writer_make_room(struct rt_writer *writer, size_t size);

/* For hot loops: where `size` bytes may be put; then set `next` to their end. NULL after a failure. */
static inline char *rt_writer_room(struct rt_writer *writer, size_t size)
{
    bool fits = (uintptr_t)writer->end - (uintptr_t)writer->next > size;
    return RT_LIKELY(fits) ? writer->next : rt_writer_make_room(writer, size);
}

/* The rt_put functions fill such room. They write no terminator, and return the end. */
#define RT_PUT_LITERAL(at, literal) ((char *)mempcpy(at, literal, sizeof(literal) - 1))

enum { RT_LONGEST_NUMBER = 20 };

static inline char *rt_put_hex(char *at, uint64_t value)
{
    char *end = at + (67 - __builtin_clzll(value | 1)) / 4;
    for (char *digit = end; digit > at; value >>= 4)
        *--digit = "0123456789abcdef"[value & 15];
    return end;
}

static inline char *rt_put_decimal(char *at, uint64_t value)
{
    char *end = at + 1;
    for (uint64_t power = 10; end - at < RT_LONGEST_NUMBER && value >= power; power *= 10)
        end++;
    for (char *digit = end; digit > at; value /= 10)
        *--digit = (char)('0' + value % 10);
    return end;
}

/* These write their argument as it is, so they are only for the project's own text and for binary data. */
static inline void rt_write(struct rt_writer *writer, const void *bytes, size_t size)
{
    char *at = size ? rt_writer_room(writer, size) : NULL;
    if (at)
        writer->next = mempcpy(at, bytes, size);
}

static inline void rt_write_char(struct rt_writer *writer, char letter)
{
    rt_write(writer, &letter, 1);
}

static inline void rt_write_string(struct rt_writer *writer, const char *text)
{
    rt_write(writer, text, strlen(text));
}

void rt_write_format(struct rt_writer *writer, const char *format, ...) __attribute__((format(printf, 2, 3)));
void rt_write_decimal(struct rt_writer *writer, uint64_t value);
/* In lower case, without "0x". */
void rt_write_hex(struct rt_writer *writer, uint64_t value);
/* Nothing if the count is negative. */
void rt_write_spaces(struct rt_writer *writer, int count);

/* Untrusted text, such as a name or a path: control characters and invalid UTF-8 become \xNN. */
void rt_write_text(struct rt_writer *writer, const char *text);
/* Untrusted text as a quoted JSON string that is also safe inside HTML; NULL is null. It adds no comma. */
void rt_write_quoted(struct rt_writer *writer, const char *text);

/* What one of those two writes, to be freed. NULL when memory runs out. */
char *rt_escaped(void (*write)(struct rt_writer *writer, const char *text), const char *text);

/*
 * JSON without spaces, in which the writer places the commas. `key` is the project's own text, and is NULL
 * for an item of an array or for the outermost value.
 */
void rt_json_begin_object(struct rt_writer *writer, const char *key);
void rt_json_end_object(struct rt_writer *writer);
void rt_json_begin_array(struct rt_writer *writer, const char *key);
void rt_json_end_array(struct rt_writer *writer);
void rt_json_string(struct rt_writer *writer, const char *key, const char *text);
void rt_json_unsigned(struct rt_writer *writer, const char *key, uint64_t value);
void rt_json_signed(struct rt_writer *writer, const char *key, int64_t value);
void rt_json_bool(struct rt_writer *writer, const char *key, bool value);
/* A string such as "0x1f", because many readers keep only 53 bits of a number. */
void rt_json_hex(struct rt_writer *writer, const char *key, uint64_t value);
/* With that many decimals; null if the value is not finite. */
void rt_json_real(struct rt_writer *writer, const char *key, double value, int decimals);
/* The comma and the key alone. The caller then writes the value. */
void rt_json_key(struct rt_writer *writer, const char *key);
/* Puts the next item, or the closing bracket, on a new line. */
void rt_json_break(struct rt_writer *writer);
/* Ends the outermost value with a newline, so that another can follow, as in JSON Lines. */
void rt_json_end_line(struct rt_writer *writer);

#endif
