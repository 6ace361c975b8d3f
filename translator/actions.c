/* The program's signal actions, mask and alternate stack, which the translator keeps in place of the kernel.
 */
#include "signals.h"
#include "syscalls.h"

/* By default these are ignored, or stop or continue the process. */
#define HARMLESS_SIGNALS                                                                                     \
    (SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) |                 \
     SIGNAL_BIT(SIGTTOU) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH))

enum { SMALLEST_SIGNAL_STACK = 2048, ACTION_EXPOSES_TAGS = 0x800 };

void read_actions(struct process *process)
{
    for (int signal = 1; signal <= SIGNALS; signal++)
        SYSTEM(SYS_rt_sigaction, signal, NULL, &process->actions[signal], sizeof(uint64_t));
}

bool is_caught(const struct process *process, int signal)
{
    uint64_t handler = process->actions[signal].handler, bit = SIGNAL_BIT(signal);

    if (bit & FAULT_SIGNALS || handler > HANDLER_IGNORE)
        return true;
    /* The first process of a PID namespace does not die of a signal that it does not handle. */
    return handler == HANDLER_DEFAULT && !(bit & (HARMLESS_SIGNALS | UNBLOCKABLE_SIGNALS)) &&
           process->pid != 1;
}

void install_program_action(const struct process *process, int signal)
{
    SYSTEM(SYS_rt_sigaction, signal, &process->actions[signal], NULL, sizeof(uint64_t));
}

void install_action(const struct process *process, int signal)
{
    const struct signal_action *wanted = &process->actions[signal];
    struct signal_action action = {
        .handler = (uint64_t)catch_signal,
        .flags =
            SA_SIGINFO | SA_ONSTACK | ACTION_HAS_RESTORER |
            (wanted->handler > HANDLER_IGNORE ? wanted->flags & (SA_RESTART | SA_NOCLDSTOP | SA_NOCLDWAIT)
                                              : SA_RESTART),
        .restorer = (uint64_t)return_from_handler,
        .mask = ALL_SIGNALS,
    };
    if (!process->is_dying)
        SYSTEM(SYS_rt_sigaction, signal, is_caught(process, signal) ? &action : wanted, NULL,
               sizeof(uint64_t));
}

/* Setting an action that ignores a signal would discard one that is pending, so those are left alone. */
void install_actions(const struct process *process)
{
    for (int signal = 1; signal <= SIGNALS; signal++)
        if (is_caught(process, signal) || (process->pid == 1 && !(SIGNAL_BIT(signal) & HARMLESS_SIGNALS) &&
                                           process->actions[signal].handler == HANDLER_DEFAULT))
            install_action(process, signal);
}

long sigaction_syscall(struct thread *thread, const uint64_t arguments[6])
{
    const uint64_t known_flags = SA_NOCLDSTOP | SA_NOCLDWAIT | SA_SIGINFO | SA_ONSTACK | SA_RESTART |
                                 SA_NODEFER | SA_RESETHAND | ACTION_HAS_RESTORER | ACTION_EXPOSES_TAGS;
    int signal = (int)arguments[0];
    struct signal_action action = { 0 };

    if (arguments[3] != sizeof action.mask)
        return -EINVAL;
    if (arguments[1] && !copy_checked(&action, (const void *)arguments[1], sizeof action))
        return -EFAULT;
    if (signal < 1 || signal > SIGNALS || (arguments[1] && SIGNAL_BIT(signal) & UNBLOCKABLE_SIGNALS))
        return -EINVAL;

    lock_space(thread);
    struct signal_action old = thread->process->actions[signal];
    if (arguments[1]) {
        action.flags &= known_flags;
        action.mask &= ~UNBLOCKABLE_SIGNALS;
        thread->process->actions[signal] = action;
        install_action(thread->process, signal);
    }
    unlock_space();
    return arguments[2] && !copy_checked((void *)arguments[2], &old, sizeof old) ? -EFAULT : 0;
}

