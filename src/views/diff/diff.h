/* A diff's insides. */
#ifndef RT_VIEWS_DIFF_DIFF_H
#define RT_VIEWS_DIFF_DIFF_H

#include "base/interner.h"

#include <retread/diff.h>

struct retread_diff {
    struct retread_diff_result result;
    struct retread_profile_options options; /* of both profiles */
    bool by_path, emulated;
    struct rt_interner texts;
    RT_ARRAY(struct retread_diff_row) rows; /* by path, each comes after its caller */
    RT_ARRAY(const struct retread_diff_row *) ranked;
};

/* A row of one side's profile, with the names by which it is matched. Equal texts are the same pointer. */
struct rt_diff_item {
    const struct retread_profile_row *row;
    const char *module; /* the same for a module and its counterpart */
    const char *name;
    const char *file; /* the last part of its path */
    int64_t line;     /* the same for a line and its counterpart; see rt_align_lines() */
    uint32_t index;   /* of `row` in its profile */
};

struct rt_diff_side {
    RT_ARRAY(struct rt_diff_item) items;
};

/*
 * Fills in both sides from the profiles' rows. Unless the programs may be unrelated, it fails if they are,
 * and sets the diff's warning if they might be.
 */
enum retread_status rt_match_names(struct retread_diff *diff,
                                   struct retread_profile *const profiles[RETREAD_SIDES],
                                   bool may_be_unrelated, struct rt_diff_side sides[RETREAD_SIDES],
                                   struct retread_error *error);

/* Gives BEFORE's lines the numbers that they have in AFTER, where an edit has moved them. It sorts the items.
 */
void rt_align_lines(struct rt_diff_side sides[RETREAD_SIDES]);

static inline uint64_t rt_size_of_change(const uint64_t values[RETREAD_SIDES])
{
    uint64_t before = values[RETREAD_BEFORE], after = values[RETREAD_AFTER];
    return after > before ? after - before : before - after;
}

#endif
