/* The trace compiler: code, its trace and what a decoder should print, from one .ptt file. */
#ifndef RETREAD_COMPILE_H
#define RETREAD_COMPILE_H

#include <retread/base.h>

enum retread_compiled_kind {
    RETREAD_COMPILED_TRACE,
    RETREAD_COMPILED_CODE,
    RETREAD_COMPILED_LISTING,
    RETREAD_COMPILED_SIDEBAND,
    RETREAD_COMPILED_EXPECTATION,
};

struct retread_compiled_file {
    enum retread_compiled_kind kind;
    const char *name; /* without a folder */
    const uint8_t *bytes;
    size_t size;
    uint64_t address; /* of the code's first byte: its `org` */
};

struct retread_compile_options {
    size_t size;
    const char *assembler; /* NULL for yasm, found through PATH */
};

struct retread_compilation;

/* Compiles into memory. A mistake in the source reads "FILE:LINE:COLUMN: cause". `options` may be NULL. */
RETREAD_API enum retread_status retread_compile(const char *path,
                                                const struct retread_compile_options *options,
                                                struct retread_compilation **compilation,
                                                struct retread_error *error);
RETREAD_API void retread_compilation_destroy(struct retread_compilation *compilation);

/*
 * The trace, the code and the listing, each at the index of its kind, then the sideband and the expectations
 * in the order of the source. NULL past the last. A file dies with its compilation.
 */
RETREAD_API const struct retread_compiled_file *
retread_compilation_file(const struct retread_compilation *compilation, size_t index);

/* What the assembler warned of, a line at a time. NULL past the last. */
RETREAD_API const char *retread_compilation_warning(const struct retread_compilation *compilation,
                                                    size_t index);

/* A code label's address, or a directive's offset in its stream. False if there is no such label. */
RETREAD_API bool retread_compilation_label(const struct retread_compilation *compilation, const char *name,
                                           uint64_t *value);

/* Writes the files into an existing folder. None appears unless all could be written. */
RETREAD_API enum retread_status retread_compilation_write(const struct retread_compilation *compilation,
                                                          const char *folder, struct retread_error *error);

#endif
