/*
 * What call stacks keep in the memo: how a walk is cut into runs, and a summary of what it does to a stack.
 * Both are worked out once for each walk.
 */
#ifndef RT_CALLSTACK_RUNS_H
#define RT_CALLSTACK_RUNS_H

#include "callstack/block_info.h"
#include "flow/fast/chunk.h"

enum rt_stack_op_kind {
    RT_OP_RUN_IN, /* code of another function runs, with no frame of its own; or the frame's own code again */
    RT_OP_CALL,
    RT_OP_LEAVE,
    RT_OP_TAIL_CALL,
    RT_OP_STRADDLE, /* one block runs that reaches into the next function */
};

enum { RT_OP_KIND_BITS = 3 };

/* It happens just before a run. */
struct rt_stack_op {
    uint32_t position;
    uint32_t kind : RT_OP_KIND_BITS, run : 32 - RT_OP_KIND_BITS;
    uint32_t function; /* of that run */
};

_Static_assert(2ULL * RT_CHUNK_MOST_WALKS * RT_RUNS_A_WALK <= 1 << (32 - RT_OP_KIND_BITS),
               "a run's number fits");

/* The bits of a run's `kind`. The first two are also the operations that a plain transfer gives. */
enum {
    /* How control leaves its last block, if not by a direct jump. */
    RT_RUN_CALLS = RT_OP_CALL,
    RT_RUN_RETURNS = RT_OP_LEAVE,
    RT_RUN_JUMPS_INDIRECTLY = 1 << 2,
    RT_RUN_TRANSFER = RT_RUN_CALLS | RT_RUN_RETURNS,
    RT_RUN_EXIT = RT_RUN_TRANSFER | RT_RUN_JUMPS_INDIRECTLY,

    RT_RUN_IS_STUB = 1 << 3,
    RT_RUN_STRADDLES = 1 << 4,
    RT_RUN_IS_SPECIAL = 1 << 5, /* the rules must see its last block */
    RT_RUN_IS_UNUSUAL = RT_RUN_IS_STUB | RT_RUN_STRADDLES | RT_RUN_IS_SPECIAL,

    RT_RUN_IS_ENTRY = 1 << 6,
    RT_RUN_IN_UNNAMED_COLD_PART = 1 << 7,
};

/* Whether a run only passes on a call, a jump or a return. */
static inline bool rt_run_is_stub(const struct rt_run *run)
{
    return run->kind & RT_RUN_IS_STUB;
}

/* A stub that only jumps. */
static inline bool rt_run_is_plain_stub(const struct rt_run *run)
{
    return (run->kind & (RT_RUN_IS_UNUSUAL | RT_RUN_TRANSFER)) == RT_RUN_IS_STUB;
}

/* A frame that opens within a chunk. */
struct rt_plain_frame {
    uint32_t return_block; /* the id of the block after its call, or one of the values below */
    uint32_t op;           /* the one that opens it, in bytes from the chunk's first */
};

RT_INLINE struct rt_stack_op *rt_op_at(struct rt_stack_op *ops, size_t bytes)
{
    return (struct rt_stack_op *)((char *)ops + bytes);
}

/* No block and no function has one of these ids. */
enum {
    RT_NO_CALL,                     /* the frame of a tail call */
    RT_NO_RETURN_BLOCK = INT32_MAX, /* no code follows the call in its unit */
    RT_NOT_PLAIN = INT32_MAX - 1,
};

/* For a run that ends in a call. */
static inline uint32_t rt_run_return_block(const struct rt_code *code, const struct rt_run *run)
{
    const struct rt_block *next = rt_block_link(rt_code_block(code, run->last_block), RT_LINK_FOLLOWING);
    return next ? next->shown.id : RT_NO_RETURN_BLOCK;
}

/*
 * A walk is plain if it has only calls, perhaps through stubs, returns to where those calls were made, and
 * jumps within a function. The reducer then takes it as a whole, by copying from its summary.
 */
struct rt_walk_summary {
    /*
     * By the transfer that leads to it, what the walk before must have left above the top frame: for a jump,
     * its first function; for a call, 0; for a return, its first block. All are RT_NOT_PLAIN if it is not
     * plain.
     */
    uint32_t arrivals[3];
    uint8_t ops_size;    /* in bytes */
    uint8_t transfer;    /* with which it ends: RT_RUN_CALLS, RT_RUN_RETURNS, or 0 for a jump */
    int8_t depth_change; /* which counts that transfer too */
    /*
     * The frames that it leaves open, and then what the next walk's `arrivals` is compared with. After a
     * return, that is the frame which has just closed.
     */
    struct rt_plain_frame frames[RT_MEMO_MOST_PUSHES + 1];
    /*
     * Those between its runs, and that of the transfer at its end, whose function the next walk fills in.
     * Positions, runs and a frame's `op` count from the walk's start.
     */
    struct rt_stack_op ops[RT_WALK_MOST_TRANSFERS + 1];
};

_Static_assert(sizeof(struct rt_walk_summary) == RT_WALK_SUMMARY_SIZE, "the memo leaves room for it");

static inline struct rt_walk_summary *rt_summary_of(const struct rt_walk *walk)
{
    return (struct rt_walk_summary *)walk - 1;
}

/* One worker's. */
struct rt_stack_cutter {
    struct rt_run_cutter cutter;
    struct rt_block_infos block_infos;
};

void rt_stack_cutter_init(struct rt_stack_cutter *cutter, struct rt_shared_block_infos *shared);

#endif
