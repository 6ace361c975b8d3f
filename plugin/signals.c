/*
 * QEMU does not tell plugins of signals: a handler's first block simply comes next. Handlers are known from
 * the program's sigaction calls, and arrivals from standing in front of QEMU's own handler.
 *
 * QEMU delivers a signal between blocks, which hides where the last branch went until the handler returns.
 * So the trace shows the signal as arriving one instruction earlier, just before that branch.
 */
#include "packets.h"

#include <signal.h>

enum { SIGNALS = 64, FIRST_REAL_TIME = 32 };

#define BIT(signal) (1ULL << ((signal)-1))
/* QEMU raises these for an instruction without any signal from the kernel. */
#define EMULATED_FAULTS (BIT(SIGSEGV) | BIT(SIGFPE) | BIT(SIGILL) | BIT(SIGTRAP) | BIT(SIGBUS))

uint64_t handler_filter;
static uint64_t handlers[SIGNALS + 1];
static void (*qemu_handler)(int, siginfo_t *, void *);

/* QEMU moves the program's real-time signals past those that its own C library keeps. */
static int host_signal(int signal)
{
    return signal < FIRST_REAL_TIME ? signal : signal - FIRST_REAL_TIME + SIGRTMIN;
}

static void on_host_signal(int number, siginfo_t *information, void *context)
{
    struct thread *thread = this_thread;
    int signal = number < FIRST_REAL_TIME ? number : number - SIGRTMIN + FIRST_REAL_TIME;
    bool fault = (signal == SIGSEGV || signal == SIGBUS) && information->si_code > 0;

    if (!thread) {
        qemu_handler(number, information, context);
        return;
    }
    int earlier = thread->slot->signal;
    thread->slot->signal = signal;
    __atomic_fetch_or(fault ? &thread->pending_faults : &thread->pending_signals, BIT(signal),
                      __ATOMIC_RELAXED);
    qemu_handler(number, information, context);
    /* It returns from a fault only if that was its own: a store to a page that holds translated code. */
    if (fault) {
        thread->pending_faults = 0;
        thread->slot->signal = earlier;
    }
}

void signal_watch(int signal)
{
    struct sigaction action;
    if (sigaction(host_signal(signal), NULL, &action) || !(action.sa_flags & SA_SIGINFO) ||
        action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN || action.sa_sigaction == on_host_signal)
        return;
    if (!qemu_handler)
        qemu_handler = action.sa_sigaction;
    if (action.sa_sigaction != qemu_handler)
        return;
    action.sa_sigaction = on_host_signal;
    sigaction(host_signal(signal), &action, NULL);
}

void signals_install(void)
{
    for (int signal = 1; signal <= SIGNALS; signal++)
        signal_watch(signal);
}

void signal_set_handler(int signal, uint64_t handler)
{
    /* A signal that is already on its way still goes to the handler that SIG_DFL or SIG_IGN replaces. */
    if (signal < 1 || signal > SIGNALS || handler <= (uint64_t)SIG_IGN)
        return;
    RT_STORE(handlers[signal], handler);
    __atomic_fetch_or(&handler_filter, handler_bit(handler), __ATOMIC_RELAXED);
}

/* The first of the signals whose handler is at `address`, or 0. */
static int signal_handled_at(uint64_t address, uint64_t signals)
{
    for (; signals; signals &= signals - 1) {
        int signal = __builtin_ctzll(signals) + 1;
        if (RT_LOAD(handlers[signal]) == address)
            return signal;
    }
    return 0;
}

/* Tracing is off. */
static void enter_handler(struct thread *thread, int signal, struct interruption interruption,
                          const struct block *handler)
{
    __atomic_fetch_and(&thread->pending_signals, ~BIT(signal), __ATOMIC_RELAXED);
    thread->pending_faults = 0;
    thread->slot->signal = 0;
    thread->interruptions[thread->interruption_count++ % NESTED_SIGNALS] = interruption;
    trigger_on_signal(thread, signal);
    align_signal_frame(thread, signal);
    /* Callers are looked up one byte back, which at a function's start would name its neighbour. */
    push_caller(thread, interruption.address + (interruption.block != NULL));
    thread->compressible = 0;
    start_at(thread, handler->start, handler->mapped_at);
}

/* Of the faults that share a handler, the one that the block's ending suggests. */
static int emulated_fault(const struct block *block, uint64_t handler)
{
    int likely = block->ending == ENDS_BREAKPOINT ? SIGTRAP : block->ending == ENDS_INVALID ? SIGILL : SIGFPE;
    int signal = signal_handled_at(handler, BIT(likely));
    return signal ? signal : signal_handled_at(handler, EMULATED_FAULTS);
}

bool signal_interrupts(struct thread *thread, const struct block *block, const struct block *next)
{
    struct interruption interruption = { block, rt_position_address(thread->slot->position), true };
    int signal = signal_handled_at(next->start, thread->pending_faults);

    if (!signal) {
        signal = signal_handled_at(next->start, RT_LOAD(thread->pending_signals));
        interruption.fault = !signal;
    }
    if (!signal)
        signal = emulated_fault(block, next->start);
    if (!signal)
        return false;

    if (block->ending == ENDS_BREAKPOINT && signal == SIGTRAP) {
        interruption = (struct interruption){ .address = block->end };
        stop_at_branch(thread, block->end);
    } else {
        if (!interruption.fault)
            interruption.address = last_address(block);
        stop_before(thread, interruption.address, interruption.fault && !setup.exact_faults);
    }
    enter_handler(thread, signal, interruption, next);
    return true;
}

/* Lists what ran of the interrupted block after the place where its trace was left. */
static bool finish_interrupted(struct thread *thread, const struct interruption *interruption,
                               struct block *next)
{
    const struct block *block = interruption->block;
    bool goes_on = interruption->fault ? !setup.exact_faults && next->start >= interruption->address &&
                                             next->start < block->end
                                       : can_lead_to(block, next->start);
    if (!goes_on)
        return false;
    start_at(thread, interruption->address, block->mapped_at);
    if (!interruption->fault) {
        follow_branch(thread, block, next);
        thread->slot->time = RT_MAX(thread->slot->time, thread->last_tsc);
    }
    return true;
}

void signal_resume(struct thread *thread, struct block *next)
{
    struct interruption interruption = { .address = thread->slot->stopped_at };

    if (thread->leaving_handler && thread->interruption_count)
        interruption = thread->interruptions[--thread->interruption_count % NESTED_SIGNALS];
    thread->leaving_handler = false;

    int signal = signal_handled_at(next->start, RT_LOAD(thread->pending_signals));
    if (signal)
        enter_handler(thread, signal, interruption, next);
    else if (!interruption.block || !finish_interrupted(thread, &interruption, next))
        start_at(thread, next->start, next->mapped_at);
}