void set_real_mask(uint64_t mask)
{
    SYSTEM(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
}

static long try_mask(struct thread *thread, uint64_t mask)
{
    uint64_t real = mask & (~FAULT_SIGNALS | thread->held_signals), old = thread->signal_mask;

    thread->signal_mask = mask; /* first, since a signal that it unblocks comes at once */
    long result =
        program_syscall(SYS_rt_sigprocmask, (uint64_t[6]){ SIG_SETMASK, (uint64_t)&real, 0, sizeof real });
    if (result)
        thread->signal_mask = old;
    else
        thread->held_signals &= mask;
    return result;
}

void install_mask(struct thread *thread)
{
    try_mask(thread, thread->signal_mask);
}

long sigprocmask_syscall(struct thread *thread, uint64_t arguments[6])
{
    uint64_t old = thread->signal_mask, set;
    int how = (int)arguments[0];

    if (arguments[3] != sizeof set)
        return -EINVAL;
    if (arguments[1]) {
        if (!copy_checked(&set, (const void *)arguments[1], sizeof set))
            return -EFAULT;
        if (how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK)
            return -EINVAL;
        set = how == SIG_BLOCK ? old | set : how == SIG_UNBLOCK ? old & ~set : set;
        long result = try_mask(thread, set & ~UNBLOCKABLE_SIGNALS);
        if (result)
            return result;
    }
    return arguments[2] && !copy_checked((void *)arguments[2], &old, sizeof old) ? -EFAULT : 0;
}

void send_to_self(const struct thread *thread, const siginfo_t *info)
{
    SYSTEM(SYS_rt_tgsigqueueinfo, thread->process->pid, thread->tid, info->si_signo, info);
}

/* With its own id in place of the process's, a thread may send a signal that claims any origin. */
void return_signal(const struct thread *thread, const siginfo_t *info)
{
    if (info->si_code == SI_TKILL)
        send_to_self(thread, info);
    else
        SYSTEM(SYS_rt_sigqueueinfo, thread->tid, info->si_signo, info);
}

void send_private_signal(const struct thread *thread, int value)
{
    send_to_self(thread,
                 &(siginfo_t){ .si_signo = RT_PRIVATE_SIGNAL, .si_errno = value, .si_code = SI_QUEUE });
}

/* It is disarmed while in use, since the kernel would otherwise refuse to replace it from the handler. */
void install_catch_stack(struct thread *thread)
{
    stack_t stack = { (uint8_t *)thread - THREAD_STACK - CATCH_STACK, (int)STACK_AUTODISARM, CATCH_STACK };
    SYSTEM(SYS_sigaltstack, &stack, NULL);
}

bool is_on_signal_stack(const struct thread *thread, uint64_t stack_pointer)
{
    const stack_t *stack = &thread->signal_stack;
    return !(stack->ss_flags & STACK_AUTODISARM) &&
           stack_pointer - (uint64_t)stack->ss_sp - 1 < stack->ss_size;
}

stack_t describe_signal_stack(const struct thread *thread)
{
    stack_t stack = thread->signal_stack;
    int state = !stack.ss_size                                               ? SS_DISABLE
                : is_on_signal_stack(thread, thread->registers.general[RSP]) ? SS_ONSTACK
                                                                             : 0;

    stack.ss_flags = (int)(stack.ss_flags & STACK_AUTODISARM) | state;
    return stack;
}

long change_signal_stack(struct thread *thread, stack_t stack)
{
    unsigned mode = stack.ss_flags & ~STACK_AUTODISARM;

    if (is_on_signal_stack(thread, thread->registers.general[RSP]))
        return -EPERM;
    if (mode != SS_DISABLE && mode != SS_ONSTACK && mode)
        return -EINVAL;
    if (mode == SS_DISABLE)
        stack = (stack_t){ .ss_flags = stack.ss_flags };
    else if (stack.ss_size < SMALLEST_SIGNAL_STACK)
        return -ENOMEM;
    thread->signal_stack = stack;
    return 0;
}

long sigaltstack_syscall(struct thread *thread, const uint64_t arguments[6])
{
    stack_t old = describe_signal_stack(thread), stack;

    if (arguments[0]) {
        long result = copy_checked(&stack, (const void *)arguments[0], sizeof stack)
                          ? change_signal_stack(thread, stack)
                          : -EFAULT;
        if (result)
            return result;
    }
    return arguments[1] && !copy_checked((void *)arguments[1], &old, sizeof old) ? -EFAULT : 0;
}
