/* Recording a program into a perf.data, with the processor's PT or in software (the emulator). */
#ifndef RETREAD_RECORD_H
#define RETREAD_RECORD_H

#include <retread/base.h>

enum retread_backend { RETREAD_BACKEND_AUTO, RETREAD_BACKEND_HARDWARE, RETREAD_BACKEND_EMULATOR };

enum retread_timing {
    RETREAD_TIMING_NORMAL, /* TSC and MTC: a microsecond or less */
    RETREAD_TIMING_COARSE, /* TSC alone: the smallest trace */
    RETREAD_TIMING_FINE,   /* CYC too: single branches, or in software each call and return */
};

enum retread_recorder_flag {
    RETREAD_RECORDER_KERNEL = 1 << 0,  /* trace kernel code; the output is then a folder */
    RETREAD_RECORDER_NO_USER = 1 << 1, /* and no user code */
};

/* What it points to must outlive the recorder. */
struct retread_recorder_options {
    size_t size;
    const char *output;   /* NULL for "perf.data" */
    char *const *command; /* ends with NULL; found through PATH, and run in the caller's environment */
    int32_t pid;          /* instead of a command, a process that is running */
    enum retread_backend backend;
    enum retread_timing timing;
    uint32_t flags;
    uint64_t snapshot_size; /* keep only a ring of this many bytes; 0 for the whole trace */
    const char *filter;     /* address filters, as for perf record --filter; may be NULL */
    const char *trigger;    /* a probe location or "signal:NAME", which implies a ring; may be NULL */
    uint64_t skip, count;   /* hits to let pass, and then to take snapshots at; a count of 0 means 1 */
    uint64_t slower_than;   /* if not 0, a hit is the end of a call that took more nanoseconds */
    /* The functions whose arguments and results to record: "FUNCTION", in any file, or "FILE:FUNCTION". */
    const char *const *values;
    size_t value_count;
};

struct retread_recorder;

/* Checks the options and chooses the back end. Nothing is run or written yet. */
RETREAD_API enum retread_status retread_recorder_open(const struct retread_recorder_options *options,
                                                      struct retread_recorder **recorder,
                                                      struct retread_error *error);
RETREAD_API void retread_recorder_close(struct retread_recorder *recorder);

/* The back end in use and, unless `reason` is NULL, why. The recorder owns the text. */
RETREAD_API enum retread_backend retread_recorder_backend(const struct retread_recorder *recorder,
                                                          const char **reason);

/*
 * Records until the program ends, once. *wait_status is the program's, as from waitpid(), or 0 for a process
 * that was already running. SIGCHLD must not be ignored.
 */
RETREAD_API enum retread_status retread_recorder_run(struct retread_recorder *recorder, int *wait_status,
                                                     struct retread_error *error);

struct retread_recorder_summary {
    const char *path; /* the output, or another name if something else took its place during the run */
    uint64_t bytes;
    uint64_t trigger_snapshots; /* how many snapshots the trigger took */
};

/* What a successful run wrote; NULL without one. The recorder owns it. */
RETREAD_API const struct retread_recorder_summary *
retread_recorder_summary(const struct retread_recorder *recorder);

/* What the user should know about the run, such as a part that was not traced. NULL past the last. */
RETREAD_API const char *retread_recorder_warning(const struct retread_recorder *recorder, size_t index);

/* These two are safe in a signal handler and from any thread. The first does nothing without a ring. */
RETREAD_API void retread_recorder_snapshot(struct retread_recorder *recorder);
/* Sends the command a signal, unless that is 0, or ends the recording of a process that was running. */
RETREAD_API void retread_recorder_interrupt(struct retread_recorder *recorder, int signal);

/* For the program that is recorded: takes a snapshot if there is a ring, and otherwise does nothing. */
RETREAD_API void retread_snapshot(void);

enum retread_ability {
    RETREAD_ABILITY_PT,
    RETREAD_ABILITY_PERMISSION,
    RETREAD_ABILITY_LOCKED_MEMORY,
    RETREAD_ABILITY_PERF,
    RETREAD_ABILITY_KERNEL_TRACING,
    RETREAD_ABILITY_EMULATOR,
    RETREAD_ABILITY_KERNEL_PROBES,
};

/* A few words, such as "locked memory"; NULL past the last. */
RETREAD_API const char *retread_ability_name(enum retread_ability ability);

/* Tests this machine. The finding's message says what is there or, on failure, the cause and the remedy. */
RETREAD_API enum retread_status retread_ability_check(enum retread_ability ability,
                                                      struct retread_error *finding);

#endif
