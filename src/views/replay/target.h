/* The replayed process as a debugger sees it: it has a position and breakpoints, and runs in both directions.
 */
#ifndef RT_VIEWS_REPLAY_TARGET_H
#define RT_VIEWS_REPLAY_TARGET_H

#include "views/replay/stand_in.h"

/* gdb's `finish` shows a result of 0 where it has none, unless the stop is not that of its breakpoint. */
struct rt_awaited_return {
    const struct rt_replayed_thread *thread; /* NULL unless a `finish` is under way */
    uint64_t address, stack_pointer;
    enum rt_result_place {
        RT_RESULT_ELSEWHERE,
        RT_RESULT_IN_RAX,
        RT_RESULT_NONE
    } result; /* as in setup.py */
};

struct rt_target {
    struct rt_execution execution;
    struct rt_loaded_objects objects;
    uint64_t position;
    size_t list;                             /* of loaded objects, which gdb has been told of */
    const struct rt_replayed_thread *thread; /* of the last stop */
    const struct rt_handled_fault *fault;    /* that the thread is at; may be NULL */
    bool has_shown_signal;                   /* the fatal one, at this position */

    struct rt_map breakpoints; /* by address: whether it is inserted now */
    RT_ARRAY(uint64_t) addresses;
    struct rt_awaited_return awaited;

    /* What other threads ran while gdb stepped one thread over a breakpoint. Their hits are still to come. */
    struct rt_position_range passed_over;
    bool passed_backward;

    const struct rt_replayed_thread *shown_thread; /* whose state these two hold; may be NULL */
    struct rt_thread_position state;
    struct rt_stand_in_stack stack;
};

struct rt_move {
    bool is_backward, is_step;
    bool is_alone;                           /* other threads move too, but hit no breakpoints */
    const struct rt_replayed_thread *thread; /* needed for a step and if it is alone */
};

enum rt_stop_reason {
    RT_STOP_STEPPED,
    RT_STOP_BREAKPOINT,
    RT_STOP_LIBRARIES, /* other ones are loaded from here on; gdb repeats the move */
    RT_STOP_BEGINNING,
    RT_STOP_END,
    RT_STOP_SIGNAL, /* the fatal one */
    RT_STOP_FAULT,
    RT_STOP_GAP,
    RT_STOP_UNWOUND,  /* the call that gdb waits for will not return */
    RT_STOP_RETURNED, /* see struct rt_awaited_return */
    RT_STOP_INTERRUPTED,
};

struct rt_target_stop {
    enum rt_stop_reason reason;
    uint64_t gaps;                    /* that the move has crossed */
    enum retread_gap_cause gap_cause; /* of one of them */
};

/* Release the target even after a failure. */
enum retread_status rt_target_open(struct rt_target *target, struct retread_flow *flow, int32_t pid,
                                   struct retread_error *error);
void rt_target_release(struct rt_target *target);

bool rt_thread_is_alive(const struct rt_target *target, const struct rt_replayed_thread *thread);
struct rt_process_memory rt_target_memory(const struct rt_target *target);
/* Makes `stack` that of a thread. */
enum retread_status rt_target_show(struct rt_target *target, const struct rt_replayed_thread *thread,
                                   struct retread_error *error);

enum retread_status rt_target_move(struct rt_target *target, const struct rt_move *move,
                                   struct rt_target_stop *stop, struct retread_error *error);

#endif
