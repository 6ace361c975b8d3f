/* The insides of the explanation of a crash. */
#ifndef RT_VIEWS_CRASH_CRASH_H
#define RT_VIEWS_CRASH_CRASH_H

#include "views/traced_stack/traced_stack.h"

#include <retread/crash.h>

struct retread_crash {
    struct retread_crash_result result;
    bool has_signals; /* the recorder would have noted one */
    struct rt_places places;
    struct rt_arena arena;
};

/* How one thread's trace ends. */
struct rt_thread_end {
    int32_t pid, tid;
    uint64_t time;
    RT_ARRAY(struct rt_unnamed_frame)
    frames;              /* those that were open at its last instruction, innermost first */
    uint64_t frames_end; /* the thread's count of instructions then, plus 1 */
    uint64_t syscall;    /* the number of the one that it is in, plus 1; or 0 */

    /* Only the fields that a recording gives are filled in. Without a number, tracing stopped between
     * branches. */
    struct retread_crash_signal stop;
    bool is_stopped;
    struct retread_crash_signal fault; /* the last that a handler caught */
    uint64_t fault_instructions, fault_time;
    size_t fault_handler; /* the index in `frames` of that handler, plus 1; 0 if it has ended */
};

/* The result of a recorded call. */
struct rt_given_value {
    uint64_t value;
    bool was_taken; /* as the first argument of a later call */
};

/* A result replaces the one before it in its slot, so that memory does not grow with the calls. */
enum { RT_GIVEN_VALUE_BITS = 18 };

static inline struct rt_given_value *rt_given_slot(struct rt_given_value *given, uint64_t value)
{
    return &given[rt_hash(value) >> (64 - RT_GIVEN_VALUE_BITS)];
}

/* A zeroed one is empty. */
struct rt_thread_ends {
    RT_ARRAY(struct rt_thread_end) threads; /* in order of appearance */
    struct rt_given_value *given;           /* NULL if no values were recorded */
    bool has_signals;
};

/* Release them even after a failure. */
enum retread_status rt_find_thread_ends(struct retread_flow *flow, struct rt_thread_ends *ends,
                                        struct retread_error *error);
void rt_thread_ends_release(struct rt_thread_ends *ends);

/* An instruction that ran. */
struct rt_ran {
    struct retread_location at;
    uint8_t branch, mode; /* the mode is 0 if there is none */
};

/* A call whose callee was stopped before its first instruction had run, so that the trace has no frame for
 * it. */
struct rt_pending_call {
    struct retread_location at;
    uint32_t depth;
};

/*
 * These fill in the result's last branches and last calls, from a flow of one thread. `next` is where the
 * thread was about to go on, if that is known. It and `pending` may be NULL. *last_ran is its last
 * instruction.
 */
enum retread_status rt_find_last_branches(struct retread_crash *crash, struct retread_flow *flow,
                                          const struct retread_location *next, size_t most,
                                          struct rt_ran *last_ran, struct retread_error *error);
enum retread_status rt_find_last_calls(struct retread_crash *crash, struct retread_flow *flow,
                                       const struct rt_pending_call *pending, size_t most,
                                       struct retread_error *error);

/* Sets the result's cause and its suspect pointer from the rest of it. `branch` is that of the signal's
 * instruction. */
void rt_diagnose(struct retread_crash_result *result, enum retread_branch branch,
                 struct rt_given_value *given);

#endif
