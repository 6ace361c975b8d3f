/*
 * Profiles. A profile is plain data: it owns its text, and needs no recording once something has been added.
 * Code is matched by its module's build id (without one, by its path) and by its function's name,
 * with the source file where static functions share one.
 */
#ifndef RETREAD_PROFILE_H
#define RETREAD_PROFILE_H

#include <retread/calls.h>

enum retread_profile_detail {
    RETREAD_PROFILE_TOTALS, /* self, total and calls */
    RETREAD_PROFILE_FLAT,   /* self only; by instructions this is far faster */
    RETREAD_PROFILE_STACKS, /* also the tree of call paths */
};

enum retread_profile_unit { RETREAD_BY_FUNCTION, RETREAD_BY_LINE, RETREAD_BY_MODULE };

enum retread_weight {
    RETREAD_WEIGHT_INSTRUCTIONS,
    RETREAD_WEIGHT_TIME,    /* in nanoseconds */
    RETREAD_WEIGHT_SAMPLES, /* only for retread_profile_add_stack() */
};

struct retread_profile_options {
    size_t size;
    enum retread_profile_detail detail;
    enum retread_profile_unit by;
    enum retread_weight weight;
    uint32_t inlined; /* not 0: an inlined function is a row and a frame of its own */
    /*
     * Not 0: it will get one flow, and then only be written as a shard. That shard may then leave the callers
     * at its start for the merger to fill in, which saves decoding the trace before it, unless it
     * `stands_alone`.
     */
    uint32_t for_merger, stands_alone;
};

struct retread_profile;

/* `options` may be NULL. After a failure to add to it, a profile can only be destroyed. */
RETREAD_API enum retread_status retread_profile_create(const struct retread_profile_options *options,
                                                       struct retread_profile **profile,
                                                       struct retread_error *error);
RETREAD_API void retread_profile_destroy(struct retread_profile *profile);

/*
 * Rewinds the flow and adds all of it. By time, a trace without timing packets is RETREAD_ERR_UNSUPPORTED.
 * `calls` may be NULL.
 */
RETREAD_API enum retread_status retread_profile_add_flow(struct retread_profile *profile,
                                                         const struct retread_recording *recording,
                                                         struct retread_flow *flow,
                                                         const struct retread_calls_options *calls,
                                                         struct retread_error *error);

/* Adds a sample, innermost frame first. Its binaries must live until the last sample has been added. */
RETREAD_API enum retread_status retread_profile_add_stack(struct retread_profile *profile,
                                                          const struct retread_location *frames, size_t count,
                                                          uint64_t weight, struct retread_error *error);

/*
 * RETREAD_ERR_MISMATCH unless both were created with the same options, except that `other` may be by line
 * where `profile` is by function, and may have stacks where it has totals.
 */
RETREAD_API enum retread_status retread_profile_merge(struct retread_profile *profile,
                                                      const struct retread_profile *other,
                                                      struct retread_error *error);

struct retread_profile_row {
    const char *name;        /* of the function; by module, the same as `module` */
    const char *linker_name; /* before demangling; both end in "@FILE" if the function has namesakes */
    const char *module;      /* the last part of `path` */
    const char *path;
    const char *build_id; /* in hex; may be empty */
    const char *file;     /* by line, where it is known; else empty */
    uint32_t line;
    bool inlined;
    uint64_t self;
    uint64_t total; /* with its callees; recursion counts once */
    uint64_t calls;
};

/* By falling `self`, then by name. They are valid until the profile changes. */
RETREAD_API enum retread_status retread_profile_rows(struct retread_profile *profile,
                                                     const struct retread_profile_row **rows, size_t *count,
                                                     struct retread_error *error);

#define RETREAD_NO_PARENT UINT32_MAX

/* One call path. */
struct retread_profile_node {
    uint32_t parent; /* an earlier node, or RETREAD_NO_PARENT */
    uint32_t row;    /* an index into retread_profile_rows() */
    uint32_t depth;  /* from 0 */
    uint64_t self, total, calls;
};

/*
 * The call paths, depth first, with siblings in the order of their rows. A path of more than `levels` frames
 * (0: no limit) keeps its outermost ones and its last. Without RETREAD_PROFILE_STACKS, each row with a weight
 * of its own is a path. They are valid until the next call, or until the profile changes.
 */
RETREAD_API enum retread_status retread_profile_tree(struct retread_profile *profile, uint32_t levels,
                                                     const struct retread_profile_node **nodes, size_t *count,
                                                     struct retread_error *error);

enum retread_profile_format {
    RETREAD_PROFILE_TEXT,
    RETREAD_PROFILE_JSON,
    /* These show call paths if the profile has them. */
    RETREAD_PROFILE_FOLDED,
    RETREAD_PROFILE_PPROF,
    RETREAD_PROFILE_CALLGRIND,
};

/* `top` limits the rows of text and JSON; 0 for all. */
RETREAD_API enum retread_status retread_profile_write(struct retread_profile *profile,
                                                      enum retread_profile_format format, size_t top,
                                                      FILE *stream, struct retread_error *error);

/*
 * Writes what RETREAD_PROFILE_CALLGRIND gives for a flow's instructions by line. It keeps no call paths, and
 * so is several times as fast. Rewinds the flow.
 */
RETREAD_API enum retread_status retread_write_call_graph(const struct retread_recording *recording,
                                                         struct retread_flow *flow, FILE *stream,
                                                         struct retread_error *error);

#endif
