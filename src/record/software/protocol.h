/*
 * The contract between the recorder and the translator that runs inside each recorded process.
 *
 * They share one area of memory: a header, a slot for each thread, and for each slot a ring of raw trace and
 * a queue of sideband. A process keeps the area mapped and holds no descriptor for it, so it is unaffected by
 * namespaces, chroot and closed descriptors, and the area outlives the death of either side. The program can
 * write to the area by mistake, so the recorder checks whatever it reads there.
 *
 * Every time is a value of the TSC, and every address is the program's own, never one of translated code.
 * The translator has no C library, so this header may use only types and constants.
 */
#ifndef RT_RECORD_SOFTWARE_PROTOCOL_H
#define RT_RECORD_SOFTWARE_PROTOCOL_H

#include <linux/perf_event.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * The raw trace
 *
 * A ring is a series of chunks, each of RT_RAW_CHUNK bytes. A chunk starts with RT_RAW_TIME if the thread is
 * running and with RT_RAW_STOPPED if not, so reading can start at any chunk. It ends with RT_RAW_NEXT_CHUNK.
 * No record spans two chunks, and at least 64 bytes can be read past any record. Nothing is aligned.
 *
 * The first byte of a record is its tag:
 *
 *   0x01 to 0x7f   Conditional branches: a stop bit (the highest one set), and below it 0 to 6 outcomes,
 *                  oldest first, 1 for taken. Only the last can be taken, which makes runs quick to merge.
 *   0x80 to 0x9f   A branch with an address. The low three bits count the conditional branches, all not
 *                  taken, that came just before it.
 *   0xc0 and up    An event: struct rt_raw_event, or a larger struct that starts with it.
 *
 * Direct jumps leave no record. Neither does a call to the next instruction, which PT does not count as one.
 */
enum { RT_RAW_CHUNK = 64 << 10, RT_RAW_NOT_TAKEN_MASK = 7 };

enum rt_raw_tag {
    RT_RAW_CALL = 0x80,          /* struct rt_raw_call */
    RT_RAW_RETURN = 0x88,        /* struct rt_raw_branch */
    RT_RAW_INDIRECT_JUMP = 0x90, /* struct rt_raw_branch */
    RT_RAW_INDIRECT_CALL = 0x98, /* struct rt_raw_indirect_call */

    /*
     * While the thread runs. Its `address` is that of the next instruction, and all earlier branches have
     * been recorded, so a PSB+ or the end of the trace can be put at any of these.
     */
    RT_RAW_TIME = 0xc0,
    RT_RAW_PAUSE,     /* struct rt_raw_pause: the recorder held the thread from `time` to `end` */
    RT_RAW_ARGUMENTS, /* struct rt_raw_arguments: at the first instruction of a function with RT_HOOK_VALUES
                       */
    RT_RAW_RESULT,    /* struct rt_raw_result: at the address to which that call has returned */
    RT_RAW_STACK,     /* struct rt_raw_stack */

    /* These stop the thread. */
    RT_RAW_SYSCALL, /* struct rt_raw_syscall: the SYSCALL (or INT3) at `address` has run. In PT, a TIP.PGD */
    RT_RAW_STOP,    /* the instruction at `address` has not run. In PT, a FUP and a TIP.PGD */

    /* While it is stopped, as it is at first. */
    RT_RAW_STOPPED,      /* says only that, and the time */
    RT_RAW_FUTEX_RESULT, /* struct rt_raw_result, after a futex call */
    RT_RAW_SIGNAL,       /* struct rt_raw_signal: a handler starts at the next RT_RAW_RESUME, or it kills */
    RT_RAW_LEAVE,        /* struct rt_raw_leave: it runs on natively, unless this is in an exec that fails */
    RT_RAW_RESUME,       /* the thread runs on from `address`. In PT, a TIP.PGE */

    RT_RAW_NEXT_CHUNK = 0xff, /* this byte alone */
};

#define RT_RAW __attribute__((packed, may_alias))

struct RT_RAW rt_raw_call {
    uint8_t tag;
    uint8_t return_address[6];
    uint32_t stack; /* the low half of the address at which the return address is stored */
};

