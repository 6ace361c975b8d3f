/*
 * Profiles for optimizers: the exact counts of one module, in the forms that clang, gcc and BOLT read. Such a
 * profile is plain data: it owns its text, and needs no recording once something has been added.
 */
#ifndef RETREAD_PGO_H
#define RETREAD_PGO_H

#include <retread/flow.h>

#include <stdio.h>

struct retread_pgo_options {
    size_t size;
    /* Its path, or the last part of that. NULL for the recording's program, if it has only one. */
    const char *module;
};

struct retread_pgo;

/* `options` may be NULL. After a failure to add to it, a profile can only be destroyed. */
RETREAD_API enum retread_status retread_pgo_create(const struct retread_pgo_options *options,
                                                   struct retread_pgo **pgo, struct retread_error *error);
RETREAD_API void retread_pgo_destroy(struct retread_pgo *pgo);

/*
 * Rewinds the flow and adds all of it. The flow needs RETREAD_FLOW_EDGES. This and the next function give
 * RETREAD_ERR_MISMATCH for another build of the module than was added before.
 */
RETREAD_API enum retread_status retread_pgo_add_flow(struct retread_pgo *pgo, struct retread_flow *flow,
                                                     struct retread_error *error);
RETREAD_API enum retread_status retread_pgo_merge(struct retread_pgo *pgo, const struct retread_pgo *other,
                                                  struct retread_error *error);

enum retread_pgo_format {
    RETREAD_PGO_LLVM, /* for clang -fprofile-sample-use */
    RETREAD_PGO_GCC,  /* for gcc -fauto-profile */
    RETREAD_PGO_BOLT, /* for perf2bolt --pa */
};

/* What makes the profile less useful in this format, and the remedy; else NULL. The text is static. */
RETREAD_API const char *retread_pgo_warning(const struct retread_pgo *pgo, enum retread_pgo_format format);

/* RETREAD_ERR_NOT_FOUND if none of the module's code ran, or if a compiler's format would have no line. */
RETREAD_API enum retread_status retread_pgo_write(const struct retread_pgo *pgo,
                                                  enum retread_pgo_format format, FILE *stream,
                                                  struct retread_error *error);

#endif
