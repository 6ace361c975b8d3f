/* The state of a thread, of its process, and of the address space that they run in. */
#ifndef TRANSLATOR_THREAD_H
#define TRANSLATOR_THREAD_H

#include "record/software/boot.h"

#include "layout.h"
#include "system.h"

enum general_register { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11 };

enum { SIGNALS = 64, SYSCALL_LENGTH = 2 };

/* As rt_sigaction() takes it. */
struct signal_action {
    uint64_t handler, flags, restorer, mask;
};

/* The threads that share signal handlers. A child of vfork() is another process in the same address space. */
struct process {
    struct signal_action actions[SIGNALS + 1]; /* as the program has set them */
    int32_t pid;                               /* as the program sees it */
    int32_t parent_pid;                        /* only with `shares_memory` */
    uint32_t members;                          /* threads that have not yet ended or stopped to leave */
    uint32_t leaving;                          /* 0, or 1 + enum rt_native_cause */
    uint32_t has_woken_all;
    uint32_t has_left;  /* a futex: the program's own handlers are in place */
    bool is_dying;      /* of a signal, whose action must stay the default */
    bool shares_memory; /* with its parent */
    uint64_t added_address_limit;
    struct process *next_free;
};

/* What the kernel says of the floating-point state, in the unused end of a signal frame's FXSAVE area. */
struct state_format {
    uint32_t magic, extended_size;
    uint64_t features;
    uint32_t size, padding[7];
};

/* A signal that the kernel has delivered to the translator, and the program has yet to get. */
struct caught_signal {
    siginfo_t info;
    uint64_t error_code, trap_number, fault_address;
    bool is_fault;
};

/* A call of a function whose return is awaited. */
struct open_call {
    uint64_t stack, function, return_address, start;
    uint32_t hooks;
};

/* What a new thread or process needs for its start. Its parent's ids are the ones that the recorder sees. */
struct birth {
    uint64_t flags, exit_futex, time;
    int32_t parent_pid, parent_tid;
};

enum { MOST_CAUGHT = 8, MOST_OPEN_CALLS = 1 << 12 };

struct thread {
    /*
     * The program's registers while the translator runs. Translated code uses R10 and R11 itself, and keeps
     * the program's values of them here. It also saves here any other register that it borrows.
     */
    struct rt_thread_registers registers;
    uint8_t *cursor;        /* where the next byte of raw trace goes */
    uint64_t limit;         /* translated code asks for a time stamp once `cursor` has come this far */
    uint64_t negated_limit; /* for where it may not change the flags */
    struct thread *self;
    uint64_t next_code;
    uint64_t old_stack, stack_source; /* for a note of the stack pointer */
    uint32_t exit;                    /* why translated code has entered the translator */
    uint32_t interrupted; /* a signal was caught or the process is leaving, so no system call may start */
    uint64_t mark;
    uint64_t in_syscall; /* one that may block */
    uint64_t scratch;    /* R10, as translated code has it */

    uint32_t uses_cache; /* it runs translated code, or holds an address of some */

    uint32_t is_free;        /* it has ended, and another thread may take this memory */
    int32_t tid;             /* as the program sees it */
    int32_t recorded_tid;    /* as the recorder sees it */
    uint32_t alignment_flag; /* the program's: see dispatch.c */
    struct process *process;
    struct thread *next;

    /* trace.c */
    struct rt_thread_slot *slot;
    uint8_t *ring, *chunk, *queue;
    uint64_t chunk_position;
    uint64_t prefetched;   /* the position up to which the ring has been fetched for writing */
    uint8_t *stamp_cursor; /* at the last time stamp */
    uint64_t stamp_time;
    uint32_t stamp_bytes; /* how much trace takes about the time between two stamps */
    uint64_t paused;      /* the sum of all pauses */
    bool is_running;
    bool is_starting; /* it is one of `starting_threads` */

    /* signals.c and catch.c */
    uint64_t signal_mask;  /* the program's */
    uint64_t held_signals; /* fault signals that someone sent while the program had them blocked */
    uint64_t wait_mask;    /* the mask of the sigsuspend() or ppoll() that a signal has interrupted */
    bool has_wait_mask;
    bool expects_fault;            /* it has jumped to an address where no code can run */
    uint64_t fault_ip;             /* at which the program is to see that fault */
    const siginfo_t *fatal_signal; /* by which it is about to die */
    stack_t signal_stack;          /* the program's */
    struct state_format state_format;
    uint32_t handler_key_rights; /* PKRU */
    uint32_t caught_count;
    struct caught_signal caught[MOST_CAUGHT];

    /* children.c */
    struct birth birth;
    uint64_t exit_futex; /* as set_tid_address() sets it */
    bool in_pid_namespace, is_vfork_child, has_ended;

    /* hooks.c */
    struct perf_event_mmap_page *probe;
    uint64_t probe_head;
    uint32_t open_call_count;
    struct open_call open_calls[]; /* apart, so that a new thread need not clear them */
};

/* Below struct thread lie the translator's stack and then the stack on which it catches signals. */
enum { THREAD_STACK = 32 << 10, CATCH_STACK = 64 << 10 };

struct address_space {
    /* Guards the list of threads, the code cache, the known mappings, the hooks and the signal actions. */
    uint32_t mutex;
    struct thread *threads; /* free ones too */
    struct process *free_processes;
    uint32_t thread_count;
    int32_t starting_threads; /* of those that the process had at first, how many have no trace yet */

    struct rt_shared *area;
    struct rt_shared_setup setup;
    struct rt_boot boot;
    uint64_t own_start, own_end; /* the image, and the threads after it */
};

extern struct address_space space;

static inline struct thread *this_thread(void)
{
    struct thread *thread;
    __asm__ volatile("mov %%gs:%c1, %0" : "=r"(thread) : "i"(THREAD_SELF));
    return thread;
}

/* Whoever empties the cache holds the mutex, and waits for every thread that uses the cache. */
void lock_space(struct thread *thread);

static inline void unlock_space(void)
{
    unlock(&space.mutex);
}

/* These need the mutex, and return NULL when memory runs out. */
struct thread *thread_create(struct process *process);
struct process *process_create(void);
/* Needs the mutex. The memory is reused once `is_free` is set. */
void thread_remove(struct thread *thread);

/* Makes it the calling thread's own, and starts its trace. All signals are blocked. */
void thread_start(struct thread *thread, enum rt_ask how);

/* dispatch.c. These return the translated code at which the thread goes on. */
uint64_t handle_exit(struct thread *thread);
uint64_t continue_program(struct thread *thread);

/* entry.S */
extern const char enter_translator[], missed_return[], missed_jump[], missed_call[];
/* Calls continue_program() on an empty stack, and runs the code that it returns. */
_Noreturn void continue_on_own_stack(void);
/* Jumps to `registers.ip` itself, with the program's R10 and R11. */
_Noreturn void jump_to_fault(void);
/* Needs no GS. */
_Noreturn void run_natively(const struct rt_thread_registers *registers);

#endif
