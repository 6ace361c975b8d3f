/* The program's system calls. Most go to the kernel as they are. */
#ifndef TRANSLATOR_SYSCALLS_H
#define TRANSLATOR_SYSCALLS_H

#include "thread.h"

#include <sched.h>

/* The thread is at a SYSCALL instruction. It stays there if the call has to be made again. */
void handle_syscall(struct thread *thread);
void finish_syscall(struct thread *thread, long result);

/* Each of these returns the call's result, or SYSCALL_REPEAT. */
long program_syscall(long number, const uint64_t arguments[6]);
long child_syscall(struct thread *thread, long number, const uint64_t arguments[6]);
long exec_syscall(struct thread *thread, long number, const uint64_t arguments[6]);
long exit_syscall(struct thread *thread, int status);
long limit_syscall(struct thread *thread, long number, const uint64_t arguments[6]);

/* Undoes what limit_syscall() has added to RLIMIT_AS. */
void restore_address_limit(struct process *process);

/* For entry.S */
_Noreturn void start_child(struct thread *thread);
_Noreturn void boot(const struct rt_boot *given);

#endif
