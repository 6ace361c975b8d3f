#include "system.h"

#include <limits.h>
#include <linux/futex.h>
#include <time.h>

enum { UNLOCKED, LOCKED, CONTENDED };

static const struct timespec longest_wait = { .tv_nsec = 100 * 1000 * 1000 };

void *memcpy(void *restrict to, const void *restrict from, size_t size)
{
    void *next = to;
    __asm__ volatile("rep movsb" : "+D"(next), "+S"(from), "+c"(size) : : "memory");
    return to;
}

void *memset(void *to, int byte, size_t size)
{
    void *next = to;
    __asm__ volatile("rep stosb" : "+D"(next), "+c"(size) : "a"(byte) : "memory");
    return to;
}

int memcmp(const void *first, const void *second, size_t size)
{
    for (const uint8_t *a = first, *b = second; size; size--, a++, b++)
        if (*a != *b)
            return *a - *b;
    return 0;
}

/* Compilers call these two of their own accord. */
int bcmp(const void *first, const void *second, size_t size) __attribute__((alias("memcmp")));

void *memmove(void *to, const void *from, size_t size)
{
    if ((uintptr_t)to - (uintptr_t)from >= size)
        return memcpy(to, from, size); /* ours copies forwards */
    while (size--)
        ((volatile uint8_t *)to)[size] = ((const uint8_t *)from)[size];
    return to;
}

size_t strlen(const char *text)
{
    const volatile char *end = text; /* or the compiler would make this loop a call of strlen() */

    while (*end)
        end++;
    return end - text;
}

void *map_memory(uint64_t hint, uint64_t size, int protection)
{
    long address = SYSTEM(SYS_mmap, hint, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    if (failed(address))
        return NULL;
    SYSTEM(SYS_madvise, address, size, MADV_DONTDUMP);
    return (void *)address;
}

void wait_for_change(uint32_t *word, uint32_t value)
{
    SYSTEM(SYS_futex, word, FUTEX_WAIT, value, &longest_wait);
}

void wait_briefly(void)
{
    struct timespec pause = { .tv_nsec = 200 * 1000 };
    SYSTEM(SYS_ppoll, NULL, 0, &pause);
}

void wake_all(uint32_t *word)
{
    SYSTEM(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

bool lock(uint32_t *mutex, bool gives_up)
{
    for (int spins = 0; spins < 100; spins++) {
        if (LOAD(*mutex) == UNLOCKED && __sync_bool_compare_and_swap(mutex, UNLOCKED, LOCKED))
            return true;
        __builtin_ia32_pause();
    }
    while (__atomic_exchange_n(mutex, CONTENDED, __ATOMIC_ACQUIRE) != UNLOCKED)
        if (SYSTEM(SYS_futex, mutex, FUTEX_WAIT_PRIVATE, CONTENDED, gives_up ? &longest_wait : NULL) ==
            -ETIMEDOUT)
            return false;
    return true;
}

void unlock(uint32_t *mutex)
{
    if (__atomic_exchange_n(mutex, UNLOCKED, __ATOMIC_RELEASE) == CONTENDED)
        SYSTEM(SYS_futex, mutex, FUTEX_WAKE_PRIVATE, 1);
}
