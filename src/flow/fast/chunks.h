/*
 * Divides the trace among threads. Each works through a range of its own, since code that ran at about the
 * same time is mostly the same code, and takes half of the largest other one when it runs out.
 */
#ifndef RT_FLOW_FAST_CHUNKS_H
#define RT_FLOW_FAST_CHUNKS_H

#include "flow/flow.h"

struct rt_share {
    size_t stretch;
    uint64_t from, until;
};

struct rt_shares {
    size_t jobs, stretch_count;
    uint64_t *starts; /* of the stretches' places, end to end */
    struct rt_share_range {
        uint64_t next, end;
    } * ranges;
    uint64_t given; /* bytes */
};

/* False when memory runs out. It must be released either way. */
bool rt_shares_init(struct rt_shares *shares, const struct retread_flow *flow, size_t jobs);
void rt_shares_release(struct rt_shares *shares);

/* False when nothing is left. The caller locks. */
bool rt_shares_take(struct rt_shares *shares, size_t job, struct rt_share *share);

#endif
