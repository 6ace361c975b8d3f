/*
 * A walk is a short sequence of blocks that ran one after the other, all in one unit. The memo works each
 * walk out once, and a decoded chunk only points to it.
 */
#ifndef RT_FLOW_FAST_WALK_H
#define RT_FLOW_FAST_WALK_H

#include "flow/code/code.h"

enum {
    RT_WALK_MOST_BLOCKS = 64,
    RT_WALK_MOST_TRANSFERS = 3, /* calls and returns before its last block, in a memo for stacks */
    RT_WALK_SUMMARY_SIZE = 96,  /* see struct rt_run_cutter */
    /* An amount of trace is one number: the TIPs, shifted left by this, plus the TNT bits. */
    RT_TIP_SHIFT = 18,
    RT_NEEDS_TRACE = 0x80, /* see rt_walk_lengths() */
};

/* Consecutive blocks of a walk. For call stacks, a walk is cut into runs wherever the stack may change. */
struct rt_run {
    /* These four are filled in and read only by whoever cuts the runs. */
    uint32_t function;
    uint32_t start;      /* the low half of its offset */
    uint32_t last_block; /* an id */
    uint8_t kind;

    uint8_t first_block : 6;
    uint8_t is_last : 1;
    uint8_t is_far : 1; /* the cutter's too: its offset needs more than 32 bits */
    uint16_t instructions : 10;
    uint16_t index : 6; /* among the walk's runs */
};

_Static_assert(sizeof(struct rt_run) == 16, "four runs are one cache line");

/* The range of a walk that the stepper has decoded. */
#define RT_NO_RANGE UINT32_MAX

/* After the runs come an exit id for each block and, if there are any runs, a length for each block. */
struct rt_walk {
    uint32_t range;      /* the index of the unit's code ids in the memo, or RT_NO_RANGE */
    uint32_t trace_used; /* see RT_TIP_SHIFT */
    uint32_t instructions;
    uint8_t block_count, run_count;
    uint8_t traced_branches; /* those that used a TNT bit or a TIP */
    bool defers_tip;         /* its TIP came after the TNT bits of later branches */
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

static inline const struct retread_block *rt_run_first_block(const struct rt_code *code,
                                                             const struct rt_run *run)
{
    return rt_block_of_exit(code, rt_walk_exits(rt_walk_of_run(run))[run->first_block]);
}

/* Only for a run that a cutter has made. */
static inline const struct retread_block *rt_run_last_block(const struct rt_code *code,
                                                            const struct rt_run *run)
{
    return &rt_code_block(code, run->last_block)->shown;
}

/* What these give must depend on the blocks alone. */
struct rt_run_cutter {
    /*
     * Cuts blocks into runs: fills in `first_block` and its own fields of each, and returns their number, or
     * 0 when memory runs out.
     */
    size_t (*cut)(struct rt_run_cutter *cutter, const struct retread_block *const *blocks, size_t count,
                  struct rt_run *runs);
    /* Fills in the RT_WALK_SUMMARY_SIZE bytes before a finished walk, which are the cutter's own. */
    void (*summarize)(struct rt_walk *walk, struct rt_code_writer *writer);
};

#endif
