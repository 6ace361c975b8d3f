/*
 * Reducing a chunk, on a worker. Most calls return within their chunk, to the address that they pushed, and
 * need no history. The worker turns those into a list of operations. All else is left for the join, as
 * fragments.
 */
#ifndef RT_CALLSTACK_REDUCE_H
#define RT_CALLSTACK_REDUCE_H

#include "callstack/runs.h"

/* A block to which control has come. */
struct rt_arrival {
    const struct retread_block *block;
    uint64_t address;
    struct rt_block_info info;
};

/*
 * A mark, or code that runs at one level of the stack, with the plain calls that open and close within it.
 * The rules see only how control comes to that code and how it leaves.
 */
struct rt_fragment {
    uint32_t mark; /* itself, or the one that its code follows */
    bool is_mark;
    bool has_straddle_op;
    uint32_t anchor;
    uint32_t position, end_position, run, end_run, op, end_op;
    uint64_t time, end_time;
    struct rt_arrival arrival;
    /* Its last block, apart from stubs that follow from `stub_run` on. */
    uint32_t stub_run;
    struct rt_block_info last_info;
    const struct retread_block *last;
    uint64_t end_address;
};

struct rt_reduced_chunk {
    RT_ARRAY(struct rt_stack_op) ops;
    RT_ARRAY(struct rt_fragment) fragments; /* these are the chunk's items for the merge */
    size_t depth;                           /* no fragment has more plain calls open at once */
};

static inline size_t rt_reduced_depth(const struct rt_chunk *chunk)
{
    return ((const struct rt_reduced_chunk *)chunk->reduced)->depth;
}

/* One worker's. Zero it, and call rt_reducer_init(). */
struct rt_reducer {
    struct rt_stack_cutter cutter;
    const struct rt_code *code;
    bool settles_nothing; /* every transfer goes to the rules, against which the plain ones are tested */
    RT_ARRAY(struct rt_plain_frame) frames;
};

void rt_reducer_init(struct rt_reducer *reducer, struct rt_shared_block_infos *shared,
                     const struct rt_code *code, bool settles_nothing);
void rt_reducer_release(struct rt_reducer *reducer);

/* False when memory runs out. */
bool rt_reduce(struct rt_reducer *reducer, struct rt_chunk *chunk);
void rt_reduced_chunk_free(void *reduced);

#endif
