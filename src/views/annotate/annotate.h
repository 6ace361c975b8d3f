/* An annotation's insides. */
#ifndef RT_VIEWS_ANNOTATE_ANNOTATE_H
#define RT_VIEWS_ANNOTATE_ANNOTATE_H

#include "symbolize/quoted_place.h"
#include "views/instructions/instructions.h"

#include <retread/annotate.h>

struct retread_annotation {
    RT_ARRAY(struct retread_annotated_function) functions;
    uint64_t total; /* instructions, of all code */
    struct rt_places places;
    struct rt_arena arena;
};

/*
 * Finds the instructions that the options ask for, in order of function and offset. *inlined_name is set if
 * they are inlined copies. The caller releases the list even after a failure.
 */
enum retread_status rt_choose_instructions(struct retread_annotation *annotation,
                                           const struct retread_counts *counts,
                                           const struct retread_annotation_options *options,
                                           struct rt_instructions *chosen, const char **inlined_name,
                                           struct retread_error *error);

/* Adds up a function's instructions by source line. False when memory runs out. */
bool rt_annotate_lines(struct retread_annotation *annotation, struct retread_annotated_function *function);

#endif
