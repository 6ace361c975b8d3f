/*
 * Pairs the futex calls that wait with those that wake. A wake says how many threads it woke, and the kernel
 * wakes those that have waited longest. A woken thread can return before its waker does, and even wake the
 * next thread. So wakes are paired in the order in which they began, and not in that of their ends.
 */
#ifndef RT_VIEWS_WAITS_FUTEXES_H
#define RT_VIEWS_WAITS_FUTEXES_H

#include "views/waits/waits.h"

enum { RT_FUTEX_QUEUES = 1024 };

/* A call that is under way, or that has ended while an earlier wake of its futex is still under way. */
struct rt_futex_call {
    struct rt_futex_call *next, *previous;
    struct rt_wait wait; /* of a wake, only the process, the futex, the start and the waker */
    bool wakes, has_ended;
    uint64_t waker_end;                /* when the call of `wait.waker` returned */
    uint64_t unpaired;                 /* of the threads that a wake woke */
    uint64_t part_start, longest_part; /* wakes of other threads cut a wait into parts */
};

/* Zero it, then set `waits`. A queue has its wakes, the latest first, and then its waits in order. */
struct rt_futexes {
    struct retread_waits *waits;
    size_t ended_count, deferred_count; /* the waits and the wakes that have `has_ended` */
    struct rt_futex_queue {
        struct rt_futex_call *first, *last;
    } queues[RT_FUTEX_QUEUES];
};

/* `wait` has its process, futex and start. NULL when memory runs out. */
struct rt_futex_call *rt_futex_begin(struct rt_futexes *futexes, const struct rt_wait *wait, bool wakes);

/* These end the call and free it. A wait without a capture is not listed. */
void rt_futex_end_wait(struct rt_futexes *futexes, struct rt_futex_call *call, const struct rt_wait *wait,
                       bool was_woken);
/* With `needs_result`, it pairs the wake at once, and gives how many of the `count` woken it has not found.
 */
uint64_t rt_futex_end_wake(struct rt_futexes *futexes, struct rt_futex_call *call, struct rt_waker waker,
                           uint64_t end, uint64_t count, bool needs_result);

#endif
