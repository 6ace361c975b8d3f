/* How a program ended, and what led there. The stacks come from the trace, so they are right when the real
 * ones are not. */
#ifndef RETREAD_CRASH_H
#define RETREAD_CRASH_H

#include <retread/sample.h>
#include <retread/traced_stack.h>

enum retread_ending {
    RETREAD_ENDING_UNKNOWN,     /* the trace just stops, as when the recording ended first */
    RETREAD_ENDING_EXIT,        /* the program called exit */
    RETREAD_ENDING_SIGNAL,      /* the recording holds a fatal signal */
    RETREAD_ENDING_INTERRUPTED, /* the recording holds no signals, but a thread stopped as at a fault or in
                                   abort() */
};

/* What the evidence points to. */
enum retread_crash_cause {
    RETREAD_CAUSE_OTHER,
    RETREAD_CAUSE_NULL_POINTER,
    RETREAD_CAUSE_STACK_OVERFLOW,
    RETREAD_CAUSE_BAD_RETURN,      /* a return address was overwritten */
    RETREAD_CAUSE_STACK_PROTECTOR, /* the compiler's check has found that a frame was overwritten */
    RETREAD_CAUSE_BAD_CALL,        /* an indirect call or jump went where there is no code */
    RETREAD_CAUSE_ABORT,
};

struct retread_crash_signal {
    int32_t number, code; /* the number is 0 if the signal is not known; `code` is si_code */
    bool is_fault;        /* the thread caused it, and `fault_address` is si_addr */
    uint64_t fault_address;
    uint64_t address; /* of the instruction, as it ran */
    struct retread_quoted_place place;
    const char *text;         /* the instruction's disassembly; NULL if there is no code */
    bool is_exact;            /* false if the trace only shows the block that starts there */
    uint32_t known_registers; /* a bit for each of `registers`, by enum retread_sample_register */
    uint64_t registers[RETREAD_SAMPLE_REGISTERS];
};

struct retread_crash_thread {
    int32_t pid, tid;
    const char *name;    /* NULL if it is not known */
    const char *syscall; /* the system call that it was in, if that is known; else NULL */
    uint64_t time;       /* at which its trace ends; 0 without any */
    struct retread_traced_stack stack;
};

struct retread_crash_call {
    const char *function;
    uint32_t depth;
    bool returned;
    uint64_t count; /* of such calls in a row, which called nothing */
};

struct retread_crash_branch {
    struct retread_quoted_place from, to;
    uint8_t kind; /* enum retread_branch */
    bool taken;
    uint64_t count; /* how often it went this way in a row */
};

struct retread_crash_result {
    enum retread_ending ending;
    enum retread_crash_cause cause;
    /* If the program caught a fault and then ended in or right after its handler, this is that fault. */
    struct retread_crash_signal signal;
    bool was_handled;
    int32_t fatal_signal; /* the one that ended the process, or 0 */
    /* If the values of some calls were recorded: the pointer that the faulting instruction used. Else 0. */
    uint64_t suspect_pointer;
    /*
     * Not NULL if no recorded call gave that pointer, but this register holds one that a call gave and a
     * later one took, as malloc and free do. `suspect_pointer` is then the register's value.
     */
    const char *suspect_register;

    /* Those of the process that were alive at its end. The first is the one that ended it. */
    const struct retread_crash_thread *threads;
    size_t thread_count;
    size_t other_killed; /* further processes that a signal ended */

    /* Of the first thread, the latest last. */
    const struct retread_crash_call *calls;
    const struct retread_crash_branch *branches;
    size_t call_count, branch_count;
};

enum { RETREAD_CRASH_MOST_LAST = 10000 };

struct retread_crash_options {
    size_t size;
    uint32_t last;             /* how many calls and branches to keep; 0 for 16 */
    const char *source_folder; /* where to look for source files first; may be NULL */
    enum retread_syntax syntax;
};

struct retread_crash;

/*
 * Of several processes, it takes the first that crashed, else the first that was killed, else the first of
 * all. It rewinds the flow, which must outlive the result. RETREAD_ERR_NOT_FOUND if no code ran. `options`
 * may be NULL.
 */
RETREAD_API enum retread_status retread_crash_find(struct retread_flow *flow,
                                                   const struct retread_crash_options *options,
                                                   struct retread_crash **crash, struct retread_error *error);
RETREAD_API void retread_crash_destroy(struct retread_crash *crash);

RETREAD_API const struct retread_crash_result *retread_crash_result(const struct retread_crash *crash);

enum retread_crash_format { RETREAD_CRASH_TEXT, RETREAD_CRASH_JSON };

RETREAD_API enum retread_status retread_crash_write(const struct retread_crash *crash,
                                                    enum retread_crash_format format, FILE *stream,
                                                    struct retread_error *error);

#endif
