/* Counts edges in a fuzzer's bitmap, for blocks from a stepper and for walks from a lane. */
#ifndef RT_VIEWS_BITMAP_EDGES_H
#define RT_VIEWS_BITMAP_EDGES_H

#include "base/map.h"
#include "flow/fast/lane.h"

/*
 * The start of an edge: a hash of the end of the block that ran last, shifted left by one. The low bit says
 * that the trace decided where that block went. Without it, the next block ends no edge.
 */
typedef uint64_t rt_edge_source;

/* What is known of one of the memo's walks. */
struct rt_walk_edges {
    uint64_t start;        /* of its first block, as an edge's target */
    rt_edge_source source; /* after its last block */
    uint32_t runs;         /* whose inner edges are not yet in the bitmap */
    uint32_t first_inner;  /* in `inner_edges`; they go up to the next walk's */
};

/* Zero it, and set `code`. */
struct rt_edge_counter {
    const struct rt_code *code;
    uint8_t *bitmap;
    uint32_t mask;
    uint64_t edges; /* that have been counted */

    struct rt_map salts; /* by binary */
    const struct retread_binary *last_binary;
    uint64_t last_salt;

    RT_ARRAY(struct rt_walk_edges) walks; /* by their index in the memo */
    RT_ARRAY(uint32_t) inner_edges;       /* hashes of the edges between the blocks of each walk */
    RT_ARRAY(uint32_t) pending;           /* the walks whose `runs` are not 0 */
    uint64_t pending_runs;
    bool omits_pending; /* `pending` lists only some of them */
};

/* These two move `source` on, and give false when memory runs out. The memo has no other user. */
bool rt_count_edge_to_block(struct rt_edge_counter *counter, rt_edge_source *source,
                            const struct rt_block *block);
bool rt_count_edges_of_walks(struct rt_edge_counter *counter, rt_edge_source *source,
                             const struct rt_memo_user *memo, const uint32_t *walks, size_t count);

/* Brings the bitmap and `edges` up to date. */
void rt_edge_counter_flush(struct rt_edge_counter *counter);
/* Due after a flush, when the memo is replaced. */
void rt_edge_counter_forget_walks(struct rt_edge_counter *counter);
void rt_edge_counter_release(struct rt_edge_counter *counter);

#endif
