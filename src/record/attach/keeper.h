/*
 * The keeper is the small process that holds the program under ptrace. A breakpoint stays set when its tracer
 * dies, and kills the program at its next hit. So the caller's process is not the tracer: if it ends in any
 * way, the keeper sees its socket close, takes the breakpoints away and lets the program go on.
 */
#ifndef RT_RECORD_ATTACH_KEEPER_H
#define RT_RECORD_ATTACH_KEEPER_H

#include "record/attach/watcher_private.h"

/* What follows is used in the keeper's process only, which has a copy of the watcher. */
struct rt_keeper {
    struct rt_watcher *watcher;
    int socket;        /* to the caller's process */
    int child_signals; /* a signalfd for SIGCHLD */
};

void rt_keeper_report_attached(const struct rt_keeper *keeper);

/* Returns when the hit has been handled. False if no more hits are wanted. */
bool rt_keeper_report_hit(const struct rt_keeper *keeper, const struct rt_hit *hit);

/* Whether the watcher is being finished, or its process is gone. */
bool rt_keeper_must_detach(const struct rt_keeper *keeper);

/* Sleeps until a thread may have stopped or ended or, with `or_detach`, until it is time to detach. */
void rt_keeper_sleep(const struct rt_keeper *keeper, bool or_detach);

/* tracer.c: attaches, reports hits, and returns when it has detached. */
enum retread_status rt_trace_program(const struct rt_keeper *keeper, struct retread_error *error);

#endif