struct RT_RAW rt_raw_branch {
    uint8_t tag;
    uint64_t target;
};

struct RT_RAW rt_raw_indirect_call {
    struct rt_raw_call call;
    uint64_t target;
};

struct RT_RAW rt_raw_event {
    uint8_t tag;
    uint64_t address, time;
};

enum rt_pause_cause { RT_PAUSE_TRANSLATE, RT_PAUSE_RING_FULL, RT_PAUSE_SNAPSHOT };

struct RT_RAW rt_raw_pause {
    struct rt_raw_event event;
    uint64_t end;
    uint8_t cause;
};

struct RT_RAW rt_raw_arguments {
    struct rt_raw_event event;
    uint64_t values[6]; /* RDI, RSI, RDX, RCX, R8, R9 */
};

struct RT_RAW rt_raw_result {
    struct rt_raw_event event;
    uint64_t function; /* the address in its RT_RAW_ARGUMENTS; 0 for a futex */
    uint64_t value;    /* RAX */
};

/*
 * The instruction before `address` loaded the stack pointer from something other than RSP or RBP, as longjmp,
 * a C++ throw and a switch of coroutines do (and the end of a variable-length array's scope). On one stack,
 * the calls whose `stack` lies below `to` have ended. If `from` equals `to`, the function at `address` saves
 * the registers instead, as setjmp does.
 */
struct RT_RAW rt_raw_stack {
    struct rt_raw_event event;
    uint64_t from, to;
    uint64_t context; /* the address that it was loaded from, or 0 */
};

enum { RT_RAW_NO_SYSCALL = -1 }; /* INT3 */

struct RT_RAW rt_raw_syscall {
    struct rt_raw_event event;
    int32_t number;
    uint32_t futex_operation; /* these are 0 unless it is futex() */
    uint64_t futex_address;   /* or exit(): the futex that the kernel then wakes */
    uint64_t second_futex;
    int32_t mutex_owner; /* the thread that holds it, if it waits for what looks like a mutex of glibc */
};

/* The general registers are in the processor's order: RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8 to R15. */
struct rt_thread_registers {
    uint64_t general[16];
    uint64_t ip, flags;
};

struct RT_RAW rt_raw_signal {
    struct rt_raw_event event;
    int32_t number, code;
    uint8_t is_fault; /* the instruction raised it */
    uint8_t is_fatal;
    uint64_t fault_address;
    struct rt_thread_registers registers; /* zero unless it is a fault or fatal */
};

/* Why a process runs natively. */
enum rt_native_cause {
    RT_NATIVE_CLOSED,      /* the recording is over */
    RT_NATIVE_PRIVILEGED,  /* exec of a set-user-ID or set-group-ID program, or one with capabilities */
    RT_NATIVE_32_BIT,      /* exec of a program that is not for x86-64 */
    RT_NATIVE_NO_PTRACE,   /* the recorder was not allowed to follow an exec */
    RT_NATIVE_GS,          /* the program uses the GS register */
    RT_NATIVE_SECCOMP,     /* its seccomp filter forbids something that the translator needs */
    RT_NATIVE_INSTRUCTION, /* a far branch, a 32-bit system call, APX, the trap flag, or unreadable code */
    RT_NATIVE_MEMORY,      /* there is no room for the translator, or the program maps over it */
    RT_NATIVE_THREADS,     /* every slot is taken */
    RT_NATIVE_DEBUGGED,    /* it has asked its parent to trace it */
    RT_NATIVE_SEQUENCE,    /* it was attached to, and has come to a restartable sequence */
    RT_NATIVE_CAUSES,
};

struct RT_RAW rt_raw_leave {
    struct rt_raw_event event;
    uint8_t cause;
};

/*
 * Sideband
 *
 * What must be kept even when the ring is overwritten goes through the slot's queue: a circular buffer of
 * bytes, in which a record may wrap around the end. A record is this header and `size` bytes, padded to 8.
 * The thread waits when the queue is full. It publishes a record before any trace that depends on it, but
 * the trace of other threads may depend on it too: read heads first, then all queues, then the rings.
 */
