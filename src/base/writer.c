#include "base/writer.h"

#include "base/error.h"

#include <errno.h>
#include <stdarg.h>

enum { STREAM_BUFFER_SIZE = 128 << 10, FIRST_MEMORY_SIZE = 256, USUAL_FORMATTED_SIZE = 128 };

/* Leaving no room sends every later write to rt_writer_make_room(), which refuses it. */
static void fail(struct rt_writer *writer, int failure)
{
    writer->failure = writer->failure ?: failure;
    writer->next = writer->end = writer->start;
}

bool rt_writer_require(struct rt_writer *writer, bool allocated)
{
    if (!allocated)
        fail(writer, ENOMEM);
    return !writer->failure;
}

static void flush(struct rt_writer *writer)
{
    size_t size = rt_writer_size(writer);

    if (!writer->stream || !size)
        return;
    writer->next = writer->start;
    errno = 0;
    if (fwrite(writer->start, 1, size, writer->stream) < size)
        fail(writer, errno ?: EIO);
}

char *rt_writer_make_room(struct rt_writer *writer, size_t size)
{
    flush(writer);
    if (!rt_writer_require(writer, size < SIZE_MAX / 4))
        return NULL;

    size_t used = rt_writer_size(writer);
    if ((uintptr_t)writer->end - (uintptr_t)writer->next > size)
        return writer->next;
    size_t capacity = 2 * used + size + (writer->stream ? STREAM_BUFFER_SIZE : FIRST_MEMORY_SIZE);
    char *larger = realloc(writer->start, capacity);
    if (!larger) {
        fail(writer, ENOMEM);
        return NULL;
    }
    writer->start = larger;
    writer->end = larger + capacity;
    return writer->next = larger + used;
}

const char *rt_writer_text(struct rt_writer *writer)
{
    char *end = rt_writer_room(writer, 1);

    if (!end)
        return NULL;
    *end = '\0';
    return writer->start;
}

void rt_writer_release(struct rt_writer *writer)
{
    free(writer->start);
    *writer = (struct rt_writer){ writer->stream };
}

enum retread_status rt_writer_finish(struct rt_writer *writer, const char *what, struct retread_error *error)
{
    flush(writer);
    int failure = writer->failure;
    rt_writer_release(writer);
    if (failure == ENOMEM)
        return rt_fail_memory(error);
    errno = failure;
    return failure ? rt_fail_errno(error, "cannot write %s", what) : RETREAD_OK;
}

void rt_write_format(struct rt_writer *writer, const char *format, ...)
{
    size_t needed = USUAL_FORMATTED_SIZE;

    for (char *at; (at = rt_writer_room(writer, needed));) {
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf(at, needed + 1, format, arguments);
        va_end(arguments);
        if (!rt_writer_require(writer, length >= 0))
            return;
        if ((size_t)length <= needed) {
            writer->next += length;
            return;
        }
        needed = length;
    }
}

void rt_write_decimal(struct rt_writer *writer, uint64_t value)
{
    char *at = rt_writer_room(writer, RT_LONGEST_NUMBER);
    if (at)
        writer->next = rt_put_decimal(at, value);
}

void rt_write_hex(struct rt_writer *writer, uint64_t value)
{
    char *at = rt_writer_room(writer, RT_LONGEST_NUMBER);
    if (at)
        writer->next = rt_put_hex(at, value);
}

void rt_write_spaces(struct rt_writer *writer, int count)
{
    char *at = count > 0 ? rt_writer_room(writer, count) : NULL;
    if (at)
        writer->next = (char *)memset(at, ' ', count) + count;
}
