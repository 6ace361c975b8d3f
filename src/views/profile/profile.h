/* A profile is rows and call paths. A row's whole counts are its own plus those of the paths that lead to it.
 */
#ifndef RT_VIEWS_PROFILE_PROFILE_H
#define RT_VIEWS_PROFILE_PROFILE_H

#include "base/interner.h"
#include "views/profile/paths.h"

/* What the public row has no field for. Neither is ever NULL in a profile. */
struct rt_row_details {
    /* Tells the function from its namesakes. That of an inlined one is "@FILE:LINE", and shown only as
     * needed. */
    const char *qualifier;
    const char *folded_names; /* see rt_write_folded_names() */
};

/* The calls from one row to another. */
struct rt_call_edge {
    uint32_t caller, callee; /* `caller` is RETREAD_NO_PARENT for an outermost frame */
    uint64_t calls, total;
};

struct retread_profile {
    struct retread_profile_options options;
    bool emulated;        /* some of its time includes an emulator's slowdown */
    bool joins_namesakes; /* it is from a shard of version 1, and ignores qualifiers */
    struct rt_interner texts, row_keys;
    RT_ARRAY(struct retread_profile_row) rows; /* in the order of their addition, and without `name` */
    RT_ARRAY(struct rt_row_details) details;   /* by row */
    struct rt_paths paths;                     /* it has its root */
    struct rt_sites *sample_sites;
    bool has_stacks_of_flow;
    struct rt_profile_links *links; /* NULL unless it is one shard's, and only a merger can read it */
    /* For retread_write_call_graph() alone, in place of paths. The first edge stands for none. */
    bool keeps_edges;
    RT_ARRAY(struct rt_call_edge) edges;
    struct rt_map edge_indexes;

    /* Made on demand. */
    bool is_sorted;
    RT_ARRAY(struct retread_profile_row) sorted; /* whole counts; `linker_name` has its qualifier */
    RT_ARRAY(const char *) sorted_folded_names;
    RT_ARRAY(uint32_t) ranks; /* from `rows` to `sorted` */
    size_t named;             /* how many of `sorted` have their name */
    uint64_t total;
    rt_profile_nodes nodes;
};

/*
 * Finds or adds the row with this linker name, path, build id, file, line, inlining and qualifier. The text
 * is copied. False when memory runs out.
 */
bool rt_profile_detailed_row(struct retread_profile *profile, const struct retread_profile_row *like,
                             struct rt_row_details details, uint32_t *row);

/*
 * Adds the other's rows with their counts, and fills in where each went. It leaves out those whose place is
 * RETREAD_NO_PARENT already. False when memory runs out.
 */
bool rt_profile_add_rows(struct retread_profile *profile, const struct retread_profile *other,
                         uint32_t *rows);

/* Finds or adds an edge, and gives its index. 0 when memory runs out. */
uint32_t rt_profile_edge(struct retread_profile *profile, uint32_t caller, uint32_t callee);

/* Fills in `sorted` and `total`, and the names of the first `named` rows. */
enum retread_status rt_profile_sort(struct retread_profile *profile, size_t named,
                                    struct retread_error *error);

#endif