enum { RT_SIDEBAND_QUEUE = 64 << 10, RT_SIDEBAND_MOST_BYTES = 4096 };

enum rt_sideband_type {
    /*
     * The code at `address` in this process, from `time` on. Sent before code runs that has RT_CODE_NO_FILE,
     * or that is or has been writable. Pieces overlap and repeat, and may equal what the file has. `time`
     * lies within an RT_RAW_PAUSE of this thread, or the thread is stopped.
     */
    RT_SIDEBAND_CODE,
    RT_SIDEBAND_NAME, /* the thread's new name, without a NUL */
};

struct rt_sideband_header {
    uint32_t type, size;
    uint64_t time, address;
};

/*
 * Requests
 *
 * A thread fills in its slot's request, sets `asking` and rings the doorbell. The recorder answers in place,
 * clears `asking` and wakes it. Meanwhile the thread stands still, with all its trace published.
 */
enum rt_ask {
    RT_ASK_START_PROGRAM,  /* the first thread after an exec. Other slots of this pid have ended */
    RT_ASK_START_CHILD,    /* a new thread or process, which has the mappings and code of its parent */
    RT_ASK_START_ATTACHED, /* a thread that was already running */
    RT_ASK_MAPPING,        /* code at `address` is about to run, in a mapping that is new to the translator */
    RT_ASK_EXEC,           /* pass it to rt_launcher_follow_exec(), which answers it */
    RT_ASK_SNAPSHOT,       /* the program called retread_snapshot(), and there is a ring */
    RT_ASK_TRIGGER,        /* a hit that counts */
    RT_ASK_WATCH_END,      /* a system call that does not return may hit the kernel probe */
};

enum rt_code_flags {
    RT_CODE_MAPPED = 1,     /* without it, nothing is mapped at the address */
    RT_CODE_EXECUTABLE = 2, /* without it, the jump there faults */
    RT_CODE_WRITABLE = 4,
    RT_CODE_SHARED = 8,   /* it can change with no write through this mapping: MAP_SHARED, or any memfd */
    RT_CODE_NO_FILE = 16, /* the recorder wants its bytes */
    RT_CODE_UNKNOWN = 32, /* alone: the recorder may not read the process's mappings */
};

enum rt_hook_flags { RT_HOOK_TRIGGER = 1, RT_HOOK_VALUES = 2 };

struct rt_hook {
    uint64_t address;
    uint64_t flags;
};

enum { RT_HOOKS_PER_MAPPING = 256, RT_THREAD_NAME_SIZE = 16 };

struct rt_question {
    uint32_t type; /* enum rt_ask */
    uint64_t time;

    /*
     * RT_ASK_START_*. The slot has the ids that the thread itself sees. If `in_pid_namespace`, these may not
     * be the recorder's, which then finds its own (by NSpid in /proc) and stores them in the slot.
     */
    bool in_pid_namespace;
    bool is_thread;                 /* of the parent's process */
    bool shares_memory;             /* with its parent, as after vfork() */
    int32_t parent_pid, parent_tid; /* as the recorder sees them */
    char name[RT_THREAD_NAME_SIZE];

    /*
     * RT_ASK_SNAPSHOT and RT_ASK_TRIGGER. The thread is stopped, and has set FROZEN, which the recorder
     * clears. Its stack is exactly the native one, so the callers come from unwinding it.
     */
    struct rt_thread_registers registers;

    /* RT_ASK_MAPPING: `address` is the question, and the rest is the answer. */
    uint64_t address, start, end;
    uint32_t code_flags, hook_count;
    struct rt_hook hooks[RT_HOOKS_PER_MAPPING];
};

/*
 * Threads
 *
 * A thread takes a slot from FREE to CLAIMED, zeroes its counters, sets its ids, makes it LIVE and asks to
 * start. It makes it ENDED when it exits alone or leaves, and so does the launcher after an exec. The
 * recorder makes it FREE. Nothing tells of the death of a whole process: the recorder watches a pidfd.
 */
