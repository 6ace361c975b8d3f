/* Recognises, from the code alone, the blocks that save a context or move to another stack. */
#ifndef RT_CALLSTACK_STACK_USE_H
#define RT_CALLSTACK_STACK_USE_H

#include "symbolize/functions.h"

enum { RT_LONGEST_SWITCH = 64 }; /* instructions from loading the stack pointer to the branch */

enum rt_stack_use {
    RT_STACK_UNUSED,
    RT_STACK_SAVED,    /* setjmp or getcontext begins here */
    RT_STACK_RETURNED, /* musl's sigsetjmp goes on here, after its own call of setjmp or after a longjmp */
    /* The others say how the next call, return or indirect jump is to be read. */
    RT_STACK_LOADED,      /* it loads the stack pointer, as longjmp does, but so does the lazy binder */
    RT_STACK_SWAPPED,     /* it keeps the old stack pointer and loads another: a switch between fibers */
    RT_STACK_GO_LEAVE,    /* Go's mcall or morestack moves to the thread's scheduler stack */
    RT_STACK_GO_SCHEDULE, /* Go's morestack turns out to preempt the goroutine, not to grow its stack */
    RT_STACK_GO_RESUME,   /* Go's gogo moves to a goroutine's stack */
};

/* `extent` holds the block's first byte, and `name` is the linker's name of its function. */
enum rt_stack_use rt_stack_use_of(const struct retread_block *block, const struct rt_extent *extent,
                                  const char *name);

/* Whether a linker's name is that function of Go's runtime, with or without the suffix of its ABI. */
bool rt_is_go_runtime_function(const char *name, const char *function);

#endif
