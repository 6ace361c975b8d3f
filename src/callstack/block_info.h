/* What call stacks need to know of each block, worked out once and kept in eight bytes. */
#ifndef RT_CALLSTACK_BLOCK_INFO_H
#define RT_CALLSTACK_BLOCK_INFO_H

#include "base/util.h"
#include "callstack/stack_use.h"
#include "flow/code/code.h"
#include "symbolize/functions.h"

/* How control leaves a block. */
enum rt_exit {
    RT_EXIT_DIRECT, /* by a direct or conditional jump, or by none */
    RT_EXIT_INDIRECT,
    RT_EXIT_CALL,
    RT_EXIT_RETURN,
    RT_EXIT_SYSTEM_CALL,
    RT_EXIT_SIGRETURN,
};

enum rt_info_flag {
    RT_INFO_ENTRY = 1 << 0, /* the first of its function */
    RT_INFO_STUB = 1 << 1,  /* it only passes on a call, a jump or a return, and gets no frame */
    RT_INFO_BINDS = 1 << 2, /* a stub that leads to the dynamic linker's resolver */
    RT_INFO_STARTS_PROGRAM = 1 << 3,
    RT_INFO_UNNAMED_COLD = 1 << 4, /* in a part that was split from a function which is not known */
    RT_INFO_UNBOUNDED = 1 << 5,    /* in code whose division into functions is not known */
    RT_INFO_STRADDLES = 1 << 6,    /* it reaches into the next function */
};

struct rt_block_info {
    uint32_t ends_run : 1;   /* the stack may change after it, even if the function stays the same */
    uint32_t starts_run : 1; /* a stub, or a block that straddles */
    uint32_t function : 30;  /* where it starts; 0 until the block has been seen */
    uint8_t instructions;
    uint8_t exit;      /* enum rt_exit */
    uint8_t stack_use; /* enum rt_stack_use */
    uint8_t flags;     /* enum rt_info_flag */
};

/* Whether the rules must see the block, even in the middle of plain calls and returns. */
static inline bool rt_block_is_special(struct rt_block_info info)
{
    return info.stack_use || info.exit >= RT_EXIT_SYSTEM_CALL;
}

/* All threads share it. Its slabs are like those of the blocks. */
struct rt_shared_block_infos {
    struct rt_shared_functions functions;
    _Atomic struct rt_block_info *_Atomic slabs[(1ULL << 31) / RT_SLAB_BLOCKS];
    size_t slab_limit; /* no later one is in use; the functions' lock guards it */
};

/* NULL when memory runs out. */
struct rt_shared_block_infos *rt_shared_block_infos_create(void);
void rt_shared_block_infos_destroy(struct rt_shared_block_infos *shared);

/* One thread's access to them. */
struct rt_block_infos {
    struct rt_shared_block_infos *shared;
    struct rt_functions functions;
};

static inline void rt_block_infos_init(struct rt_block_infos *infos, struct rt_shared_block_infos *shared)
{
    *infos = (struct rt_block_infos){ shared, { .shared = &shared->functions } };
}

static inline void rt_block_infos_release(struct rt_block_infos *infos)
{
    rt_functions_release(&infos->functions);
}

struct rt_block_info rt_block_info_compute(struct rt_block_infos *infos, const struct retread_block *block);

RT_INLINE void rt_block_info_prefetch(const struct rt_block_infos *infos, const struct retread_block *block)
{
    _Atomic struct rt_block_info *slab = infos->shared->slabs[block->id / RT_SLAB_BLOCKS];

    if (slab)
        __builtin_prefetch(&slab[block->id % RT_SLAB_BLOCKS]);
}

/* Its function is 0 when memory runs out. */
static inline struct rt_block_info rt_block_info_of(struct rt_block_infos *infos,
                                                    const struct retread_block *block)
{
    _Atomic struct rt_block_info *slab = infos->shared->slabs[block->id / RT_SLAB_BLOCKS];
    struct rt_block_info info = slab ? slab[block->id % RT_SLAB_BLOCKS] : (struct rt_block_info){ 0 };

    return RT_LIKELY(info.function) ? info : rt_block_info_compute(infos, block);
}

/* Whether the code before this block looks like a call of a named function. */
bool rt_block_follows_call(const struct retread_block *block);
/* False if the bytes before this block can be no call of any kind. */
bool rt_block_may_follow_call(const struct retread_block *block);
/* Whether a process starts there. `binary` may be NULL. */
bool rt_is_entry_point(struct retread_binary *binary, uint64_t offset);

static inline bool rt_block_starts_program(const struct retread_block *block)
{
    return rt_is_entry_point(retread_block_binary(block), block->offset);
}

#endif
