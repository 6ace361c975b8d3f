/* What one thread has counted. A zeroed tally is empty. */
#ifndef RT_FLOW_FAST_TALLY_H
#define RT_FLOW_FAST_TALLY_H

#include "flow/code/code.h"
#include "flow/gaps.h"

struct rt_edge {
    uint32_t from; /* a block's id */
    struct retread_binary *binary;
    uint64_t offset, runs;
};

struct rt_tally {
    /* By exit: twice a block's id, plus one if its conditional branch was taken. */
    uint64_t *exits;
    size_t exit_capacity;
    RT_ARRAY(struct rt_edge) edges;
    struct rt_map edge_places; /* a hash of each edge, to its index plus one */
    struct rt_map tids;
    struct rt_gap_groups gaps;
    bool out_of_memory; /* it sticks */
};

static inline uint32_t rt_exit_of(const struct retread_block *block, bool taken)
{
    return 2 * block->id + taken;
}

bool rt_tally_grow(struct rt_tally *tally, size_t exit_count);

static inline void rt_tally_add(struct rt_tally *tally, uint32_t exit, uint64_t runs)
{
    if (exit < tally->exit_capacity || rt_tally_grow(tally, (size_t)exit + 1))
        tally->exits[exit] += runs;
}

void rt_tally_add_edge(struct rt_tally *tally, struct rt_edge edge);
void rt_tally_add_thread(struct rt_tally *tally, int32_t tid);

/* Adds `other`, which is then only good for releasing. */
void rt_tally_absorb(struct rt_tally *tally, struct rt_tally *other);
void rt_tally_release(struct rt_tally *tally);

#endif
