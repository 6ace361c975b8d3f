#include "record/emulator/area.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>

enum { PAGE_BYTES = 4096 };

static size_t ring_offset(const struct rt_area_setup *setup, size_t slot)
{
    size_t slots_end = sizeof(struct rt_area) + setup->slot_count * sizeof(struct rt_slot);
    return (slots_end + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES + slot * setup->ring_size;
}

size_t rt_area_size(const struct rt_area_setup *setup)
{
    return ring_offset(setup, setup->slot_count);
}

uint8_t *rt_area_ring(struct rt_area *area, const struct rt_area_setup *setup, size_t slot)
{
    return (uint8_t *)area + ring_offset(setup, slot);
}

uint64_t rt_area_advance(struct rt_area *area, uint64_t time)
{
    uint64_t clock = RT_LOAD(area->clock);
    while (clock < time)
        if (__atomic_compare_exchange_n(&area->clock, &clock, time, true, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
            return time;
    return clock;
}

bool rt_area_count_hit(struct rt_area *area)
{
    const struct rt_trigger_setup *trigger = &area->setup.trigger;
    uint64_t earlier = RT_ADD(area->hits, 1);
    return earlier >= trigger->skip && earlier - trigger->skip < trigger->count;
}

void rt_area_ring_doorbell(struct rt_area *area)
{
    RT_ADD(area->doorbell, 1);
    rt_futex_wake(&area->doorbell);
}

void rt_life_begin(pthread_mutex_t *life)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(life, &attributes);
    pthread_mutexattr_destroy(&attributes);
    pthread_mutex_lock(life);
}

bool rt_life_ended(pthread_mutex_t *life)
{
    int result = pthread_mutex_trylock(life);
    if (result == EOWNERDEAD)
        pthread_mutex_consistent(life);
    if (result == EOWNERDEAD || !result)
        pthread_mutex_unlock(life);
    return result != EBUSY;
}

void rt_futex_wait(uint32_t *word, uint32_t value)
{
    syscall(SYS_futex, word, FUTEX_WAIT, value, &(struct timespec){ .tv_nsec = RT_WAIT_NANOSECONDS });
}

void rt_futex_wake(uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}
