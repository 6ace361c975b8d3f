/*
 * Coverage: which code ran, and which never did. It is plain data: it owns its text, and needs no recording
 * once something has been added. Code is matched by its module's build id (without one, by its path and
 * contents) and by its offset in the file. For a fuzzer, see bitmap.h.
 */
#ifndef RETREAD_COVERAGE_H
#define RETREAD_COVERAGE_H

#include <retread/flow.h>

#include <stdio.h>

enum retread_coverage_detail {
    RETREAD_COVERAGE_SOURCE, /* also every function, line and branch of each module that ran */
    RETREAD_COVERAGE_CODE,   /* only the blocks and edges that ran; far faster */
};

struct retread_coverage_options {
    size_t size;
    enum retread_coverage_detail detail;
    /* Keep only the code of these modules, each given by its path or the last part of that. */
    const char *const *modules;
    size_t module_count;
};

struct retread_coverage;

/* `options` may be NULL. After a failure to add to it, a coverage can only be destroyed. */
RETREAD_API enum retread_status retread_coverage_create(const struct retread_coverage_options *options,
                                                        struct retread_coverage **coverage,
                                                        struct retread_error *error);
RETREAD_API void retread_coverage_destroy(struct retread_coverage *coverage);

/* Rewinds the flow and adds all of it. Indirect edges need a flow with RETREAD_FLOW_EDGES. */
RETREAD_API enum retread_status retread_coverage_add_flow(struct retread_coverage *coverage,
                                                          struct retread_flow *flow,
                                                          struct retread_error *error);

/* RETREAD_ERR_MISMATCH unless both have the same detail. */
RETREAD_API enum retread_status retread_coverage_merge(struct retread_coverage *coverage,
                                                       const struct retread_coverage *other,
                                                       struct retread_error *error);

enum retread_coverage_format {
    /* These two need RETREAD_COVERAGE_SOURCE. */
    RETREAD_COVERAGE_TEXT,
    RETREAD_COVERAGE_LCOV,
    RETREAD_COVERAGE_DRCOV,
    RETREAD_COVERAGE_EDGES,
    RETREAD_COVERAGE_JSON, /* it also needs RETREAD_COVERAGE_SOURCE */
};

/* The sums over the source files that are listed. A conditional jump is two branches. */
struct retread_coverage_totals {
    uint64_t functions_covered, functions;
    uint64_t lines_covered, lines;
    uint64_t branches_covered, branches;
};

struct retread_coverage_view {
    size_t size;
    enum retread_coverage_format format;
    /* Asked once for each source file whether to list it. May be NULL. */
    bool (*keeps_source)(void *context, const char *path);
    void *context;
    struct retread_coverage_totals *totals; /* filled in by text, lcov and JSON; may be NULL */
    /*
     * Leave out the system's source files, and the lines of the system's programs and libraries unless the
     * options name those. What is left does not depend on which debug files a machine has installed.
     */
    bool skips_system;
};

/*
 * RETREAD_ERR_NOT_FOUND if no code ran in a module that the options name, or if lcov would have no line.
 * `view` may be NULL.
 */
RETREAD_API enum retread_status retread_coverage_write(const struct retread_coverage *coverage,
                                                       const struct retread_coverage_view *view, FILE *stream,
                                                       struct retread_error *error);

#endif
