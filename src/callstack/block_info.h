/* What call stacks need to know of each block, worked out once and kept in eight bytes. */
#ifndef RT_CALLSTACK_BLOCK_INFO_H
#define RT_CALLSTACK_BLOCK_INFO_H

#include "base/util.h"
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

enum rt_fact_flag {
    RT_FACT_ENTRY = 1 << 0,   /* the first of its function */
    RT_FACT_STUB = 1 << 1,    /* it only passes on a call, a jump or a return, and gets no frame */
    RT_FACT_BINDS = 1 << 2,   /* a stub that leads to the dynamic linker's resolver */
    RT_FACT_CONTEXT = 1 << 3, /* it saves or loads the stack pointer */
    RT_FACT_UNNAMED_COLD = 1 << 4,
    RT_FACT_UNBOUNDED = 1 << 5,
    RT_FACT_STRADDLES = 1 << 6, /* it reaches into the next function */
};

enum rt_stack_use {
    RT_STACK_UNUSED,
    RT_STACK_SAVED,    /* as by setjmp */
    RT_STACK_LOADED,   /* as by longjmp, but also after an array of variable size */
    RT_STACK_RESTORED, /* from the frame pointer, by an epilogue */
};

/* The first word alone says where runs end. */
struct rt_fact {
    uint32_t ends_run : 1;   /* the stack may change after it, even if the function stays the same */
    uint32_t starts_run : 1; /* a stub, or a block that straddles */
    uint32_t function : 30;  /* where it starts; 0 until the block has been seen */
    uint8_t instructions;
    uint8_t exit;      /* enum rt_exit */
    uint8_t stack_use; /* enum rt_stack_use */
    uint8_t flags;     /* enum rt_fact_flag */
};

/* A zeroed one is empty. */
struct rt_facts {
    struct rt_functions functions;
    RT_ARRAY(struct rt_fact) by_block;
};

/* `by_block` must reach as far as the block. False when memory runs out. */
bool rt_facts_learn(struct rt_facts *facts, const struct retread_block *block);
void rt_facts_release(struct rt_facts *facts);

/* Whether the code before this block looks like a call of a named function. */
bool rt_block_follows_call(const struct retread_block *block);
/* Whether a process starts there. `binary` may be NULL. */
bool rt_is_entry_point(struct retread_binary *binary, uint64_t offset);

static inline bool rt_block_starts_program(const struct retread_block *block)
{
    return rt_is_entry_point(retread_block_binary(block), block->offset);
}

#endif
