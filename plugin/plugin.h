/*
 * The plugin that runs inside qemu-user. QEMU says only which block starts next; the branch that ended the
 * block before is worked out from that, and written as the packets that a processor would write.
 *
 * The program's addresses are QEMU's own, since both are x86-64.
 */
#ifndef PLUGIN_PLUGIN_H
#define PLUGIN_PLUGIN_H

#include "base/array.h"
#include "qemu.h"
#include "record/emulator/area.h"

enum block_ending {
    ENDS_CONDITIONAL,
    ENDS_JUMP,
    ENDS_PLAIN, /* QEMU cut the block, or its last instruction repeats */
    ENDS_CALL,
    /* Those from here on can lead anywhere. */
    ENDS_RETURN,
    ENDS_INDIRECT_CALL,
    ENDS_INDIRECT_JUMP,
    ENDS_FAR,
    ENDS_BREAKPOINT,
    /* These lead nowhere. */
    ENDS_INVALID,
    ENDS_STOPPED, /* no block: tracing is off */
};

struct block {
    uint64_t start, end;
    uint64_t target, other_target; /* the same, except that a conditional branch may go to the end */
    uint32_t instructions;
    uint8_t ending;
    uint8_t last_length;
    bool loads_stack_pointer;
    bool generated; /* no file holds it, so a decoder cannot follow it */
    uint64_t mapped_at;
    uint64_t function_start, function_end; /* the end is 0 until the recorder has been asked */
};

static inline uint64_t last_address(const struct block *block)
{
    return block->end - block->last_length;
}

/* Where the trace of a block was left for a signal handler. */
struct interruption {
    const struct block *block;
    uint64_t address;
    bool fault;
};

/* An open call of the function that --slower-than watches. */
struct timed_call {
    uint64_t depth, start;
};

enum { NESTED_SIGNALS = 32, NO_OUTCOMES = 1, COMPRESSIBLE_RETURNS = 64 };

struct thread {
    struct rt_slot *slot;
    const struct block *block; /* the one that is running */
    uint64_t deadline;         /* from this time on, a step also looks after the clock and the ring */
    uint64_t outcomes;
    uint32_t compressible; /* the innermost calls that a decoder has seen too */
    uint8_t *ring;
    uint64_t ring_mask;

    /* What the packets so far have told a decoder. */
    uint64_t last_ip, last_tsc, last_mtc, last_cyc;
    uint64_t next_psb;
    uint32_t snapshots;

    bool detached;      /* it has a private slot, because the area had none left */
    uint64_t rung_tail; /* the tail at which it last called the recorder to drain */
    char name[RT_NAME_SIZE];

    uint64_t arguments[5], entered_at; /* of the system call; the time is real */

    uint64_t pending_signals, pending_faults;
    struct interruption interruptions[NESTED_SIGNALS];
    uint32_t interruption_count;
    bool leaving_handler;
    uint64_t *registers; /* QEMU's, once the thread has made a system call */

    RT_ARRAY(struct timed_call) timed_calls;
    struct perf_event_mmap_page *probe;
    uint64_t probe_head;
};

extern struct rt_area *area;
extern struct rt_area_setup setup;
extern int area_id;
extern __thread struct thread *this_thread __attribute__((tls_model("initial-exec")));
extern const struct block no_block;

/* main.c */
_Noreturn void out_of_memory(void);

/* thread.c */
void threads_install(const char *program_name);
struct thread *thread_start(void);
/* Sends the slot's request, and waits for the answer. False if there is no recorder to give one. */
bool thread_ask(struct thread *thread, enum rt_request_type type);
bool thread_has_recorder(const struct thread *thread);
/* Waits until the thread may write RT_RING_SLACK more bytes. */
void thread_wait_for_room(struct thread *thread);
void thread_report_name(struct thread *thread);
/* The time of the thread of this process that is furthest ahead. */
uint64_t latest_time_in_process(void);

static inline struct thread *current_thread(void)
{
    return RT_LIKELY(this_thread) ? this_thread : thread_start();
}

/* translate.c */
void on_translation(uint64_t id, struct qemu_block *translated);

/* code.c */
struct code_range {
    uint64_t start, end, mapped_at;
    uint64_t *triggers;
    uint32_t trigger_count;
    bool generated;
};

void code_lock(void);
void code_unlock(void);
/* With the lock held: the mapping of an address, which the recorder hears of once. */
const struct code_range *code_find(struct thread *thread, uint64_t address);
/* Mappings that are found from now on date from this time. Returns the date until now. */
uint64_t code_date(uint64_t time);
void code_replaced(struct thread *thread, uint64_t start, uint64_t size, bool executable);

/* step.c */
qemu_run_callback on_block, on_instruction;
/* Whether `block` can end by going to `address`. */
bool can_lead_to(const struct block *block, uint64_t address);
void follow_branch(struct thread *thread, const struct block *block, struct block *next);

static inline void push_caller(struct thread *thread, uint64_t address)
{
    struct rt_callers *callers = &thread->slot->callers;
    callers->addresses[callers->depth++ % RT_CALLERS] = address;
}

/* callers.c */
/* After a return that did not go to the innermost caller. */
void callers_return_elsewhere(struct thread *thread, const struct block *block, struct block *next);
/* After a jump that may be a longjmp or an exception. Says whether it left any calls. */
bool callers_land(struct thread *thread, struct block *landing);

/* signals.c */
extern uint64_t handler_filter;
void signals_install(void);
void signal_set_handler(int signal, uint64_t handler);
/* After QEMU has set its own action for the signal. */
void signal_watch(int signal);
/* Deals with a step from `block` to `next` if a signal caused it, and says so. */
bool signal_interrupts(struct thread *thread, const struct block *block, const struct block *next);
/* Turns tracing on after a system call, which may have started or ended a handler. */
void signal_resume(struct thread *thread, struct block *next);

static inline uint64_t handler_bit(uint64_t address)
{
    return 1ULL << (rt_hash(address) >> 58);
}

/* frames.c */
qemu_run_callback on_system_block;
/* Just before a handler's first block. */
void align_signal_frame(const struct thread *thread, int signal);

/* messages.c */
void messages_install(void);

/* syscalls.c */
/* Whether the 8 bytes at an address can be read. */
bool is_readable(uint64_t address);
void syscalls_install(uint64_t id);
/* Once QEMU has loaded the program. */
void syscalls_note_program(void);

/* trigger.c */
qemu_run_callback on_trigger_function, on_snapshot_call;
void trigger_start_thread(struct thread *thread);
void trigger_end_thread(struct thread *thread);
/* After calls have ended, with the thread about to run `address`. */
void trigger_after_return(struct thread *thread, uint64_t address);
/* These three are called while tracing is off. */
void trigger_on_signal(struct thread *thread, int signal);
void trigger_before_syscall(struct thread *thread, bool may_not_return);
void trigger_after_syscall(struct thread *thread);

#endif
