/* What call stacks need to know of each block, worked out once and kept in eight bytes. */
#ifndef RT_ANALYSIS_FACTS_H
#define RT_ANALYSIS_FACTS_H

#include "analysis/functions.h"
#include "base/util.h"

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
    RT_FACT_ENDS_RUN = 1 << 0,   /* the stack may change after it, even if the function stays the same */
    RT_FACT_STARTS_RUN = 1 << 1, /* a stub, or a block that reaches into the next function */
    RT_FACT_ENTRY = 1 << 2,      /* the first of its function */
    RT_FACT_STUB = 1 << 3,       /* it only passes on a call, a jump or a return, and gets no frame */
    RT_FACT_BINDS = 1 << 4,      /* a stub that leads to the dynamic linker's resolver */
    RT_FACT_CONTEXT = 1 << 5,    /* it saves or loads the stack pointer */
    RT_FACT_UNNAMED_COLD = 1 << 6,
    RT_FACT_UNBOUNDED = 1 << 7,
};

enum rt_stack_use {
    RT_STACK_UNUSED,
    RT_STACK_SAVED,    /* as by setjmp */
    RT_STACK_LOADED,   /* as by longjmp, but also after an array of variable size */
    RT_STACK_RESTORED, /* from the frame pointer, by an epilogue */
};

struct rt_fact {
    uint16_t instructions; /* 0 until the block has been seen */
    uint8_t exit : 5;      /* enum rt_exit */
    uint8_t stack_use : 2; /* enum rt_stack_use */
    uint8_t straddles : 1;
    uint8_t flags;     /* enum rt_fact_flag */
    uint32_t function; /* where it starts */
};

/* A zeroed one is empty. */
struct rt_facts {
    struct rt_functions functions;
    RT_ARRAY(struct rt_fact) by_block;
};

/* False when memory runs out. */
bool rt_facts_learn(struct rt_facts *facts, const struct retread_block *block);
void rt_facts_release(struct rt_facts *facts);

/* Whether the code before this block looks like a call of a named function. */
bool rt_block_follows_call(const struct retread_block *block);
/* Whether a process starts at this block. */
bool rt_block_starts_program(const struct retread_block *block);

#endif
