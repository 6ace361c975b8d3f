/*
 * The fast path for blocks in order. It takes a plain stepper through TNT, TIP and timing packets, and stops
 * after the last branch that was nothing but usual.
 */
#ifndef RT_FLOW_FAST_FAST_WALK_H
#define RT_FLOW_FAST_FAST_WALK_H

#include "flow/step/stepper.h"

/* Blocks that have one region and one time. */
struct rt_fast_walk_run {
    const struct retread_block **first;
    const struct rt_region *region;
    uint64_t tsc;
};

struct rt_fast_walk {
    /* Both move on as the fast walk fills them. A run ends where the next one starts, and may be empty. */
    const struct retread_block **blocks, **blocks_end;
    struct rt_fast_walk_run *runs, *runs_end;
    /* The fast walk leaves alone a packet that starts at or after the offset, or comes at or after these
     * times.
     */
    uint64_t offset_limit, tsc_limit, coarse_tsc_limit;
};

/* It needs room for more than this many blocks, and for three runs. */
enum { RT_FAST_WALK_MARGIN = 88 };

/* Needs rt_stepper_is_plain(). May do nothing. */
void rt_fast_walk(struct rt_stepper *stepper, struct rt_fast_walk *walk);

#endif
