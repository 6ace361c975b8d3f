/*
 * The join keeps one call stack for each thread. It takes the fragments of all chunks in order of time,
 * applies the rules to the transfers between them, and writes the result into batches. It runs on the
 * calling thread. "The rules" are the code in transfers.c, landing.c and switches.c, which decides what a
 * call, return or jump does to a stack.
 */
#ifndef RT_CALLSTACK_JOIN_H
#define RT_CALLSTACK_JOIN_H

#include "callstack/batch_writer.h"
#include "callstack/known_stacks.h"
#include "callstack/shard_stacks.h"
#include "flow/flow.h"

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
    RT_FRAME_MAY_BE_PART = 1 << 15, /* inferred in code that was split from a function which is not known */
};

/* A transfer of control whose target has not been seen yet. */
struct rt_transfer {
    uint64_t return_address;
    uint8_t exit; /* enum rt_exit */
    bool binds;
};

struct rt_frame {
    uint64_t return_address; /* 0 if it is not known; for a handler, where the interrupted code goes on */
    uint64_t setjmp_sites; /* a Bloom filter of the places to which its calls of setjmp and the like return */
    uint64_t offset, site; /* as in struct rt_joined_frame */
    uint64_t start_time, start_instructions; /* since when it has been on this thread's stack */
    uint64_t interrupted_return_address;     /* a handler's: the transfer that was under way */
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

/* What the recorder has said of a load of the stack pointer. A zeroed one says nothing. */
struct rt_stack_note {
    uint64_t pointer, previous; /* the stack pointer after it and before it; equal where setjmp saves it */
    uint64_t context;           /* the address from which it was loaded, or 0 */
    uint64_t instructions;      /* the thread's count then */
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
    struct rt_join *join;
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
    const struct retread_block *last_block;
    struct rt_thread_output output;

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

    uint64_t stack_serial;      /* numbers the stacks of all threads from 1; 0 while it has none */
    uint64_t stack_first_chunk; /* the join's `chunks` when the stack began */
    RT_ARRAY(struct rt_joined_frame) revealed; /* its outer frames so far, from the inside out */
    uint64_t last_revealed;                    /* the instructions that the stack had run by then */
    bool is_rooted;                            /* it began at the thread's or fiber's start, so it has none */
    uint8_t base_depth; /* how many of its outermost frames are those of shard_stacks.h */
    bool was_huge;      /* it has had more than RT_HUGE_STACK frames */

    bool is_new;           /* it has run nothing yet, and no earlier trace of it can be missing */
    bool has_stopped;      /* it has exited, or its trace has ended while it ran */
    uint32_t gap_function; /* that gets its time while it is in a gap; else 0 */
    size_t stretch;        /* in which it last showed up */
    uint64_t last_item;    /* the join's `items` then */
    uint64_t next_life;    /* the time from which on its id belongs to another thread */
    int32_t pid, tid;
    uint32_t index;
};

struct rt_join {
    struct retread_flow *flow;
    const struct rt_known_stacks *known;
    struct rt_stack_index *index;
    struct rt_block_infos block_infos;
    struct rt_batch_writer writer;
    bool keeps_time;
    bool omits_threads; /* the rules do not see every thread of the recording */
    bool divides_by_position;
    struct rt_shard_stacks *shard_stacks; /* may be NULL */
    enum retread_status failure;          /* it sticks */
    /* The pass must start over: a stack has more outer frames than batches got, or a shard needs its past. */
    bool assumed_wrongly;
    struct rt_thread *recent;

    /* What a checkpoint holds. */
    RT_ARRAY(struct rt_thread *) threads;
    struct rt_map thread_numbers;        /* by rt_thread_key() */
    struct rt_map processes;             /* by pid: each one's struct rt_process_stacks */
    RT_ARRAY(uint64_t) last_breaks;      /* by stream: the item at which a CPU's trace last began anew */
    uint64_t items, chunks, stack_count; /* how many fragments, chunks and stacks there have been */
    bool timed;                          /* some item had a time */
    uint64_t first_time, last_time;
};

/* join.c */

/* Takes one of the chunk's fragments. */
void rt_join_take(struct rt_join *join, struct rt_chunk *chunk, uint32_t item);
/* For each thread, after the last chunk. */
void rt_join_end_thread(struct rt_thread *thread);
/* For each thread, once all that is to be shown has been taken. The join can go on afterwards. */
void rt_join_end_window(struct rt_thread *thread);
/* The thread that a chunk ends in. NULL if it has not shown up. */
struct rt_thread *rt_join_thread_at_end(const struct rt_join *join, const struct rt_chunk *chunk);
/* Whether the options leave the thread out. */
bool rt_join_mutes(const struct rt_join *join, const struct rt_thread *thread);

/* outer_frames.c */

/* The thread's first frame has just been pushed. */
void rt_join_begin_stack(struct rt_thread *thread);
void rt_join_end_stack(struct rt_thread *thread);
/* A return has revealed a caller of all that the stack has held. */
void rt_join_reveal(struct rt_thread *thread, struct rt_frame *frame);
/* Those of the thread's present stack. NULL when memory runs out. */
struct rt_outer_frames *rt_join_outer_frames(struct rt_thread *thread);
/* Two ways to settle them: take it that no more will be revealed, or look them up, which may fail. */
void rt_join_settle_as_revealed(struct rt_thread *thread);
bool rt_join_settle_by_index(struct rt_thread *thread);
/* Whether the stack has revealed no caller for most of its time. */
bool rt_stack_seems_whole(const struct rt_thread *thread);
/* Whether batches should no longer wait for the stack's end. */
bool rt_stack_is_long(const struct rt_thread *thread);

/* join_copy.c */

/* Copies what a checkpoint holds into a join that has none of it. False when memory runs out. */
bool rt_join_copy(struct rt_join *to, const struct rt_join *from);
/* About how many bytes such a copy takes. */
size_t rt_join_size(const struct rt_join *join);
void rt_join_release(struct rt_join *join);

/* Passes on whether an allocation worked, and if not, fails the pass. */
static inline bool rt_join_has(struct rt_join *join, bool allocated)
{
    if (RT_UNLIKELY(!allocated))
        join->failure = RETREAD_ERR_MEMORY;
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
