/*
 * Signals. The translator catches every signal that the program handles or would die of, on a stack of its
 * own. It holds the signal until the thread is at an instruction of the program's, which takes about a
 * microsecond, and then builds the frame that the kernel would have built there.
 */
#ifndef TRANSLATOR_SIGNALS_H
#define TRANSLATOR_SIGNALS_H

#include "thread.h"

#include <ucontext.h>

#define SIGNAL_BIT(number) (1ULL << ((number)-1))
#define ALL_SIGNALS (~0ULL)
#define UNBLOCKABLE_SIGNALS (SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP))
/* These are always caught and never really blocked, since the kernel would kill without a word. */
#define FAULT_SIGNALS                                                                                        \
    (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGTRAP))

enum { HANDLER_DEFAULT, HANDLER_IGNORE };
enum { ACTION_HAS_RESTORER = 0x04000000 };
#define STACK_AUTODISARM (1U << 31)

/* actions.c */
void read_actions(struct process *process);
/* Gives the kernel the action that the translator needs, or the program's own. */
void install_action(const struct process *process, int signal);
void install_actions(const struct process *process);
void install_program_action(const struct process *process, int signal);
bool is_caught(const struct process *process, int signal);
void install_catch_stack(struct thread *thread);
void set_real_mask(uint64_t mask);
/* Unless a caught signal waits, whose delivery does it. */
void install_mask(struct thread *thread);
void send_to_self(const struct thread *thread, const siginfo_t *info);
/* Gives a signal back to the kernel, for the thread or for its process, as it was first sent. */
void return_signal(const struct thread *thread, const siginfo_t *info);
void send_private_signal(const struct thread *thread, int value);
bool is_on_signal_stack(const struct thread *thread, uint64_t stack_pointer);
stack_t describe_signal_stack(const struct thread *thread);
long change_signal_stack(struct thread *thread, stack_t stack);

long sigaction_syscall(struct thread *thread, const uint64_t arguments[6]);
long sigprocmask_syscall(struct thread *thread, uint64_t arguments[6]);
long sigaltstack_syscall(struct thread *thread, const uint64_t arguments[6]);

/* catch.c */
void catch_signal(int signal, siginfo_t *info, void *context);
void registers_from_context(struct rt_thread_registers *registers, const greg_t *context);
void registers_to_context(greg_t *context, const struct rt_thread_registers *registers);

/* Writes the outcomes of conditional branches that were not taken. */
static inline void keep_outcomes(struct thread *thread, unsigned not_taken)
{
    if (not_taken)
        *thread->cursor++ = 1 << not_taken;
}

/* deliver.c */
void deliver_signals(struct thread *thread);
void sigreturn_syscall(struct thread *thread);
/* The format of the floating-point state in a signal frame. With no features it is FXSAVE's. */
struct state_format state_format_of(const void *state);

/* entry.S */
bool save_vector_state(void *area, uint64_t features);
bool load_vector_state(const void *area, uint64_t features);
extern const char checked_start[], checked_failure[], syscall_test[], syscall_done[], syscall_repeat[];
extern const char return_from_handler[];

#endif
