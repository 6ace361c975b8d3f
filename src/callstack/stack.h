/* One thread's stack: how frames open and close. stack.c moves them; transfers.c and landing.c decide. */
#ifndef RT_CALLSTACK_STACK_H
#define RT_CALLSTACK_STACK_H

#include "callstack/walker.h"

/* The block at which control has arrived. */
struct rt_arrival {
    const struct retread_block *block;
    uint64_t address;
    struct rt_block_info info;
};

/* Makes room for one more frame, and begins a stack if there is none. */
bool rt_stack_prepare(struct rt_thread *thread);

/* A new top frame, to be filled in and then announced. NULL after a failure. */
RT_INLINE struct rt_frame *rt_stack_grow(struct rt_thread *thread)
{
    if (RT_UNLIKELY(thread->frames.count == thread->frames.capacity || !thread->stack_id) &&
        !rt_stack_prepare(thread))
        return NULL;
    return &thread->frames.items[thread->frames.count++];
}

/* `observer` is the walker's, or a constant copy of it. */
RT_INLINE void rt_stack_announce(struct rt_thread *thread, struct rt_frame *top, uint64_t offset,
                                 const struct rt_observer *observer)
{
    if (observer->enter)
        observer->enter(thread->walker->context, thread, top, offset);
}

/* `ending` is a flag that says how, or 0 for a return. */
RT_INLINE void rt_stack_pop_for(struct rt_thread *thread, unsigned ending, const struct rt_observer *observer)
{
    struct rt_frame *top = rt_top(thread);
    if (ending)
        top->flags |= ending;
    if (observer->leave)
        observer->leave(thread->walker->context, thread, top);
    thread->frames.count--;
}

RT_INLINE void rt_stack_push(struct rt_thread *thread, struct rt_frame frame, uint64_t offset)
{
    struct rt_frame *top = rt_stack_grow(thread);
    if (!top)
        return;
    *top = frame;
    rt_stack_announce(thread, top, offset, &thread->walker->observer);
}

/* In place: a copy of a frame that has just been filled in would wait for every store. */
RT_INLINE void rt_stack_open_for(struct rt_thread *thread, uint64_t return_address, unsigned flags,
                                 uint32_t function, uint64_t offset, const struct rt_observer *observer)
{
    struct rt_frame *top = rt_stack_grow(thread);
    if (!top)
        return;
    *top = (struct rt_frame){ return_address, .flags = flags, .function = function };
    rt_stack_announce(thread, top, offset, observer);
}

static inline void rt_stack_open(struct rt_thread *thread, const struct rt_arrival *arrival, unsigned flags,
                                 uint64_t return_address)
{
    flags |= arrival->info.flags & RT_INFO_STUB || thread->transfer.binds ? RT_FRAME_FORWARDS : 0;
    rt_stack_open_for(thread, return_address, flags, arrival->info.function, arrival->block->offset,
                      &thread->walker->observer);
}

static inline void rt_stack_cut(struct rt_thread *thread, size_t depth, unsigned ending)
{
    while (rt_depth(thread) > depth)
        rt_stack_pop_for(thread, ending, &thread->walker->observer);
    thread->lowest_depth = RT_MIN(thread->lowest_depth, depth);
}

/* The frame that the next return ends, along with its tail calls; the floor if the stack is empty. */
RT_INLINE struct rt_frame *rt_stack_callee(const struct rt_thread *thread)
{
    struct rt_frame *frame = rt_top(thread);
    while (frame->flags & RETREAD_FRAME_TAIL)
        frame--;
    return frame;
}

RT_INLINE size_t rt_depth_of(const struct rt_thread *thread, const struct rt_frame *frame)
{
    return frame - thread->frames.items;
}

RT_INLINE uint64_t rt_return_site_bit(uint64_t address)
{
    return 1ULL << (rt_hash(address) >> 58);
}

static inline bool rt_frame_set_jump_to(const struct rt_frame *frame, const struct rt_arrival *arrival)
{
    return frame->function == arrival->info.function &&
           frame->setjmp_sites & rt_return_site_bit(arrival->address);
}

/* Opens the caller of everything that the stack has held. The stack is empty. */
void rt_stack_infer_caller(struct rt_thread *thread, const struct rt_arrival *arrival);
void rt_stack_close(struct rt_thread *thread, unsigned ending);
/* At a gap or an end: nothing that is known of the thread holds any longer. */
void rt_stack_reset(struct rt_thread *thread);
void rt_stack_adopt(struct rt_thread *thread, const struct retread_known_stack *known);
void rt_stack_release(struct rt_thread *thread);

/* Keeps a copy of the stack, in case the thread comes back to it. */
void rt_stack_save(struct rt_thread *thread, bool may_be_unwound);
/* Saves the stack as a coroutine's, and ends the stack. */
void rt_stack_suspend(struct rt_thread *thread);
/* Changes to the suspended stack that waits for a return to this address, if there is one. */
bool rt_stack_resume(struct rt_thread *thread, const struct rt_arrival *arrival);
/* The same, for one that has called setjmp there. */
bool rt_stack_resume_at_setjmp(struct rt_thread *thread, const struct rt_arrival *arrival);

void rt_stack_begin_transaction(struct rt_thread *thread);
void rt_stack_abort_transaction(struct rt_thread *thread);

/* landing.c */

enum rt_landing { RT_LANDED, RT_LANDING_PAD_UNCLAIMED, RT_LANDING_UNCLAIMED };

/* Unwinds to the frame that goes on at an address in the middle of a function, if there is one. */
enum rt_landing rt_stack_land(struct rt_thread *thread, const struct rt_arrival *arrival);

/* transfers.c */

/* Completes the thread's transfer, whatever it is. */
void rt_transfer_complete(struct rt_thread *thread, const struct rt_arrival *arrival);
/* Begins the transfer at the end of a stub or a system call, or around a use of the stack pointer. */
void rt_transfer_begin(struct rt_thread *thread, struct rt_block_info info, uint64_t end_address);
void rt_transfer_event(struct rt_thread *thread, const struct retread_event *event);

#endif
