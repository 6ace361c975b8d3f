/* What changed between two runs: their profiles side by side, and the first place where they part. */
#ifndef RETREAD_DIFF_H
#define RETREAD_DIFF_H

#include <retread/profile.h>
#include <retread/traced_stack.h>

enum retread_side { RETREAD_BEFORE, RETREAD_AFTER, RETREAD_SIDES };

enum retread_diff_flag {
    RETREAD_DIFF_BY_PATH = 1 << 0,   /* a row is a call path; the profiles need RETREAD_PROFILE_STACKS */
    RETREAD_DIFF_UNRELATED = 1 << 1, /* compare even the profiles of different programs */
};

struct retread_diff_options {
    size_t size;
    uint32_t flags;
};

/* Each array is by enum retread_side. Where the two sides spell something differently, AFTER's way is given.
 */
struct retread_diff_row {
    const char *name, *module;
    const char *file;             /* by line, where it is known; else empty */
    uint32_t line[RETREAD_SIDES]; /* 0 on a side where the line did not run */
    bool inlined;
    const struct retread_diff_row *caller; /* by path: the path without its last frame, or NULL */
    uint64_t self[RETREAD_SIDES], total[RETREAD_SIDES], calls[RETREAD_SIDES];
};

struct retread_diff_result {
    uint64_t total[RETREAD_SIDES];
    const struct retread_diff_row *const *rows; /* by falling size of the change in `self` */
    size_t row_count;
    const char *warning; /* why the two may be of different programs; else NULL */
};

struct retread_diff;

/*
 * Matches code by its names, so that the profiles may be of different builds. They must have been created
 * with the same options, and are needed only during the call. RETREAD_ERR_MISMATCH if their programs have
 * nothing in common. `options` may be NULL.
 */
RETREAD_API enum retread_status retread_diff_create(struct retread_profile *before,
                                                    struct retread_profile *after,
                                                    const struct retread_diff_options *options,
                                                    struct retread_diff **diff, struct retread_error *error);
RETREAD_API void retread_diff_destroy(struct retread_diff *diff);

RETREAD_API const struct retread_diff_result *retread_diff_result(const struct retread_diff *diff);

enum retread_diff_format {
    RETREAD_DIFF_TEXT, /* only the rows that changed */
    RETREAD_DIFF_JSON,
    RETREAD_DIFF_FOLDED, /* "outer;inner BEFORE AFTER", for flamegraph.pl */
};

/* `top` limits the rows of text and JSON; 0 for all. */
RETREAD_API enum retread_status retread_diff_write(const struct retread_diff *diff,
                                                   enum retread_diff_format format, size_t top, FILE *stream,
                                                   struct retread_error *error);

struct retread_divergence_options {
    size_t size;
    /*
     * Compare only the code of these modules, each given by its path or the last part of that. Without any,
     * all code but the system's: the C library takes other paths whenever a string has another length or
     * address.
     */
    const char *const *modules;
    size_t module_count;
    const char *source_folder; /* where to look for source files first; may be NULL */
};

/* One run, just after the two have parted. */
struct retread_divergent_run {
    int32_t tid;
    uint64_t instructions; /* that the thread had run, in all of its code */
    uint64_t time;         /* 0 if the trace has none */
    bool ends;             /* it ran no more of the compared code; else it goes on at `next` */
    bool taken;            /* for a conditional branch */
    struct retread_quoted_place next;
};

struct retread_divergence_result {
    uint64_t compared;             /* instructions that were the same, in all threads */
    size_t threads[RETREAD_SIDES]; /* they are paired in the order of their ids */
    size_t parting_threads;        /* if it is 0, so is all that follows */

    /* Of the pair that parted first, by AFTER's clock. */
    bool has_last;                    /* false if the two differ from their first instruction on */
    struct retread_quoted_place last; /* the last instruction that they have in common */
    const char *text;                 /* its disassembly */
    uint8_t branch;                   /* enum retread_branch */
    uint64_t occurrence;              /* how often the thread had run it by then, from 1 */
    bool follows_gap;                 /* trace is missing there, so the runs themselves may not differ */
    struct retread_traced_stack stack;
    struct retread_divergent_run runs[RETREAD_SIDES];
};

struct retread_divergence;

/*
 * Finds where two runs of one build first part, whatever their load addresses. It rewinds both flows, which
 * must outlive the result. RETREAD_ERR_MISMATCH if they are of different builds or programs. `options` may be
 * NULL.
 */
RETREAD_API enum retread_status retread_divergence_find(struct retread_flow *before,
                                                        struct retread_flow *after,
                                                        const struct retread_divergence_options *options,
                                                        struct retread_divergence **divergence,
                                                        struct retread_error *error);
RETREAD_API void retread_divergence_destroy(struct retread_divergence *divergence);

RETREAD_API const struct retread_divergence_result *
retread_divergence_result(const struct retread_divergence *divergence);

/* As text or as JSON. */
RETREAD_API enum retread_status retread_divergence_write(const struct retread_divergence *divergence,
                                                         enum retread_diff_format format, FILE *stream,
                                                         struct retread_error *error);

#endif
