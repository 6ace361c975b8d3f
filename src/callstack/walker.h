/* Follows a flow with a call stack for each thread, and tells an observer what happens to them. */
#ifndef RT_CALLSTACK_WALKER_H
#define RT_CALLSTACK_WALKER_H

#include "callstack/block_info.h"
#include "callstack/known_stacks.h"
#include "callstack/time_interpolation.h"

enum { RT_DEEPEST_STACK = 1 << 22 };

/* Beside enum retread_frame_flag. */
enum {
    /* A caller that only a return has revealed. It enters an empty stack, but encloses all earlier frames of
       that stack id. */
    RT_FRAME_OUTER = 1 << 8,
    RT_FRAME_FORWARDS = 1 << 9,   /* the function that it jumps to takes its place */
    RT_FRAME_ROOT = 1 << 10,      /* a fiber or goroutine began with it, so it has no caller */
    RT_FRAME_GO_SWITCH = 1 << 11, /* Go's mcall or morestack, after it has moved to the scheduler's stack */
    RT_FRAME_LONGJMP = 1 << 12,   /* a longjmp that has jumped into musl's sigsetjmp, whose return ends it */
    RT_FRAME_VARYING_STACK = 1 << 13,    /* it has called setjmp with different stack pointers */
    RT_FRAME_INTERRUPTED_NOTE = 1 << 14, /* a handler that came between a noted branch and its target */
};

/* A transfer of control whose target has not been seen yet. */
struct rt_transfer {
    uint64_t return_address;
    uint8_t exit; /* enum rt_exit */
    bool binds;
};

enum rt_call_origin {
    RT_CALL_SEEN,
    RT_CALL_GUESSED, /* one of several suspended calls went on, and the trace does not say which */
    RT_CALL_UNSEEN,  /* it began before the trace or in a gap; its start is that of the stack around it */
};

/* The call that a frame stands for. It stays the same when the frame is suspended or changes threads. */
struct rt_frame_call {
    uint64_t start_time, start_instructions; /* those of the thread that made the call */
    uint64_t instruction_base;               /* see rt_call_instructions() */
    int64_t suspended_time;                  /* during which it was on no thread */
    uint32_t start_thread;                   /* its index */
    uint8_t origin;                          /* enum rt_call_origin */
};

struct rt_frame {
    uint64_t return_address; /* 0 if it is not known; for a handler, where the interrupted code goes on */
    uint64_t setjmp_sites; /* a Bloom filter of the places to which its calls of setjmp and the like return */
    uint64_t notes[2];     /* the observer's; they stay with a suspended frame */
    uint64_t interrupted_return_address; /* a handler's: the transfer that was under way */
    uint8_t interrupted_exit : 7, interrupted_binds : 1;
    uint8_t interrupted_stack_use; /* and what rt_thread.stack_use said then */
    uint16_t flags;
    uint32_t function;
    uint64_t last_setjmp_site;
    uint64_t stack_pointer; /* as the recorder noted it at that setjmp, or at a Go switch; else 0 */
    struct rt_frame_call call;
};

/* A copy of some frames, outermost first. */
struct rt_saved_stack {
    struct rt_frame *frames;
    size_t count;
};

/* What the recorder has said of a branch that changed stacks. A zeroed one says nothing. */
struct rt_stack_note {
    uint64_t pointer, previous; /* the stack pointer after the branch, and that of the code which was left */
    uint64_t context;           /* the address from which it was loaded, or 0 */
    uint64_t instructions;      /* the thread's count at the branch */
};

static inline bool rt_stack_note_is_set(const struct rt_stack_note *note)
{
    return note->pointer;
}

enum rt_pause {
    RT_PAUSE_NONE,
    RT_PAUSE_TRAP,     /* whatever runs next handles it, unless that is at `resume_address` */
    RT_PAUSE_UNTRACED, /* the same, but code that is not traced runs in between */
    RT_PAUSE_JUMPED,   /* out of the traced code */
    RT_PAUSE_ABORTED,  /* a transaction */
    RT_PAUSE_UNKNOWN,  /* nothing is known of what came before */
};

enum rt_transaction { RT_NO_TRANSACTION, RT_TRANSACTION_BEGINS, RT_TRANSACTION_OPEN };

struct rt_thread {
    struct rt_walker *walker;
    RT_ARRAY(struct rt_frame) frames; /* the first is only a floor, of no function */
    uint64_t time, instructions;
    struct rt_transfer transfer;
    uint32_t last_function; /* of the last block */
    enum rt_pause pause;
    enum rt_transaction transaction;
    uint64_t resume_address;
    uint8_t stack_use; /* enum rt_stack_use: what the running code has done since its last call or return */
    uint64_t frames_searched, frames_saved; /* beyond those that are free: instructions must pay for them */
    bool just_enabled, timed;
    void *notes; /* the observer's, for one stack */
    struct rt_slice slice;

    struct rt_process_stacks *process;      /* NULL until rt_stack_process() */
    RT_ARRAY(struct rt_frame) resuming;     /* empty between transfers */
    struct rt_waiting_frame *likely_caller; /* of the outermost frame, if that was resumed by a guess */
    struct rt_stack_note note, entry_note;  /* the latest, and the one with which the stack was entered */
    struct rt_stack_note interrupted_note;
    uint64_t context; /* from which the stack was loaded, as the recorder noted it */
    uint64_t stack_start_time, stack_start_instructions;
    bool is_in_gap;

