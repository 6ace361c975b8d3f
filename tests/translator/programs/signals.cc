#include "cases.h"

#include <fenv.h>
#include <poll.h>
#include <setjmp.h>
#include <sys/epoll.h>
#include <sys/select.h>

static volatile long handled;
static int pipe_ends[2];

static void count(int, siginfo_t *, void *)
{
    handled = handled + 1;
}

static uint64_t current_mask()
{
    uint64_t mask;
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &mask, sizeof mask);
    return mask;
}

static void set_mask(uint64_t mask)
{
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
}

static uint64_t bit(int signal)
{
    return 1ULL << (signal - 1);
}

extern "C" char spin_start[], spin_end[];

static void end_spin(int, siginfo_t *, void *context)
{
    if (REGISTER(context, RIP) < (greg_t)spin_start || REGISTER(context, RIP) >= (greg_t)spin_end)
        return;
    SHOW(REGISTER(context, RCX));
    SHOW(REGISTER(context, R10));
    SHOW(REGISTER(context, R11));
    SHOW(REGISTER(context, EFL) & 0x401);
    SHOW(((ucontext_t *)context)->uc_mcontext.fpregs->_xmm[3].element[0]);
    ((ucontext_t *)context)->uc_mcontext.fpregs->_xmm[3].element[0] = 0x33;
    REGISTER(context, R11) = 0x1100;
    REGISTER(context, RIP) = (greg_t)spin_end;
}

/* As Go preempts a goroutine. */
CASE(handler_changes_registers)
{
    long sum;

    handle(SIGALRM, end_spin, 0);
    start_timer(2000);
    __asm__ volatile("mov $0xc, %%ecx; mov $0xa, %%r10d; mov $0xb, %%r11d; movd %%ecx, %%xmm3; stc; std\n"
                     "spin_start: lea 1f(%%rip), %%rax; jmp *%%rax\n 1: jc spin_start\n"
                     "spin_end: cld; movd %%xmm3, %%eax; add %%r11, %%rax"
                     : "=a"(sum)
                     :
                     : "rcx", "r10", "r11", "xmm3");
    start_timer(0);
    SHOW(sum);
}

static void describe_frame(int signal, siginfo_t *info, void *untyped)
{
    ucontext_t *context = (ucontext_t *)untyped;
    stack_t stack;

    sigaltstack(NULL, &stack);
    SHOW(signal);
    SHOW(info->si_code);
    SHOW(stack.ss_flags);
    SHOW(context->uc_flags);
    SHOW(context->uc_stack.ss_size);
    SHOW(context->uc_stack.ss_flags);
    SHOW((char *)context - (char *)context->uc_stack.ss_sp);
    SHOW((char *)context->uc_mcontext.fpregs - (char *)context);
    SHOW((char *)info - (char *)context);
    SHOW(REGISTER(context, CSGSFS));
    SHOW(*(uint64_t *)&context->uc_sigmask);
    SHOW(current_mask());
    SHOW(fegetround());
    SHOW((sigaltstack(&context->uc_stack, NULL), stack.ss_flags & SS_ONSTACK ? errno : 0));
    if (signal == SIGUSR1 && stack.ss_flags == SS_ONSTACK)
        raise(SIGUSR2);
}

CASE(alternate_stack_and_nesting)
{
    const int autodisarm = 1U << 31;
    stack_t stack = { map_pages(32, PROT_READ | PROT_WRITE), 0, 100 };

    SHOW((sigaltstack(&stack, NULL), errno));
    stack.ss_size = 32 * PAGE;
    handle(SIGUSR1, describe_frame, SA_ONSTACK);
    handle(SIGUSR2, describe_frame, SA_NODEFER);
    fesetround(FE_UPWARD);
    for (int flags : (int[]){ 0, autodisarm }) {
        stack.ss_flags = flags;
        CHECK(!sigaltstack(&stack, NULL));
        raise(SIGUSR1);
        sigaltstack(NULL, &stack);
        SHOW(stack.ss_flags);
        SHOW(fegetround());
    }
}

static void feed_pipe(int, siginfo_t *, void *)
{
    handled = handled + 1;
    if (handled == 5)
        CHECK(write(pipe_ends[1], "x", 1) == 1);
}

CASE(restarted_system_call)
{
    char byte;

    CHECK(!pipe(pipe_ends));
    handle(SIGALRM, feed_pipe, SA_RESTART);
    start_timer(1000);
    SHOW(read(pipe_ends[0], &byte, 1));
    SHOW((sleep(100) > 0));
    handle(SIGALRM, count, 0);
    SHOW((read(pipe_ends[0], &byte, 1), errno));
    start_timer(0);
}

static void show_masks(int signal, siginfo_t *, void *context)
{
    SHOW(signal);
    SHOW(current_mask());
    SHOW(*(uint64_t *)&((ucontext_t *)context)->uc_sigmask);
}

