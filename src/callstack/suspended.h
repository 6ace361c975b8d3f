/*
 * The frames of a process's suspended fibers and goroutines, and which of them go on after a switch.
 *
 * If the recorder notes stack pointers, a stack is found by those. A processor's trace has only the address
 * at which the thread goes on. So each frame is filed under the address at which it waits, and for each
 * address we keep how many callers all of its frames have in common. Only those are known when one of them
 * goes on.
 */
#ifndef RT_CALLSTACK_SUSPENDED_H
#define RT_CALLSTACK_SUSPENDED_H

#include "callstack/join.h"

struct rt_waiting_frame;

/* A zeroed one is empty. */
struct rt_process_stacks {
    struct rt_map sites;                        /* by the address at which frames wait */
    struct rt_map by_stack_pointer, by_context; /* the innermost frames of stacks that the recorder noted */
    size_t frame_count;
    /* Every suspension since the program started has been seen, so nothing else can go on. */
    bool is_complete;
    /* Some stacks are missing from `sites`, or may come to it after they have already gone on. */
    bool sites_are_partial;
    bool notes_mislead; /* a stack was not found by its stack pointer, though it must be here */
    const struct rt_thread *switching_thread; /* the first that changed stacks */
};

/* A stack on its way to or from here, outermost frame first. */
struct rt_stack_copy {
    struct rt_frame *frames;
    size_t count;
    /* The innermost frame's callee, which is not among the frames: its return address is where it waits. */
    struct rt_frame callee;
    uint64_t stack_pointer, context; /* 0 unless the recorder noted them */
    bool is_goroutine;
};

/* These give false when memory runs out. */
bool rt_suspended_add(struct rt_process_stacks *stacks, const struct rt_stack_copy *stack);

/* Whether a frame waits for a return or a longjmp to this address. */
bool rt_suspended_waits_at(const struct rt_process_stacks *stacks, uint64_t address);

/* Each of these appends the frames that go on to the thread's `resuming`, innermost first; perhaps none. */
bool rt_suspended_take_by_address(struct rt_thread *thread, uint64_t address, uint32_t function);
bool rt_suspended_take_by_note(struct rt_thread *thread, uint64_t address, const struct rt_stack_note *note,
                               bool is_goroutine);
/* The same for a return past the outermost frame, which makes `likely_caller` a better guess than others. */
bool rt_suspended_take_caller(struct rt_thread *thread, uint64_t address, uint32_t function);

void rt_suspended_drop_likely_caller(struct rt_thread *thread);
/* Forgets every frame. The process is then no longer complete. */
void rt_suspended_clear(struct rt_process_stacks *stacks);

#endif
