/*
 * A run's weight, piece by piece. Times are read off the thread's clock, and not shared out within the run,
 * so they depend neither on where runs were cut nor on how fine the pieces are.
 */
#ifndef RT_CALLSTACK_PORTIONS_H
#define RT_CALLSTACK_PORTIONS_H

#include "callstack/walker.h"

struct rt_portions {
    const struct rt_pace *pace;
    uint64_t instructions, time; /* the thread's, before the next piece */
    bool by_time;
};

static inline struct rt_portions rt_portions_of(const struct rt_thread *thread, const struct rt_run *run,
                                                bool by_time)
{
    return (struct rt_portions){ run->pace, thread->instructions - run->instructions,
                                 thread->time - run->time, by_time };
}

static inline uint64_t rt_take_portion(struct rt_portions *portions, uint64_t instructions)
{
    uint64_t before = portions->time;

    if (!portions->by_time)
        return instructions;
    if (portions->pace)
        portions->time = rt_pace_time(portions->pace, portions->instructions += instructions);
    return portions->time - before;
}

#endif
