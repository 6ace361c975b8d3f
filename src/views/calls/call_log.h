/*
 * Each thread's calls, in the order in which they began. A call's end is known only after those of its
 * callees, so the rows wait until the pass is over: in memory, or in a temporary file if they are many.
 */
#ifndef RT_VIEWS_CALLS_CALL_LOG_H
#define RT_VIEWS_CALLS_CALL_LOG_H

#include "callstack/step_values.h"
#include "callstack/steps.h"
#include "symbolize/selection.h"
#include "views/calls/call_rows.h"

/* A call whose end is still to come. */
struct rt_open_call {
    uint64_t row; /* UINT64_MAX if it has none */
    uint64_t callee_time;
};

struct rt_call_thread {
    int32_t pid, tid;
    uint64_t last_time;
    struct rt_call_rows rows;
    RT_ARRAY(struct rt_open_call) open; /* from the outermost call that is in view */
    uint64_t next_trimming;             /* the count of rows at which all but the last ones go */
    struct rt_step_values values;
};

/* Zero it, and set `view`. */
struct rt_call_log {
    struct rt_step_maker maker;
    const struct retread_calls_view *view;
    struct rt_selection selection;
    RT_ARRAY(struct rt_call_thread) threads;
    struct rt_call_store store;
    uint64_t sequence;
    struct rt_call_order first; /* the calls from this one on are to be listed */
    bool has_frames, has_values;
};

/* Keeps the calls that the view selects, and their callers. */
enum retread_status rt_call_log_fill(struct rt_call_log *log, struct retread_flow *flow,
                                     struct retread_error *error);
void rt_call_log_release(struct rt_call_log *log);

#endif