    struct rt_saved_stack before_transaction;
    size_t transaction_depth, lowest_depth;

    const struct retread_location *callers; /* beyond the outermost frame, from a known stack */
    size_t caller_count;
    size_t next_known_stack; /* an index + 1, or 0 */

    uint64_t stack_id; /* counts from 1, and changes at each gap or stack switch; 0 while there is no stack */
    uint64_t stack_count;
    uint64_t last_record;
    int32_t pid, tid;
    uint32_t index;
};

/* Blocks that all start in one function, which for a stub or a cold part is not that of the top frame. */
struct rt_run {
    const struct retread_block *const *blocks; /* none while the thread waits, or runs untraced */
    size_t count;
    uint64_t instructions, time;
    const struct rt_pace *pace; /* NULL if the time stands still, or there are no blocks */
    uint32_t function;
    bool straddles; /* one block, whose later instructions are past its function's end */
};

struct rt_chunk;

/* Each may be NULL. A frame that enters or leaves is the thread's top one. */
struct rt_observer {
    /* `offset` is where it is in its function's binary; for an outer frame, within its call. */
    void (*enter)(void *context, struct rt_thread *thread, struct rt_frame *frame, uint64_t offset);
    void (*leave)(void *context, struct rt_thread *thread, struct rt_frame *frame);
    void (*run)(void *context, struct rt_thread *thread, const struct rt_run *run);
    void (*end_stack)(void *context, struct rt_thread *thread);
    void (*record)(void *context, struct rt_thread *thread, const struct retread_record *record);
    /* rt_walk_chunk() with the others inlined. */
    void (*walk_chunk)(struct rt_thread *thread, const struct rt_chunk *chunk);
};

struct rt_cpu {
    const struct rt_thread *thread;
    uint64_t time;
    uint64_t last_break; /* the number of the record */
};

/* Zero it, then set `flow` and perhaps `options`. */
struct rt_walker {
    struct retread_flow *flow;
    struct retread_calls_options options;
    struct rt_known_stacks recorded_stacks; /* they serve if the options give none */
    struct rt_stacks_by_thread stacks_by_thread;
    struct rt_block_infos block_infos;
    bool timed; /* some record had a time */
    uint64_t first_time, last_time;
    struct rt_map processes; /* by pid: each one's struct rt_process_stacks */
    bool omits_threads;      /* the rules do not see every thread of the recording */

    struct rt_observer observer;
    void *context;
    bool spreads_time;
    enum retread_status failure; /* it sticks; an observer may set it too */
    bool finished;

    RT_ARRAY(struct rt_thread *) threads;
    struct rt_map thread_of_tid;
    struct rt_thread *recent;
    RT_ARRAY(struct rt_cpu) cpus;
    uint64_t records;
};

/* Begins a pass at the flow's start. Unless it `spreads_time`, a thread's clock moves only with records. */
enum retread_status rt_walker_start(struct rt_walker *walker, const struct rt_observer *observer,
                                    void *context, bool spreads_time, struct retread_error *error);
/* Takes one batch of records. The call that closes the last frames is RETREAD_OK; the next is RETREAD_END. */
enum retread_status rt_walker_advance(struct rt_walker *walker, struct retread_error *error);
/* A whole pass. */
enum retread_status rt_walker_run(struct rt_walker *walker, const struct rt_observer *observer, void *context,
                                  bool spreads_time, struct retread_error *error);
void rt_walker_release(struct rt_walker *walker);

/* Passes on whether an allocation worked, and if not, fails the pass. */
static inline bool rt_walker_has(struct rt_walker *walker, bool allocated)
{
    if (RT_UNLIKELY(!allocated))
        walker->failure = RETREAD_ERR_MEMORY;
    return allocated;
}

static inline size_t rt_depth(const struct rt_thread *thread)
{
    return thread->frames.count - 1;
}

static inline struct rt_frame *rt_top(const struct rt_thread *thread)
{
    return &thread->frames.items[thread->frames.count - 1];
}

/* For a call that begins now. */
static inline struct rt_frame_call rt_call_begin(const struct rt_thread *thread)
{
    return (struct rt_frame_call){ thread->time, thread->instructions, thread->instructions, 0,
                                   thread->index };
}

/* How many instructions the call of a frame on this thread has run so far, on all threads. */
static inline uint64_t rt_call_instructions(const struct rt_thread *thread, const struct rt_frame *frame)
{
    return thread->instructions - frame->call.instruction_base;
}

/* Whether the next transfer must go to rt_transfer_complete(), even if it looks like a plain one. */
static inline bool rt_rules_await_transfer(const struct rt_thread *thread)
{
    return (unsigned)thread->pause | (unsigned)thread->transaction | thread->stack_use;
}

/* Whether a frame stands for a call that the trace holds. */
static inline bool rt_frame_is_call(const struct rt_frame *frame)
{
    return !(frame->flags & (RETREAD_FRAME_INFERRED | RETREAD_FRAME_RESUMED));
}

#endif
