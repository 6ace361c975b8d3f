/* The signal handler that the kernel runs. It may interrupt any of the translator's own code. */
#include "cache.h"
#include "leave.h"
#include "signals.h"
#include "trace.h"

enum { FEATURE_KEY_RIGHTS = 1 << 9, TRAP_BREAKPOINT = 3, CODE_TRAP_PERF = 6 };

static const uint8_t context_order[16] = { REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                           REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                           REG_R12, REG_R13, REG_R14, REG_R15 };

void registers_from_context(struct rt_thread_registers *registers, const greg_t *context)
{
    for (size_t i = 0; i < RT_COUNT(context_order); i++)
        registers->general[i] = context[context_order[i]];
    registers->ip = context[REG_RIP];
    registers->flags = context[REG_EFL];
}

void registers_to_context(greg_t *context, const struct rt_thread_registers *registers)
{
    for (size_t i = 0; i < RT_COUNT(context_order); i++)
        context[context_order[i]] = (greg_t)registers->general[i];
    context[REG_RIP] = (greg_t)registers->ip;
    context[REG_EFL] = (greg_t)registers->flags;
}

static bool is_fault(const siginfo_t *info)
{
    return SIGNAL_BIT(info->si_signo) & FAULT_SIGNALS && info->si_code > 0 &&
           !(info->si_signo == SIGBUS && info->si_code == BUS_MCEERR_AO) &&
           !(info->si_signo == SIGTRAP && info->si_code == CODE_TRAP_PERF);
}

/* Works out the program's registers from those of translated code, and brings the trace up to date. */
static void recover_state(struct thread *thread, const struct site *site, const greg_t *context)
{
    struct rt_thread_registers registers;
    uint64_t *saved = thread->registers.general;
    bool is_in_branch = site->state & SITE_IN_BRANCH;
    unsigned borrowed = (is_in_branch ? 0 : site->borrowed) | (site->state & SITE_PROGRAM_R10 ? 0 : 1 << R10);

    registers_from_context(&registers, context);
    if (!(site->state & SITE_PROGRAM_R11)) {
        thread->cursor = (uint8_t *)registers.general[R11];
        borrowed |= 1 << R11;
    }
    for (unsigned i = 0; i < RT_COUNT(registers.general); i++)
        if (borrowed >> i & 1)
            registers.general[i] = saved[i];
    registers.ip =
        site->address + (site->state & SITE_COPIED ? registers.ip - (uint64_t)cache.start - site->code : 0);
    thread->registers = registers;
    keep_outcomes(thread, is_in_branch ? *thread->cursor & RT_RAW_NOT_TAKEN_MASK : site->not_taken);
}

static void note_format(struct thread *thread, const ucontext_t *context)
{
    thread->state_format = state_format_of(context->uc_mcontext.fpregs);
    if (thread->state_format.features & FEATURE_KEY_RIGHTS)
        __asm__ volatile("rdpkru" : "=a"(thread->handler_key_rights) : "c"(0) : "rdx");
}

static void keep_signal(struct thread *thread, const siginfo_t *info, const greg_t *context, bool is_a_fault)
{
    uint32_t count = thread->caught_count;

    if (count < MOST_CAUGHT) {
        thread->caught[count] = (struct caught_signal){ *info, context[REG_ERR], context[REG_TRAPNO],
                                                        context[REG_CR2], is_a_fault };
        STORE(thread->caught_count, count + 1);
    }
    STORE(thread->interrupted, 1);
    stamp_soon(thread);
}