enum rt_thread_state { RT_THREAD_FREE, RT_THREAD_CLAIMED, RT_THREAD_LIVE, RT_THREAD_ENDED };

struct rt_thread_slot {
    uint32_t state;
    uint32_t asking; /* a futex */
    int32_t pid, tid;
    uint32_t in_last_call; /* after RT_ASK_WATCH_END, until that system call returns */
    uint32_t
        native_exec; /* 1 + enum rt_native_cause, set before ENDED if the new program is not translated */
    uint64_t added_address_limit; /* for the launcher: see struct rt_boot */

    /*
     * Heads and tails count bytes from the thread's start, the unused ends of chunks included. `head` moves
     * about every microsecond, and always lies just after an event. When
     * a running thread is killed, its trace therefore ends at a known instruction, a moment before its death.
     */
    _Alignas(64) uint64_t head;
    uint64_t sideband_head;

    /* The recorder moves a tail, adds 1 to `drains`, and wakes that futex if `wants_room` is set. */
    _Alignas(64) uint64_t tail;
    uint64_t sideband_tail;
    uint32_t drains, wants_room;

    _Alignas(64) struct rt_question question;
};

enum rt_hit_kind { RT_HIT_NONE, RT_HIT_FUNCTION, RT_HIT_SIGNAL, RT_HIT_KERNEL };

/* What the recorder fixes before the program starts. */
struct rt_shared_setup {
    uint64_t ring_size; /* a power of two, of at least four chunks */
    uint32_t slot_count;
    bool snapshots;       /* retread_snapshot() asks for one */
    bool time_calls;      /* an RT_RAW_TIME follows each call and return */
    uint64_t time_period; /* the aim for the time between two RT_RAW_TIME: a microsecond, or more */

    /* Hits are counted in the area. Those from `skip` up to `skip + count` ask RT_ASK_TRIGGER. */
    uint32_t trigger; /* enum rt_hit_kind */
    int32_t signal;
    uint64_t skip, count;
    uint64_t slower_than;         /* in TSC ticks, without pauses; 0 for a hit at the function's entry */
    struct perf_event_attr probe; /* each thread opens it for itself */
};

enum rt_attention {
    RT_ATTENTION_FROZEN = 1, /* threads wait at their next event, while a snapshot is copied */
    RT_ATTENTION_CLOSED = 2, /* nobody listens any more: every process goes on natively */
};

struct rt_shared {
    struct rt_shared_setup setup;

    /* Robust, and held by the recorder. Its death, which the kernel marks here, counts as CLOSED. */
    _Alignas(64) pthread_mutex_t recorder_alive;
    uint32_t attention; /* a futex: change it atomically, then wake all */

    /*
     * A futex. A thread adds 1 when it asks, ends, waits for room, or starts a chunk with its ring or queue a
     * quarter full. It then wakes the recorder if `recorder_sleeps`, which that sets before it waits.
     */
    _Alignas(64) uint32_t doorbell;
    uint32_t recorder_sleeps;

    _Alignas(64) uint64_t hits;
    uint32_t slots_used; /* no slot from this one on has been claimed */
    uint32_t unprobed_threads;
    uint32_t native_processes[RT_NATIVE_CAUSES];
    struct rt_thread_slot slots[];
};

/* The offset in the area of a slot's queue, which its ring follows. For `slot_count`, the area's size. */
static inline uint64_t rt_shared_queue_offset(const struct rt_shared_setup *setup, uint64_t slot)
{
    uint64_t header = sizeof(struct rt_shared) + setup->slot_count * sizeof(struct rt_thread_slot);
    return ((header + RT_RAW_CHUNK - 1) & -(uint64_t)RT_RAW_CHUNK) +
           slot * (RT_SIDEBAND_QUEUE + setup->ring_size);
}

static inline uint64_t rt_shared_ring_offset(const struct rt_shared_setup *setup, uint64_t slot)
{
    return rt_shared_queue_offset(setup, slot) + RT_SIDEBAND_QUEUE;
}

#endif
