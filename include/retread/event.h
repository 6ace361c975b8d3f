/* What a trace says besides branches. */
#ifndef RETREAD_EVENT_H
#define RETREAD_EVENT_H

#include <retread/instruction.h>
#include <retread/packet.h>

enum retread_event_type {
    RETREAD_EVENT_ENABLE,    /* tracing starts at `address` */
    RETREAD_EVENT_DISABLE,   /* it stops, at a branch or, if asynchronous, before `address` */
    RETREAD_EVENT_INTERRUPT, /* control leaves before `address`, for `target` */
    RETREAD_EVENT_OVERFLOW,  /* packets were lost; tracing goes on at `address`, if there is one */
    RETREAD_EVENT_STOP,
    RETREAD_EVENT_MODE,
    RETREAD_EVENT_TRANSACTION,
    RETREAD_EVENT_PAGING,
    RETREAD_EVENT_VMCS,
    RETREAD_EVENT_PTWRITE,
    RETREAD_EVENT_EXSTOP,
    RETREAD_EVENT_MWAIT,
    RETREAD_EVENT_POWER_ENTRY,
    RETREAD_EVENT_POWER_EXIT,
    RETREAD_EVENT_FREQUENCY,
    RETREAD_EVENT_MAINTENANCE,
    RETREAD_EVENT_CONTROL, /* CFE and its EVDs */
    RETREAD_EVENT_TRIGGER,

    /* The rest come from retread's recorders, not from a processor. */

    /*
     * The recorder held the thread from the event's time on, for `pause.duration`. Tracing stays on. The
     * event follows the last branch that needs the trace, so direct calls may lie between it and the true
     * place.
     */
    RETREAD_EVENT_PAUSE,
    /* Follows the DISABLE of a system call, which lasts until the thread's next ENABLE or SIGNAL. */
    RETREAD_EVENT_SYSCALL,
    /* What a futex call returned, in `result`. It comes before the ENABLE that ends the call. */
    RETREAD_EVENT_FUTEX_RESULT,
    /*
     * A signal came before the instruction at `address`, or that instruction faulted. Tracing is off. Unless
     * the signal is fatal, the next ENABLE is at its handler.
     */
    RETREAD_EVENT_SIGNAL,
    /* One register. A set of them follows each SIGNAL that is a fault or fatal. */
    RETREAD_EVENT_REGISTER,
    /*
     * The thread has loaded its stack pointer from elsewhere, as longjmp() and coroutines do, or saved it, as
     * setjmp() does. The event comes before the instruction at `address`, at the latest at the target of the
     * next return or indirect branch.
     */
    RETREAD_EVENT_STACK,
    /* One of the six integer argument registers, before the first instruction of the function at `address`.
     */
    RETREAD_EVENT_ARGUMENT,
    /* The function at `target` has just returned `value` to `address`. */
    RETREAD_EVENT_RESULT,
};

enum retread_pause_cause {
    RETREAD_PAUSE_TRANSLATION,
    RETREAD_PAUSE_FULL_BUFFER, /* the thread waited for the recorder to take its trace */
    RETREAD_PAUSE_SNAPSHOT,
    RETREAD_PAUSE_OTHER,
};

enum { RETREAD_ARGUMENT_COUNT = 6 };

/* A MAINTENANCE value after a DISABLE: the thread was killed somewhere in the code that starts there. */
#define RETREAD_MAINTENANCE_INEXACT 0x0054434158454e49ULL

enum retread_event_flag {
    RETREAD_EVENT_HAS_ADDRESS = 1 << 0,
    RETREAD_EVENT_HAS_TARGET = 1 << 1,
    RETREAD_EVENT_ASYNCHRONOUS = 1 << 2, /* no instruction caused it */
    RETREAD_EVENT_RESUMED = 1 << 3,      /* tracing starts where it stopped */
    RETREAD_EVENT_STATUS = 1 << 4,       /* a PSB+ restates it; nothing happened */
};

/* clang-format off */
struct retread_event {
    enum retread_event_type type;
    uint32_t flags;
    uint64_t address, target;
    union {
        uint64_t value; /* VMCS: its address; FREQUENCY: the core:bus ratio; MAINTENANCE: the payload */
        struct { enum retread_mode mode; bool interrupts; } mode;
        struct { bool in_transaction, aborted; } transaction;
        struct { uint64_t cr3; bool non_root; } paging;
        struct { uint64_t payload; uint8_t bytes; } ptwrite;
        struct { uint32_t hints, extensions; } mwait;
        struct { uint8_t state, sub_state; bool hardware; } power_entry;
        struct { uint8_t last, deepest, wake; } power_exit;
        /* `data` is by enum retread_evd_type; a bit of `has_data` says which of them came. */
        struct { uint64_t data[3]; uint8_t type, vector, has_data; } control;
        struct { uint16_t instructions; uint8_t triggers; bool counted, multiple; } trigger;
        struct { uint64_t duration; enum retread_pause_cause cause; } pause; /* in nanoseconds */
        /*
         * The other fields are 0 unless the call is futex(), with its flags in `futex_operation`, or a thread's
         * exit(), which wakes `futex`. `second_futex` is for the operations that requeue or wake two.
         * `mutex_owner` is the thread that holds `futex`, if the call waits and that looks like a mutex of glibc.
         */
        struct { uint32_t number, futex_operation; uint64_t futex, second_futex; int32_t mutex_owner; } syscall;
        int64_t result; /* the number of threads woken, 0, or minus an errno */
        /* `code` is si_code. `fault_address` is si_addr if `is_fault`, which says that the thread caused it. */
        struct { uint64_t fault_address; int32_t number, code; bool is_fault, is_fatal; } signal;
        struct { uint64_t value; uint32_t number; } reg; /* by enum retread_sample_register */
        /* The two are equal when it is saved. `context` is the address that it was loaded from, or 0. */
        struct { uint64_t pointer, previous, context; } stack;
        struct { uint64_t value; uint32_t index; } argument; /* from 0: RDI, RSI, RDX, RCX, R8, R9 */
        uint64_t reserved[4];
    };
};
/* clang-format on */

/* "enable", "ptwrite" and so on; NULL past the last type. */
RETREAD_API const char *retread_event_name(enum retread_event_type type);

/* The name of an x86-64 Linux system call, such as "futex"; NULL if the number is not known. */
RETREAD_API const char *retread_syscall_name(uint32_t number);

#endif
