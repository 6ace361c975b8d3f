/* One thread's stack: how frames open and close. stack.c moves them; transfers.c, landing.c and switches.c
 * decide. */
#ifndef RT_CALLSTACK_STACK_H
#define RT_CALLSTACK_STACK_H

#include "callstack/join.h"

void rt_stack_push(struct rt_thread *thread, struct rt_frame frame);
/* `ending` is a flag that says how, or 0 for a return. */
void rt_stack_pop(struct rt_thread *thread, unsigned ending);

/* Pushes the frame of a call that begins now. */
static inline void rt_stack_open_at(struct rt_thread *thread, uint64_t return_address, unsigned flags,
                                    uint32_t function, uint64_t offset)
{
    struct rt_frame frame = { return_address, .offset = offset,     .site = offset,
                              .flags = flags, .function = function, .call = rt_call_begin(thread) };

    frame.call.origin = flags & RETREAD_FRAME_INFERRED ? RT_CALL_UNSEEN : RT_CALL_SEEN;
    rt_stack_push(thread, frame);
}

static inline void rt_stack_open(struct rt_thread *thread, const struct rt_arrival *arrival, unsigned flags,
                                 uint64_t return_address)
{
    flags |= arrival->info.flags & RT_INFO_STUB || thread->transfer.binds ? RT_FRAME_FORWARDS : 0;
    flags |= flags & RETREAD_FRAME_INFERRED && arrival->info.flags & RT_INFO_UNNAMED_COLD
                 ? RT_FRAME_MAY_BE_PART
                 : 0;
    rt_stack_open_at(thread, return_address, flags, arrival->info.function, arrival->block->offset);
}

static inline void rt_stack_cut(struct rt_thread *thread, size_t depth, unsigned ending)
{
    while (rt_depth(thread) > depth)
        rt_stack_pop(thread, ending);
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

/* Whether the recorder has just noted the stack pointer. A switch branches within so many instructions. */
static inline bool rt_stack_has_note(const struct rt_thread *thread)
{
    return rt_stack_note_is_set(&thread->note) &&
           thread->instructions - thread->note.instructions <= RT_LONGEST_SWITCH;
}

/* Opens the caller of every frame that this stack has had. The stack is empty. */
void rt_stack_infer_caller(struct rt_thread *thread, const struct rt_arrival *arrival);
/* Closes all frames, with the flag `ending`. The next frame begins a new stack. */
void rt_stack_close(struct rt_thread *thread, unsigned ending);
/* At a gap: nothing that is known of the thread, or of its process's suspended stacks, holds any longer. */
void rt_stack_reset(struct rt_thread *thread);
/* Takes the callers of the outermost frame from a stack that was sampled at this moment. */
void rt_stack_adopt(struct rt_thread *thread, const struct retread_known_stack *known);
void rt_stack_release(struct rt_thread *thread);

void rt_stack_begin_transaction(struct rt_thread *thread);
void rt_stack_abort_transaction(struct rt_thread *thread);

/* landing.c */

enum rt_landing { RT_LANDED, RT_LANDING_PAD_UNCLAIMED, RT_LANDING_UNCLAIMED };

/*
 * Unwinds to the frame that goes on at an address in the middle of a function, if there is one.
 * `stack_pointer` is that at the arrival, or 0 if it is not known.
 */
enum rt_landing rt_stack_land(struct rt_thread *thread, const struct rt_arrival *arrival,
                              uint64_t stack_pointer);

/* switches.c */

/* NULL when memory runs out. */
struct rt_process_stacks *rt_stack_process(struct rt_thread *thread);
/* A program starts, so from now on every stack that it suspends is seen. */
void rt_stack_start_process(struct rt_thread *thread);
void rt_stack_forget_suspended(struct rt_thread *thread);
/*
 * Copies the suspended frames, and sets `process` and `likely_caller` of each thread of `to`. Those threads
 * are copies of `from`'s, in the same order, with these two set to NULL. It does not write to `from`. False
 * when memory runs out; `to` can then still be released.
 */
bool rt_stack_copy_processes(struct rt_join *to, const struct rt_join *from);
/* How many frames such a copy would have. */
size_t rt_stack_suspended_frames(const struct rt_join *join);
/* Release the threads first. */
void rt_stack_release_processes(struct rt_join *join);

/* Suspends the stack, and resumes or starts another. `use` is what the code did before the transfer. */
void rt_stack_switch(struct rt_thread *thread, const struct rt_arrival *arrival, enum rt_stack_use use);
/* The same, but only if a suspended frame waits for this arrival. */
bool rt_stack_resume(struct rt_thread *thread, const struct rt_arrival *arrival, enum rt_stack_use use);
/*
 * A signal has come between the last branch of a switch and its target. The handler runs on the new stack,
 * and Go's may suspend that again, so this completes the switch if the target's address is enough for that.
 */
void rt_stack_switch_before_handler(struct rt_thread *thread);
/* The outermost frame has returned, and the stack is empty. */
void rt_stack_return_to_caller(struct rt_thread *thread, const struct rt_arrival *arrival);
/* musl's siglongjmp goes to the middle of sigsetjmp, and only its return shows which frame goes on. */
void rt_stack_enter_sigsetjmp(struct rt_thread *thread, const struct rt_arrival *arrival);
/* 0 unless the recorder has noted it. */
uint64_t rt_stack_pointer_after_transfer(const struct rt_thread *thread);

/* For RT_STACK_GO_LEAVE, before the frame of the call opens; RT_STACK_GO_SCHEDULE; and RT_STACK_GO_RESUME. */
void rt_go_call_scheduler(struct rt_thread *thread, const struct rt_arrival *arrival);
void rt_go_preempt(struct rt_thread *thread);
void rt_go_resume(struct rt_thread *thread, const struct rt_arrival *arrival);

/* transfers.c */

/* Completes the thread's transfer, whatever it is. */
void rt_transfer_complete(struct rt_thread *thread, const struct rt_arrival *arrival);
/* Begins the transfer at the end of a block. For one that is neither a stub nor special, it only sets
 * `transfer`. */
void rt_transfer_begin(struct rt_thread *thread, struct rt_block_info info, uint64_t end_address);
void rt_transfer_event(struct rt_thread *thread, const struct retread_event *event);

#endif
