/* What one thread has counted. A zeroed one is empty. */
#ifndef RT_FLOW_FAST_BLOCK_COUNTS_H
#define RT_FLOW_FAST_BLOCK_COUNTS_H

#include "flow/fast/chunk.h"
#include "flow/gaps.h"

struct rt_block_counts {
    /* By rt_exit_id(). */
    uint64_t *exits;
    size_t exit_capacity;
    RT_ARRAY(struct rt_edge) edges;
    struct rt_map edge_places; /* a hash of each edge, to its index plus one */
    struct rt_map tids;
    struct rt_gap_groups gaps;
    bool out_of_memory; /* once set, it stays set */
};

bool rt_block_counts_grow(struct rt_block_counts *counts, size_t exit_count);

static inline void rt_block_counts_add(struct rt_block_counts *counts, uint32_t exit, uint64_t runs)
{
    if (exit < counts->exit_capacity || rt_block_counts_grow(counts, (size_t)exit + 1))
        counts->exits[exit] += runs;
}

void rt_block_counts_add_edge(struct rt_block_counts *counts, struct rt_edge edge);
void rt_block_counts_add_thread(struct rt_block_counts *counts, int32_t tid);

/* Adds `other`, which is then only good for releasing. */
void rt_block_counts_absorb(struct rt_block_counts *counts, struct rt_block_counts *other);
void rt_block_counts_release(struct rt_block_counts *counts);

#endif
