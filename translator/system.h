/* What the translator has in place of a C library. Failed system calls return a negated errno. */
#ifndef TRANSLATOR_SYSTEM_H
#define TRANSLATOR_SYSTEM_H

#include "base/util.h"

#include <errno.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#pragma GCC visibility push(hidden)

#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_ACQUIRE)
#define STORE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_RELEASE)
/* For a flag that must be visible before this thread reads another's. */
#define STORE_FENCED(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_SEQ_CST)
#define ADD(variable, amount) __atomic_add_fetch(&(variable), amount, __ATOMIC_SEQ_CST)

enum { PAGE = 4096 };

static inline uint64_t page_start(uint64_t address)
{
    return address & -(uint64_t)PAGE;
}

static inline uint64_t page_end(uint64_t address)
{
    return page_start(address + PAGE - 1);
}

static inline long system_call(long number, long a, long b, long c, long d, long e, long f)
{
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

#define SYSTEM_PADDED(number, a, b, c, d, e, f, ...)                                                         \
    system_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define SYSTEM(...) SYSTEM_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0)

static inline bool failed(long result)
{
    return (unsigned long)result > -(unsigned long)PAGE;
}

static inline uint64_t now(void)
{
    return __builtin_ia32_rdtsc();
}

/* Zeroed private memory, at `hint` if that is free. NULL on failure. */
void *map_memory(uint64_t hint, uint64_t size, int protection);

/* Returns after a wake-up, a signal or a tenth of a second, or at once if the word has another value. */
void wait_for_change(uint32_t *word, uint32_t value);
/*
 * A futex wait with a timeout, if a debugger or the launcher interrupts it, replaces what the kernel keeps
 * for restart_syscall(). A thread that is about to resume a sleep must wait with this instead.
 */
void wait_briefly(void);
void wake_all(uint32_t *word);

/* With `gives_up`, false if it is still taken after a tenth of a second. */
bool lock(uint32_t *mutex, bool gives_up);
void unlock(uint32_t *mutex);

/* Copies to or from the program's memory. False if that faults. */
bool copy_checked(void *to, const void *from, size_t size);

#endif
