#include "mutexes.h"

#include <linux/futex.h>

enum {
    LOCK_PI2 = 13, /* older kernel headers lack it */
    LOCKED_WITH_WAITERS = 2,
    MOST_WAITS_FOR_THREADS = 1000,
    REMEMBERED_THREADS = 512,
};

/* The start of glibc's pthread_mutex_t, which its static initializers have made part of its ABI. */
struct glibc_mutex {
    uint32_t lock, count, owner;
};

/* Both ids of the latest thread for each remainder of its own id. It finds those that have ended too. */
static uint64_t latest_threads[REMEMBERED_THREADS];

void remember_thread(struct thread *thread)
{
    uint32_t tid = thread->tid;

    STORE(thread->recorded_tid, thread->slot->tid);
    if (!thread->process->shares_memory)
        STORE(latest_threads[tid % REMEMBERED_THREADS], (uint64_t)thread->recorded_tid << 32 | tid);
}

void forget_threads(void)
{
    memset(latest_threads, 0, sizeof latest_threads);
    space.starting_threads = 0;
}

/* The memory of a thread is reused but never given back, so the list can be read without the mutex. */
static int32_t recorded_tid_of(const struct process *process, uint32_t tid)
{
    uint64_t latest = LOAD(latest_threads[tid % REMEMBERED_THREADS]);

    if ((uint32_t)latest == tid && !process->shares_memory)
        return (int32_t)(latest >> 32);
    for (const struct thread *thread = LOAD(space.threads); thread; thread = LOAD(thread->next))
        if ((uint32_t)LOAD(thread->tid) == tid && LOAD(thread->process) == process && !LOAD(thread->is_free))
            return LOAD(thread->recorded_tid);
    return 0;
}

/* The lock of a robust mutex, and of one that inherits priority, holds its owner's id. */
static bool may_wait_for_mutex(const struct thread *thread)
{
    uint32_t command = thread->registers.general[RSI] & FUTEX_CMD_MASK,
             expected = thread->registers.general[RDX];

    if (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET)
        return expected == LOCKED_WITH_WAITERS || expected & FUTEX_WAITERS;
    return command == FUTEX_LOCK_PI || command == LOCK_PI2;
}

void wait_for_possible_owners(const struct thread *thread)
{
    for (int waits = 0; LOAD(space.starting_threads) > 0 && may_wait_for_mutex(thread); waits++) {
        if (waits < MOST_WAITS_FOR_THREADS)
            wait_briefly();
        else
            STORE(space.starting_threads, 0);
    }
}

int32_t find_mutex_owner(const struct thread *thread)
{
    uint64_t address = thread->registers.general[RDI];
    struct glibc_mutex mutex;

    /* A program with userfaultfd could notice a read of any page but the futex's. */
    if (!may_wait_for_mutex(thread) || address % PAGE > PAGE - sizeof mutex ||
        !copy_checked(&mutex, (const void *)address, sizeof mutex))
        return 0;
    bool is_held = mutex.lock == LOCKED_WITH_WAITERS || (mutex.lock & FUTEX_TID_MASK) == mutex.owner;
    return is_held && mutex.owner ? recorded_tid_of(thread->process, mutex.owner) : 0;
}
