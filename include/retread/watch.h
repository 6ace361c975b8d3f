/* Running a command, and unwinding its stack at each hit of a probe. It needs no PT. */
#ifndef RETREAD_WATCH_H
#define RETREAD_WATCH_H

#include <retread/probe.h>
#include <retread/unwind.h>

/* It lasts until the callback returns. */
struct retread_hit {
    int32_t pid, tid;
    const char *thread_name; /* NULL if it is not known */
    uint64_t time;           /* nanoseconds since about the machine's start */
    uint64_t number;         /* from 1, counting the hits that were skipped */
    struct retread_unwind_stack stack;
};

enum retread_watch_flag {
    RETREAD_WATCH_UPROBE = 1 << 0, /* for a user location, in place of hardware breakpoints; needs root */
    /* Once on_hit has returned false, finishing does not wait for the command, which the caller must reap. */
    RETREAD_WATCH_LEAVE_RUNNING = 1 << 1,
};

/* What it points to must outlive the watch. */
struct retread_watch_options {
    size_t size;
    const struct retread_probe *probe;
    char *const *command; /* ends with NULL; found through PATH, and run in the caller's environment */
    uint32_t flags;
    uint64_t skip, count; /* hits to let pass, and then to report; a count of 0 is no limit */
    /* Runs on a thread of the library, for one hit at a time. False takes the probe away. */
    bool (*on_hit)(void *context, const struct retread_hit *hit);
    void *context;
};

struct retread_watch_summary {
    int wait_status; /* the command's, as from waitpid(); 0 if it was left running */
    bool placed;     /* false if no process loaded the probe's file */
    uint64_t hits;   /* with those that were skipped */
    uint64_t lost;   /* further hits of a kprobe or uprobe, which came too fast */
};

struct retread_watch;

/*
 * Attaches the probe and starts the command. Breakpoints are set by a second child, which takes them away if
 * the caller's process dies. Until the watch is finished, wait for neither child.
 */
RETREAD_API enum retread_status retread_watch_start(const struct retread_watch_options *options,
                                                    struct retread_watch **watch,
                                                    struct retread_error *error);

/* The command's process, to send signals to; 0 for NULL. */
RETREAD_API int32_t retread_watch_pid(const struct retread_watch *watch);

/* Waits for the command to end, and frees the watch. SIGCHLD must not be ignored. */
RETREAD_API enum retread_status retread_watch_finish(struct retread_watch *watch,
                                                     struct retread_watch_summary *summary,
                                                     struct retread_error *error);

#endif
