/* An annotation's insides. */
#ifndef RT_VIEWS_ANNOTATE_ANNOTATE_H
#define RT_VIEWS_ANNOTATE_ANNOTATE_H

#include "symbolize/quoted_place.h"

#include <retread/annotate.h>

struct retread_annotation {
    RT_ARRAY(struct retread_annotated_function) functions;
    uint64_t total; /* instructions, of all code */
    struct rt_places places;
    struct rt_arena arena;
};

/* One instruction of a chosen function. Patched code can have several at one offset. */
struct rt_counted_instruction {
    struct retread_binary *binary;
    uint64_t offset, runs, taken;
    const uint8_t *bytes;
    int32_t displacement; /* of a direct branch */
    uint32_t function;
    uint8_t length, branch, mode;
};

struct rt_counted_instructions {
    RT_ARRAY(struct rt_counted_instruction) all;
};

/*
 * Finds the instructions that the options ask for, in order of function and offset. *inlined_name is set if
 * they are inlined copies. The caller releases the list even after a failure.
 */
enum retread_status rt_choose_instructions(struct retread_annotation *annotation,
                                           const struct retread_counts *counts,
                                           const struct retread_annotation_options *options,
                                           struct rt_counted_instructions *chosen, const char **inlined_name,
                                           struct retread_error *error);

/* Adds up a function's instructions by source line. False when memory runs out. */
bool rt_annotate_lines(struct retread_annotation *annotation, struct retread_annotated_function *function);

/* A copy in the annotation's arena. NULL when memory runs out. */
static inline void *rt_annotation_keep(struct retread_annotation *annotation, const void *bytes, size_t size)
{
    void *copy = rt_arena_alloc(&annotation->arena, RT_MAX(size, (size_t)1));
    return copy && size ? memcpy(copy, bytes, size) : copy;
}

#endif
