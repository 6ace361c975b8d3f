/* Where threads blocked, for how long, and which thread woke them. */
#ifndef RETREAD_WAITS_H
#define RETREAD_WAITS_H

#include <retread/calls.h>

#include <stdio.h>

enum { RETREAD_DEEPEST_WAIT_STACK = 1024 }; /* of a deeper stack, the innermost frames are kept */

/* Equal stacks have the same address. */
struct retread_wait_stack {
    const struct retread_function *const *functions; /* outermost first */
    size_t depth;
    uint32_t id; /* small: an index for side tables */
};

enum retread_wait_kind {
    RETREAD_WAIT_SYSTEM_CALL,
    RETREAD_WAIT_PREEMPTED, /* the thread could have run, but had no CPU */
    RETREAD_WAIT_OTHER,     /* it blocked elsewhere in the kernel, as in a page fault */
};

/* A futex call that woke threads. Only the software recorder sees which futex a call is about. */
struct retread_waker {
    const struct retread_wait_stack *stack; /* NULL if the waker is not known */
    uint64_t time;
    int32_t tid;
};

struct retread_wait {
    int32_t pid, tid;
    uint64_t start, end;
    const struct retread_wait_stack *stack;
    enum retread_wait_kind kind;
    int32_t system_call; /* see retread_syscall_name(); -1 if there is none, or it is not known */
    uint64_t futex;      /* its address, or 0 */
    bool never_ends;     /* `end` is when the thread was killed, or the recording ended */
    bool ended_by_exit;  /* another thread made the process exit. Then `never_ends` is false */
    bool is_deadlocked;  /* the mutex's holder has ended, or holders wait for each other in a cycle */
    struct retread_waker waker;
    /*
     * A lock may pass through several threads before the waiter gets it. This is the one whose wake ended the
     * longest part of the wait, so the one that held the lock longest. It is often `waker` itself.
     * If the wait never ends or an exit ended it, this has no stack: `tid` is the thread that holds the mutex
     * from `time` to the end, or -1 if that is not known.
     */
    struct retread_waker holder;
};

struct retread_wait_holder {
    const struct retread_wait_stack *stack;
    uint64_t count, total; /* of the waits that it held up */
};

/* The waits of one kind that have the same system call and stack. */
struct retread_wait_group {
    struct retread_wait longest;
    uint64_t count, total;
    const struct retread_wait_holder *holders; /* by falling total */
    size_t holder_count;
};

struct retread_waits_summary {
    uint64_t count, total;
    uint64_t never_ending_count;
    size_t group_count;
    uint64_t ended_by_exit_count;
};

struct retread_waits_options {
    size_t size;
    /*
     * Shorter waits are left out. With 0, a system call counts as a wait if the recording shows that it
     * blocked, by a switch record or by a futex's result. Where the recording cannot show that, it must take
     * 50 us.
     */
    uint64_t min_duration;
    const struct retread_calls_options *calls; /* may be NULL */
};

struct retread_waits;

/* Rewinds the flow and reads it. The flow must outlive the result. `options` may be NULL. */
RETREAD_API enum retread_status retread_waits_create(struct retread_flow *flow,
                                                     const struct retread_waits_options *options,
                                                     struct retread_waits **waits,
                                                     struct retread_error *error);
RETREAD_API void retread_waits_destroy(struct retread_waits *waits);

RETREAD_API const struct retread_waits_summary *retread_waits_summary(const struct retread_waits *waits);

/*
 * The waits that never end come first, deadlocks before the others. Then come those that ended, roughly in
 * that order, and last those that an exit ended. RETREAD_END past the last. Many waits are kept in a
 * temporary file, so it is fastest to read them in order.
 */
RETREAD_API enum retread_status retread_waits_get(struct retread_waits *waits, uint64_t index,
                                                  struct retread_wait *wait, struct retread_error *error);

/* The groups of the waits that ended, by falling total; those that an exit ended last. NULL past the last. */
RETREAD_API const struct retread_wait_group *retread_waits_group(const struct retread_waits *waits,
                                                                 size_t index);

/* Text shows up to `most_groups` groups, or all for 0. JSON has a line for each wait. */
RETREAD_API enum retread_status retread_waits_write(struct retread_waits *waits,
                                                    enum retread_calls_format format, size_t most_groups,
                                                    FILE *stream, struct retread_error *error);

#endif
