/* Triggers and values. The thread that hits a trigger stops, with all others, until the snapshot is taken. */
#ifndef TRANSLATOR_HOOKS_H
#define TRANSLATOR_HOOKS_H

#include "thread.h"

/* These four need the mutex. */
void add_hook(struct rt_hook hook);
void remove_hooks(uint64_t start, uint64_t end);
unsigned find_hooks(uint64_t address);
bool is_watched_return(uint64_t address);

/* Beside enum rt_hook_flags: a call instruction has led here, and not a jump. */
enum { HOOK_BY_CALL = 1 << 8 };

extern uint32_t hook_count;

/* enum rt_hook_flags */
static inline unsigned hooks_at(uint64_t address)
{
    return hook_count ? find_hooks(address) : 0;
}

/* The thread is at a function's first instruction, or has returned to an address that is watched. */
void hook_function(struct thread *thread, unsigned hooks);
void hook_return(struct thread *thread);
void hook_signal(struct thread *thread, int signal);
void take_snapshot(struct thread *thread, enum rt_ask reason);

/* A kernel probe counts the hits within the program's own system calls. */
void probe_open(struct thread *thread);
void probe_close(struct thread *thread);
void probe_before_syscall(struct thread *thread, bool may_not_return);
void probe_after_syscall(struct thread *thread);

#endif
