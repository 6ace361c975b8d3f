/* A function's instructions and source lines, with how often each ran and where each branch went. */
#ifndef RETREAD_ANNOTATE_H
#define RETREAD_ANNOTATE_H

#include <retread/flow.h>
#include <retread/quoted_place.h>

#include <stdio.h>

struct retread_annotation_options {
    size_t size;
    const char *function;      /* the linker's name, or the demangled one with or without its parameters */
    const char *module;        /* only in this one, given by its path or the last part of that; may be NULL */
    const char *source_folder; /* where to look for source files first; may be NULL */
    enum retread_syntax syntax;
};

/* One place that a jump or a call went to. */
struct retread_annotated_target {
    struct retread_quoted_place place;
    uint64_t runs;
};

struct retread_annotated_instruction {
    struct retread_quoted_place place;
    const char *text;
    uint64_t runs;
    uint64_t taken; /* of a conditional branch */
    /* By falling count. A direct branch has its one target even if it never ran. Returns have none. */
    const struct retread_annotated_target *targets;
    size_t target_count;
    uint8_t length;
    uint8_t branch; /* enum retread_branch */
};

struct retread_annotated_line {
    const char *file;
    const char *source; /* NULL if the file cannot be read */
    uint32_t number;
    bool has_code;         /* false for a line that only lies between two that have */
    uint64_t runs;         /* of its most frequent instruction */
    uint64_t instructions; /* that ran, in all */
};

struct retread_annotated_function {
    const char *name, *module;
    const char *inlined_in; /* if not NULL, this is only the code that was inlined into that function */
    uint64_t self;          /* instructions that ran */
    /* In order of address, with its cold parts and the code that never ran. */
    const struct retread_annotated_instruction *instructions;
    size_t instruction_count;
    const struct retread_annotated_line *lines; /* by file, its own first, and then by number */
    size_t line_count;
};

struct retread_annotation;

/*
 * `counts` come from retread_flow_count(), and are needed only during the call. Indirect branches have their
 * targets if the flow has RETREAD_FLOW_EDGES. RETREAD_ERR_NOT_FOUND if no such function ran.
 */
RETREAD_API enum retread_status retread_annotation_create(const struct retread_recording *recording,
                                                          const struct retread_counts *counts,
                                                          const struct retread_annotation_options *options,
                                                          struct retread_annotation **annotation,
                                                          struct retread_error *error);
RETREAD_API void retread_annotation_destroy(struct retread_annotation *annotation);

/*
 * By falling `self`; NULL past the last. A name can mean several: overloads, the compiler's clones, and
 * functions of different modules. One that ran only inlined is listed for each function that holds a copy.
 */
RETREAD_API const struct retread_annotated_function *
retread_annotation_function(const struct retread_annotation *annotation, size_t index);

enum retread_annotation_format {
    RETREAD_ANNOTATION_TEXT,
    RETREAD_ANNOTATION_SOURCE, /* the source lines alone */
    RETREAD_ANNOTATION_JSON,
};

RETREAD_API enum retread_status retread_annotation_write(const struct retread_annotation *annotation,
                                                         enum retread_annotation_format format, FILE *stream,
                                                         struct retread_error *error);

#endif
