#include "leave.h"

#include "cache.h"
#include "hooks.h"
#include "signals.h"
#include "syscalls.h"
#include "trace.h"

#include <asm/prctl.h>
#include <linux/futex.h>
#include <time.h>

void request_leave(struct thread *thread, enum rt_native_cause cause)
{
    if (!LOAD(thread->process->leaving) &&
        __sync_bool_compare_and_swap(&thread->process->leaving, 0, 1 + cause))
        ADD(space.area->native_processes[cause], 1);
}

/* A thread that starts a system call after this sees that the process is leaving. */
static void wake_others(struct thread *thread)
{
    if (__atomic_exchange_n(&thread->process->has_woken_all, 1, __ATOMIC_SEQ_CST))
        return;
    lock_space(thread);
    for (struct thread *other = space.threads; other; other = other->next)
        if (other != thread && other->process == thread->process && LOAD(other->in_syscall))
            send_private_signal(other, RT_PRIVATE_INTERRUPT);
    unlock_space();
}

void leave_process(struct thread *thread)
{
    struct process *process = thread->process;

    if (--process->members || !LOAD(process->leaving))
        return;
    /* This discards a private signal that came too late to be needed. */
    SYSTEM(SYS_rt_sigaction, RT_PRIVATE_SIGNAL, &(struct signal_action){ HANDLER_IGNORE }, NULL,
           sizeof(uint64_t));
    for (int signal = 1; signal <= SIGNALS; signal++)
        if (is_caught(process, signal))
            install_program_action(process, signal);
    restore_address_limit(process);
    STORE(process->has_left, 1);
    wake_all(&process->has_left);
}

/* All signals are blocked. Afterwards nothing may use GS. The image and the threads' stacks stay mapped. */
static void wait_and_leave(struct thread *thread)
{
    struct process *process = thread->process;

    trace_leave(thread, process->leaving - 1);
    trace_close(thread);
    probe_close(thread);
    wake_others(thread);

    lock_space(thread);
    leave_process(thread);
    if (!--space.thread_count) {
        cache_destroy();
        SYSTEM(SYS_munmap, space.area, space.boot.area_size);
    }
    unlock_space();
    while (!LOAD(process->has_left))
        SYSTEM(SYS_futex, &process->has_left, FUTEX_WAIT, 0, NULL); /* no timeout: see wait_briefly() */
    SYSTEM(SYS_arch_prctl, ARCH_SET_GS, 0);
}

void leave(struct thread *thread)
{
    for (;;) {
        set_real_mask(~SIGNAL_BIT(SIGILL));
        if (!LOAD(thread->caught_count))
            enter_handler_to_leave();
        set_real_mask(~FAULT_SIGNALS | thread->held_signals);
        deliver_signals(thread);
    }
}

void die(struct thread *thread, const siginfo_t *signal)
{
    thread->fatal_signal = signal;
    set_real_mask(~SIGNAL_BIT(SIGILL));
    enter_handler_to_leave();
}

/* A return from the handler would make the kernel forget how much is left of an interrupted sleep. */
static _Noreturn void leave_without_return(struct thread *thread, const ucontext_t *context)
{
    load_vector_state(context->uc_mcontext.fpregs, thread->state_format.features);
    SYSTEM(SYS_sigaltstack, &thread->signal_stack, NULL);
    set_real_mask(thread->signal_mask);
    run_natively(&thread->registers);
}

/* The return from the handler sets the registers, the mask and the alternate stack in one step. */
void leave_from_handler(struct thread *thread, ucontext_t *context)
{
    uint64_t *mask = (uint64_t *)&context->uc_sigmask;

    if (thread->fatal_signal) {
        int signal = thread->fatal_signal->si_signo;
        lock_space(thread);
        thread->process->is_dying = true;
        SYSTEM(SYS_rt_sigaction, signal, &(struct signal_action){ HANDLER_DEFAULT }, NULL, sizeof(uint64_t));
        unlock_space();
        send_to_self(thread, thread->fatal_signal);
        *mask = ~SIGNAL_BIT(signal);
    } else {
        wait_and_leave(thread);
        *mask = thread->signal_mask;
        thread->registers.flags |= thread->alignment_flag;
        if (thread->registers.general[RAX] == SYS_restart_syscall)
            leave_without_return(thread, context);
    }
    registers_to_context(context->uc_mcontext.gregs, &thread->registers);
    context->uc_stack = thread->signal_stack;
}

/* The kernel keeps what is left of the timeout of these calls, for restart_syscall(). */
static bool has_relative_timeout(const uint64_t *general)
{
    uint32_t futex_command = general[RSI] & FUTEX_CMD_MASK;

    switch (general[RAX]) {
    case SYS_nanosleep:
    case SYS_poll:
    case SYS_restart_syscall: return true;
    case SYS_clock_nanosleep: return !(general[RSI] & TIMER_ABSTIME);
    case SYS_futex: return futex_command == FUTEX_WAIT && general[R10];
    default: return false;
    }
}

void resume_sleep(struct thread *thread, const ucontext_t *context)
{
    if (!thread->in_syscall || !has_relative_timeout(thread->registers.general))
        return;
    STORE(thread->in_syscall, 0);
    thread->registers.general[RAX] = SYS_restart_syscall;
    has_recorder(thread);
    if (LOAD(thread->process->leaving)) { /* with signals blocked, since another private one may wait */
        wait_and_leave(thread);
        leave_without_return(thread, context);
    }
    thread->interrupted = 1; /* so that the program's mask is installed again */
    load_vector_state(context->uc_mcontext.fpregs, thread->state_format.features);
    install_catch_stack(thread);
    continue_on_own_stack();
}
