/*
 * A mapped part of a stored file, which slides along with its user. Samples with copies of the stack are
 * many, and little of each is needed, so a pread for each would take longer than unwinding it.
 */
#ifndef RT_RECORDING_SPAN_H
#define RT_RECORDING_SPAN_H

#include <stddef.h>
#include <stdint.h>

struct rt_store;

/* A zeroed span is empty. */
struct rt_file_span {
    uint64_t start; /* a place */
    size_t size;
    uint8_t *bytes;
    unsigned misses;
};

/* NULL unless the span holds all the bytes. */
static inline const uint8_t *rt_file_span_find(const struct rt_file_span *span, uint64_t place, size_t size)
{
    uint64_t offset = place - span->start;
    return offset < span->size && size <= span->size - offset ? span->bytes + offset : NULL;
}

/* Tells of a record that is about to be read. If large ones keep lying outside, the span moves there. */
void rt_file_span_follow(struct rt_file_span *span, const struct rt_store *store, uint64_t place,
                         size_t size);
void rt_file_span_release(struct rt_file_span *span);

#endif
