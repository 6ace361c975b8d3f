/* Turns a batch into steps, on a worker: one for each frame that enters or leaves, and one for each record.
 */
#ifndef RT_CALLSTACK_STEPS_H
#define RT_CALLSTACK_STEPS_H

#include "callstack/pass.h"

/* Zero it, and set the options. */
struct rt_step_maker {
    bool inlined; /* as in struct retread_calls_options */
    bool wants_details;
    /* Calls that are shorter or deeper may be left out. Not all of them are. */
    uint64_t min_duration, levels;

    /* For the calling thread. By thread: the starts of its open inlined calls. */
    RT_ARRAY(RT_ARRAY(struct retread_step)) inlined_starts;
};

/* With details, beside enum retread_step_kind: a step that has nothing but `hidden_time`. */
enum { RT_STEP_HIDDEN_TIME = RETREAD_STEP_RECORD + 1 };

struct rt_step_detail {
    uint64_t
        hidden_time; /* in calls that were left out since the thread's last step, all made by its top frame */
    /* For ENTER. */
    struct retread_location call_site; /* `binary` is NULL if it is not known */
    bool is_earlier;                   /* it was open where the pass began */
};

struct rt_steps {
    struct retread_step *items;
    size_t count, capacity;
    RT_ARRAY(struct rt_step_detail) details; /* by step, if they are wanted */

    /* Only while they are made. */
    const struct rt_step_maker *maker;
    uint64_t hidden_time;
    RT_ARRAY(struct rt_inlined_piece) pieces;
    struct rt_map pieces_of_block;
};

/* For a view whose context begins with a struct rt_step_maker. Its result is a struct rt_steps. */
bool rt_replay_steps(void *maker, struct rt_replay *replay, const struct rt_batch *batch, void **steps);
void rt_steps_free(void *result);

/* The view's `take` must call this first. False when memory runs out. */
bool rt_steps_complete(struct rt_step_maker *maker, struct rt_steps *steps);
void rt_step_maker_release(struct rt_step_maker *maker);

#endif
