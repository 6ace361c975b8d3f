/* A function's slowest call beside its median one. */
#ifndef RT_VIEWS_SLOWEST_SLOWEST_H
#define RT_VIEWS_SLOWEST_SLOWEST_H

#include "callstack/walker.h"
#include "views/profile/paths.h"
#include "views/slowest/call_ranking.h"

/* Pairs are indexed by these. */
enum rt_side { RT_SLOWEST, RT_MEDIAN, RT_SIDES };

/* A path of calls below the function, which is itself the first. */
struct rt_callee {
    uint32_t parent, depth, function;
    uint64_t calls[RT_SIDES], total[RT_SIDES];
    uint64_t waited[RT_SIDES]; /* in its own frame, with nothing traced: a system call, say */
};

struct rt_branch {
    const struct retread_block *block; /* that ends in it */
    uint32_t function;
    uint32_t depth; /* the least at which it ran, below the function */
    uint64_t taken[RT_SIDES], not_taken[RT_SIDES];
};

struct rt_comparison {
    struct rt_walker walker;
    uint64_t call_count;
    struct rt_whole_call calls[RT_SIDES]; /* a trace without time is measured in instructions */
    RT_ARRAY(struct rt_callee) callees;   /* depth first, the greatest excess first */
    RT_ARRAY(struct rt_branch)
    branches; /* the conditional ones that went differently, the most telling first */
    /* The last block before the two first went different ways, and where each went; NULL if they did not. */
    const struct retread_block *fork, *after_fork[RT_SIDES];
};

/* Zero the comparison, then set its walker's flow. */
enum retread_status rt_compare_calls(struct rt_comparison *comparison, const char *function,
                                     struct retread_error *error);
void rt_comparison_release(struct rt_comparison *comparison);

/* slowest_choice.c: the first pass. It fills in `call_count` and `calls`. */
struct rt_selection;
enum retread_status rt_choose_calls(struct rt_comparison *comparison, struct rt_selection *selection,
                                    struct retread_error *error);
/* Whether this is a call of the selected function. */
bool rt_is_selected_call(struct rt_walker *walker, struct rt_selection *selection,
                         const struct rt_frame *frame);

/* How much more the slowest call spent there; negative if less. */
static inline int64_t rt_excess(const uint64_t pair[RT_SIDES])
{
    return (int64_t)(pair[RT_SLOWEST] - pair[RT_MEDIAN]);
}

#endif