CASE(waiting_with_another_mask)
{
    sigset_t during;
    struct epoll_event event;

    sigemptyset(&during);
    sigaddset(&during, SIGHUP);
    sigaddset(&during, SIGSEGV);
    handle(SIGUSR1, show_masks, 0);
    set_mask(bit(SIGUSR1) | bit(SIGINT));
    SHOW((raise(SIGUSR1), sigsuspend(&during), errno));
    SHOW((raise(SIGUSR1), ppoll(NULL, 0, NULL, &during), errno));
    SHOW((raise(SIGUSR1), pselect(0, NULL, NULL, NULL, NULL, &during), errno));
    SHOW((raise(SIGUSR1), epoll_pwait(epoll_create1(0), &event, 1, -1, &during), errno));
    SHOW(current_mask());
}

static void show_value(int signal, siginfo_t *info, void *)
{
    printf("%d %d %d\n", signal, info->si_code, info->si_value.sival_int);
}

CASE(order_of_pending_signals)
{
    set_mask(~0ULL);
    for (int signal : (int[]){ SIGRTMIN + 1, SIGRTMIN, SIGUSR2, SIGHUP, SIGSEGV }) {
        handle(signal, show_value, 0);
        for (int value = 0; value < 3; value++)
            sigqueue(getpid(), signal, { value });
    }
    set_mask(bit(SIGSEGV));
    puts("all but one");
    set_mask(0);
}

CASE(blocked_fault_signal_is_waited_for)
{
    sigset_t all;
    siginfo_t info;

    sigfillset(&all);
    set_mask(~0ULL);
    for (int signal : (int[]){ SIGBUS, SIGFPE, SIGTERM }) {
        kill(getpid(), signal);
        SHOW(sigwaitinfo(&all, &info));
        SHOW(info.si_pid == getpid());
    }
    set_mask(0);
}

CASE(actions)
{
    struct sigaction old;

    handle(SIGUSR1, count, SA_RESETHAND);
    raise(SIGUSR1);
    sigaction(SIGUSR1, NULL, &old);
    SHOW(old.sa_handler);
    SHOW(old.sa_flags);
    SHOW((signal(SIGKILL, SIG_IGN), errno));
    SHOW((syscall(SYS_rt_sigaction, SIGUSR1, 8, 0, 8), errno));
    SHOW((syscall(SYS_rt_sigaction, 65, 0, 0, 8), errno));
    SHOW((syscall(SYS_rt_sigprocmask, 9, &old, 0, 8), errno));
    signal(SIGSEGV, SIG_IGN);
    raise(SIGSEGV);
    signal(SIGCHLD, SIG_IGN);
    if (!fork())
        _exit(0);
    SHOW((wait(NULL), errno));
    raise(SIGUSR1);
}

__attribute__((noinline)) static double work(int depth, double value)
{
    return depth ? work(depth - 1, value * 1.0001) + work(depth - 1, value + 1) : value;
}

static void disturb(int, siginfo_t *, void *)
{
    static volatile double sink;
    sink = work(2, sink);
    __atomic_add_fetch(&handled, 1, __ATOMIC_RELAXED);
}

static void *work_through_storm(void *)
{
    double expected = work(10, 1);

    while (handled < 3000) {
        CHECK(work(10, 1) == expected);
        CHECK(getppid() > 0);
        set_mask(0);
    }
    return NULL;
}

CASE(storm_of_timers)
{
    pthread_t thread;

    handle(SIGALRM, disturb, SA_RESTART);
    start_timer(50);
    pthread_create(&thread, NULL, work_through_storm, NULL);
    work_through_storm(NULL);
    pthread_join(thread, NULL);
    start_timer(0);
    puts("undisturbed");
}

static void throw_signal(int signal, siginfo_t *, void *)
{
    throw signal;
}

CASE(throw_from_a_handler)
{
    handle(SIGSEGV, throw_signal, SA_NODEFER);
    for (int round = 0; round < 3; round++) {
        try {
            static int *volatile nowhere;
            *nowhere = 1;
        } catch (int signal) {
            SHOW(signal);
        }
    }
}

static sigjmp_buf target;

static void jump_out(int signal, siginfo_t *, void *)
{
    siglongjmp(target, signal);
}

CASE(jump_out_of_an_endless_loop)
{
    handle(SIGALRM, jump_out, 0);
    if (!sigsetjmp(target, 1)) {
        struct itimerval once = { {}, { 0, 1000 } };
        setitimer(ITIMER_REAL, &once, NULL);
        __asm__ volatile("1: jmp 1b");
    }
    SHOW(current_mask());
}

CASE(broken_pipe)
{
    CHECK(!pipe(pipe_ends));
    close(pipe_ends[0]);
    puts("writing");
    SHOW(write(pipe_ends[1], "x", 1));
}
