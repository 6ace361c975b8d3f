/*
 * A quicker replay for views that add up calls. It takes an item of code that is plain: it has operations, it
 * runs in a frame, none of its blocks reaches into another function, and its times are just those of its
 * chunk. The view keeps its state in a local variable, and is told only of calls.
 */
#ifndef RT_CALLSTACK_PLAIN_CODE_H
#define RT_CALLSTACK_PLAIN_CODE_H

#include "callstack/replay.h"

/* A position in the item's chunk, and its time if that is needed. */
struct rt_plain_moment {
    uint64_t position, time;
};

RT_INLINE uint64_t rt_plain_weight(struct rt_plain_moment moment, bool by_time)
{
    return by_time ? moment.time : moment.position;
}

/* A frame that opens has its function. The rest of it is the view's. */
struct rt_plain_hooks {
    void (*enter)(void *state, struct rt_open_frame *frame, const struct rt_stack_op *op,
                  struct rt_plain_moment now);
    void (*leave)(void *state, struct rt_open_frame *frame, struct rt_plain_moment now);
    /*
     * May be NULL. Code of another function than the top frame's has run, such as a stub. It ends at the
     * operation `next`, which may be the item's `end_op`.
     */
    void (*run_in)(void *state, struct rt_open_frame *top, const struct rt_stack_op *next, uint32_t function,
                   struct rt_plain_moment from, struct rt_plain_moment until);
};

RT_INLINE struct rt_plain_moment rt_plain_moment_at(struct rt_interpolation *times, uint32_t position,
                                                    bool needs_time)
{
    return (struct rt_plain_moment){ position, needs_time ? rt_time_at(times, position) : 0 };
}

static inline struct rt_plain_moment rt_plain_start(const struct rt_item *item)
{
    return (struct rt_plain_moment){ item->code.start.position, item->time };
}

static inline struct rt_plain_moment rt_plain_end(const struct rt_item *item)
{
    return (struct rt_plain_moment){ item->code.end_position, item->end_time };
}

_Static_assert(RT_OP_TAIL_CALL &RT_OP_CALL && !(RT_OP_LEAVE & RT_OP_CALL), "one bit tells the calls");

RT_INLINE void rt_replay_plain_code(struct rt_open_frame *top, const struct rt_item *item,
                                    const struct rt_plain_hooks *hooks, void *state, bool needs_time)
{
    struct rt_interpolation times = rt_interpolation_from(item->code.anchor);

    const struct rt_stack_op *op = item->code.first_op, *end = item->code.end_op;

    if (hooks->run_in && item->code.function != top->function)
        hooks->run_in(state, top, op, item->code.function, rt_plain_start(item),
                      rt_plain_moment_at(&times, op->position, needs_time));
    for (; op < end; op++) {
        struct rt_plain_moment now = rt_plain_moment_at(&times, op->position, needs_time);
        if (op->kind & RT_OP_CALL) {
            (++top)->function = op->function;
            hooks->enter(state, top, op, now);
            continue;
        }
        if (RT_LIKELY(op->kind == RT_OP_LEAVE))
            hooks->leave(state, top--, now);
        if (hooks->run_in && RT_UNLIKELY(op->function != top->function)) {
            uint32_t until = op + 1 < end ? op[1].position : item->code.end_position;
            if (until > op->position)
                hooks->run_in(state, top, op + 1, op->function, now,
                              rt_plain_moment_at(&times, until, needs_time));
        }
    }
}

#endif
