/*
 * A walk is a short sequence of blocks that ran one after the other, all in one unit. The memo works each
 * walk out once, and a decoded chunk only points to it.
 */
#ifndef RT_FLOW_FAST_WALK_H
#define RT_FLOW_FAST_WALK_H

#include "flow/code/code.h"

enum {
    RT_WALK_MOST_BLOCKS = 64,
    RT_WALK_USUAL_RUNS = 4,
    /* An amount of trace is one number: the TIPs, shifted left by this, plus the TNT bits. */
    RT_TIP_SHIFT = 18,
    RT_NEEDS_TRACE = 0x80, /* see rt_walk_lengths() */
};

/* Consecutive blocks of a walk. For call stacks, a walk is cut into runs wherever the stack may change. */
struct rt_run {
    /* These four are filled in and read only by whoever cuts the runs. */
    uint32_t function;
    uint32_t start, end; /* the low halves of its offsets */
    uint8_t kind;

    uint8_t first_block : 6;
    uint8_t is_last : 1;
    uint8_t is_far : 1; /* the cutter's too: its offsets need more than 32 bits */
    uint16_t instructions : 10;
    uint16_t index : 6; /* among the walk's runs */
};

_Static_assert(sizeof(struct rt_run) == 16, "four runs are one cache line");

/* After the runs come an exit id for each block and, if there are any runs, a length for each block. */
struct rt_walk {
    uint32_t range;      /* the index of the unit's code ids in the memo */
    uint32_t trace_used; /* see RT_TIP_SHIFT */
    uint16_t instructions;
    uint8_t block_count, run_count;
    uint8_t traced_branches; /* those that used a TNT bit or a TIP */
    bool is_unusual;         /* it has more than RT_WALK_USUAL_RUNS, or its last block needs no trace */
    uint16_t direct_instructions : 15; /* after its last branch that used the trace */
    uint16_t defers_tip : 1;           /* its TIP came after the TNT bits of later branches */
    struct rt_run runs[];
};

static inline const struct rt_walk *rt_walk_of_run(const struct rt_run *run)
{
    return (const struct rt_walk *)(run - run->index) - 1;
}

static inline const uint32_t *rt_walk_exits(const struct rt_walk *walk)
{
    return (const uint32_t *)(walk->runs + walk->run_count);
}

/* For each block: its number of instructions, plus RT_NEEDS_TRACE if it ends in a branch that does. */
static inline const uint8_t *rt_walk_lengths(const struct rt_walk *walk)
{
    return (const uint8_t *)(rt_walk_exits(walk) + walk->block_count);
}

/* The exit ids of a run's blocks. */
static inline const uint32_t *rt_run_exits(const struct rt_run *run, size_t *count)
{
    const struct rt_walk *walk = rt_walk_of_run(run);
    *count = (run->is_last ? walk->block_count : run[1].first_block) - run->first_block;
    return rt_walk_exits(walk) + run->first_block;
}

static inline const struct retread_block *rt_block_of_exit(const struct rt_code *code, uint32_t exit)
{
    return &rt_code_block(code, exit / 2)->shown;
}

/*
 * Cuts blocks into runs: fills in `first_block` and its own fields of each, and returns their number, or 0
 * when memory runs out. The result must depend on the blocks alone.
 */
struct rt_run_cutter {
    size_t (*cut)(struct rt_run_cutter *cutter, const struct retread_block *const *blocks, size_t count,
                  struct rt_run *runs);
};

#endif