static void catch_fault(struct thread *thread, siginfo_t *info, greg_t *context)
{
    uint64_t code = context[REG_RIP];
    const struct site *site = thread->expects_fault || !thread->uses_cache ? NULL : cache_find_site(code);

    if (thread->expects_fault) {
        thread->expects_fault = false;
        thread->registers.ip = thread->fault_ip;
        thread->registers.flags = context[REG_EFL];
    } else if (site) {
        recover_state(thread, site, context);
    } else { /* the translator's own: it comes again, and kills */
        SYSTEM(SYS_rt_sigaction, info->si_signo, &(struct signal_action){ HANDLER_DEFAULT }, NULL,
               sizeof(uint64_t));
        return;
    }
    if ((uint64_t)info->si_addr == code && info->si_signo != SIGSEGV && info->si_signo != SIGBUS)
        info->si_addr = (void *)thread->registers.ip;

    /* A signal that was caught earlier goes first. The instruction then runs, and faults, again. */
    bool is_trap = info->si_signo == SIGTRAP;
    if (is_trap && thread->registers.flags & TRAP_FLAG && context[REG_TRAPNO] != TRAP_BREAKPOINT)
        request_leave(thread, RT_NATIVE_INSTRUCTION);
    else if (is_trap || !thread->caught_count)
        keep_signal(thread, info, context, true);
    context[REG_RIP] = (greg_t)continue_on_own_stack;
    context[REG_EFL] &= ~(TRAP_FLAG | DIRECTION_FLAG | ALIGNMENT_FLAG);
}

static bool is_before_syscall(const greg_t *context)
{
    return (uint64_t)context[REG_RIP] >= (uint64_t)syscall_test &&
           (uint64_t)context[REG_RIP] < (uint64_t)syscall_done;
}

static void stop_syscall(greg_t *context)
{
    if (is_before_syscall(context))
        context[REG_RIP] = (greg_t)syscall_repeat;
}

/* Its only purpose is to end a system call, which the program then makes again. */
static void catch_private_signal(struct thread *thread, ucontext_t *context)
{
    greg_t *registers = context->uc_mcontext.gregs;

    bool has_failed = registers[REG_RIP] == (greg_t)syscall_done && registers[REG_RAX] == -EINTR;

    if (!thread->caught_count && (has_failed || thread->registers.general[RAX] == SYS_restart_syscall))
        resume_sleep(thread, context);
    if (has_failed && !thread->caught_count)
        registers[REG_RAX] = SYSCALL_REPEAT;
    STORE(thread->interrupted, 1);
    stop_syscall(registers);
}

void catch_signal(int signal, siginfo_t *info, void *untyped_context)
{
    struct thread *thread = this_thread();
    ucontext_t *context = untyped_context;
    greg_t *registers = context->uc_mcontext.gregs;
    uint64_t code = registers[REG_RIP], *mask = (uint64_t *)&context->uc_sigmask, bit = SIGNAL_BIT(signal);

    note_format(thread, context);
    if (is_fault(info)) {
        if (code >= (uint64_t)checked_start && code < (uint64_t)checked_failure)
            registers[REG_RIP] = (greg_t)checked_failure;
        else if (code == (uint64_t)enter_handler_to_leave)
            leave_from_handler(thread, context);
        else
            catch_fault(thread, info, registers);
    } else if (rt_is_private_signal(info, RT_PRIVATE_INTERRUPT)) {
        catch_private_signal(thread, context);
    } else if (rt_is_private_signal(info, RT_PRIVATE_EXEC_FAILED)) {
        /* The launcher would have taken it, had it still been there. */
    } else if (bit & FAULT_SIGNALS & (thread->has_wait_mask ? thread->wait_mask : thread->signal_mask)) {
        /* Someone has sent it, and the program has it blocked. So now it is really blocked. */
        thread->held_signals |= bit;
        *mask |= bit;
        return_signal(thread, info);
        if (code == (uint64_t)syscall_done && registers[REG_RAX] == -EINTR && !thread->caught_count)
            registers[REG_RAX] = SYSCALL_REPEAT;
    } else {
        /* The kernel keeps any further signal until this one has been delivered. */
        keep_signal(thread, info, registers, false);
        *mask |= ~FAULT_SIGNALS;
        stop_syscall(registers);
    }
}
