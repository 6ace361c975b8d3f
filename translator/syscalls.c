#include "syscalls.h"

#include "hooks.h"
#include "leave.h"
#include "mappings.h"
#include "mutexes.h"
#include "seccomp.h"
#include "signals.h"
#include "trace.h"

#include <asm/prctl.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>
#include <sys/ptrace.h>

enum { X32_SYSCALL = 0x40000000, ARCH_ENABLE_SHADOW_STACK = 0x5001 };

/* The thread that leaves first interrupts those that it sees in a call. */
static long blocking_syscall(struct thread *thread, long number, const uint64_t arguments[6])
{
    STORE_FENCED(thread->in_syscall, 1);
    has_recorder(thread);
    long result = LOAD(thread->process->leaving) ? SYSCALL_REPEAT : program_syscall(number, arguments);
    STORE(thread->in_syscall, 0);
    return result;
}

/* A call that waits with another signal mask. A handler that interrupts it starts from that mask. */
static long masked_syscall(struct thread *thread, long number, const uint64_t arguments[6],
                           uint64_t *mask_address)
{
    uint64_t mask;

    if (!*mask_address || !copy_checked(&mask, (const void *)*mask_address, sizeof mask))
        return blocking_syscall(thread, number, arguments);
    thread->wait_mask = mask & ~UNBLOCKABLE_SIGNALS;
    mask &= ~FAULT_SIGNALS | thread->held_signals;
    *mask_address = (uint64_t)&mask;

    STORE(thread->has_wait_mask, true);
    long result = blocking_syscall(thread, number, arguments);
    thread->has_wait_mask = result == -EINTR && LOAD(thread->caught_count);
    return result;
}

/* pselect6() and io_pgetevents() take the mask's address and size through a pointer. */
static long indirectly_masked_syscall(struct thread *thread, long number, uint64_t arguments[6])
{
    uint64_t mask_and_size[2];

    if (!arguments[5] || !copy_checked(mask_and_size, (const void *)arguments[5], sizeof mask_and_size))
        return blocking_syscall(thread, number, arguments);
    arguments[5] = (uint64_t)mask_and_size;
    return masked_syscall(thread, number, arguments, &mask_and_size[0]);
}

/* It must not take the private signal for the program. */
static long sigtimedwait_syscall(struct thread *thread, uint64_t arguments[6])
{
    void *wanted = (void *)arguments[1];
    siginfo_t info = { 0 };

    arguments[1] = (uint64_t)&info;
    long result = blocking_syscall(thread, SYS_rt_sigtimedwait, arguments);
    if (failed(result))
        return result;
    if (rt_is_private_signal(&info, RT_PRIVATE_INTERRUPT))
        return SYSCALL_REPEAT;
    if (thread->held_signals & SIGNAL_BIT(result)) {
        thread->held_signals &= ~SIGNAL_BIT(result);
        install_mask(thread);
    }
    return wanted && !copy_checked(wanted, &info, sizeof info) ? -EFAULT : result;
}

static long repeat_natively(struct thread *thread, enum rt_native_cause cause)
{
    request_leave(thread, cause);
    return SYSCALL_REPEAT;
}

static long seccomp_syscall(struct thread *thread, long number, const uint64_t arguments[6], bool is_strict,
                            bool is_filter)
{
    if (is_strict || (is_filter && !filter_allows_translator(arguments[2])))
        return repeat_natively(thread, RT_NATIVE_SECCOMP);
    return program_syscall(number, arguments);
}

static long rename_thread(struct thread *thread, const uint64_t arguments[6])
{
    char name[RT_THREAD_NAME_SIZE] = { 0 };
    long result = program_syscall(SYS_prctl, arguments);

    if (!result && !SYSTEM(SYS_prctl, PR_GET_NAME, name))
        trace_sideband(thread, RT_SIDEBAND_NAME, 0, name, strlen(name));
    return result;
}

static long prctl_syscall(struct thread *thread, const uint64_t arguments[6])
{
    switch ((int)arguments[0]) {
    case PR_SET_NAME: return rename_thread(thread, arguments);
    case PR_SET_SECCOMP:
        return seccomp_syscall(thread, SYS_prctl, arguments, arguments[1] == SECCOMP_MODE_STRICT,
                               arguments[1] == SECCOMP_MODE_FILTER);
    case PR_SET_TSC:
        return arguments[1] == PR_TSC_SIGSEGV ? repeat_natively(thread, RT_NATIVE_INSTRUCTION)
                                              : program_syscall(SYS_prctl, arguments);
    case PR_SET_SYSCALL_USER_DISPATCH: return repeat_natively(thread, RT_NATIVE_SECCOMP);
    default: return program_syscall(SYS_prctl, arguments);
    }
}

static long arch_prctl_syscall(struct thread *thread, const uint64_t arguments[6])
{
    const uint64_t no_base = 0;

    switch ((int)arguments[0]) {
    case ARCH_SET_GS: return repeat_natively(thread, RT_NATIVE_GS);
    case ARCH_GET_GS: return copy_checked((void *)arguments[1], &no_base, sizeof no_base) ? 0 : -EFAULT;
    case ARCH_ENABLE_SHADOW_STACK: return -EOPNOTSUPP; /* translated code changes return addresses */
    default: return program_syscall(SYS_arch_prctl, arguments);
    }
}

static long open_syscall(struct thread *thread, long number, const uint64_t arguments[6])
{
    long fd = blocking_syscall(thread, number, arguments);

    note_opened_file(fd, arguments[number == SYS_openat], arguments[1 + (number == SYS_openat)]);
    return fd;
}

static long write_syscall(struct thread *thread, long number, const uint64_t arguments[6])
{
    long size = blocking_syscall(thread, number, arguments);

    if (size <= 0 || !is_memory_file(arguments[0]))
        return size;
    bool has_offset = number == SYS_pwrite64 || number == SYS_pwritev;
    long end = has_offset ? (long)arguments[3] + size : SYSTEM(SYS_lseek, arguments[0], 0, SEEK_CUR);
    if (end >= size)
        note_memory_written(thread, end - size, size);
    return size;
}

static long run_syscall(struct thread *thread, long number, uint64_t arguments[6])
{
    switch (number) {
    case SYS_rt_sigaction: return sigaction_syscall(thread, arguments);
    case SYS_rt_sigprocmask: return sigprocmask_syscall(thread, arguments);
    case SYS_sigaltstack: return sigaltstack_syscall(thread, arguments);
    case SYS_rt_sigtimedwait: return sigtimedwait_syscall(thread, arguments);
    case SYS_rt_sigsuspend: return masked_syscall(thread, number, arguments, &arguments[0]);
    case SYS_ppoll: return masked_syscall(thread, number, arguments, &arguments[3]);
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2: return masked_syscall(thread, number, arguments, &arguments[4]);
    case SYS_pselect6:
    case SYS_io_pgetevents: return indirectly_masked_syscall(thread, number, arguments);

    case SYS_fork:
    case SYS_vfork:
    case SYS_clone:
    case SYS_clone3: return child_syscall(thread, number, arguments);
    case SYS_execve:
    case SYS_execveat: return exec_syscall(thread, number, arguments);
    case SYS_exit: return exit_syscall(thread, (int)arguments[0]);
    case SYS_set_tid_address: thread->exit_futex = arguments[0]; return program_syscall(number, arguments);

    case SYS_mmap:
    case SYS_munmap:
    case SYS_mremap:
    case SYS_mprotect:
    case SYS_pkey_mprotect:
    case SYS_madvise:
    case SYS_brk:
    case SYS_shmat:
    case SYS_shmdt: return memory_syscall(thread, number, arguments);
    case SYS_mlockall: /* without this, it would fill gigabytes that the translator has only reserved */
        arguments[0] |= arguments[0] & (MCL_CURRENT | MCL_FUTURE) ? MCL_ONFAULT : 0;
        return program_syscall(number, arguments);
    case SYS_open:
    case SYS_openat: return open_syscall(thread, number, arguments);
    case SYS_write:
    case SYS_writev:
    case SYS_pwrite64:
    case SYS_pwritev: return write_syscall(thread, number, arguments);
    case SYS_getrlimit:
    case SYS_setrlimit:
    case SYS_prlimit64: return limit_syscall(thread, number, arguments);

    /*
     * The kernel would look for the program's own addresses, to restart a sequence. But once a thread has
     * registered, the C library takes a refusal as fatal.
     */
    case SYS_rseq:
        return space.boot.start == RT_ASK_START_ATTACHED ? program_syscall(number, arguments) : -ENOSYS;
    case SYS_ptrace: /* the debugger would see the translator, and its breakpoints would not be noticed */
        return arguments[0] == PTRACE_TRACEME ? repeat_natively(thread, RT_NATIVE_DEBUGGED)
                                              : blocking_syscall(thread, number, arguments);
    case SYS_prctl: return prctl_syscall(thread, arguments);
    case SYS_arch_prctl: return arch_prctl_syscall(thread, arguments);
    case SYS_seccomp:
        return seccomp_syscall(thread, number, arguments,
                               arguments[0] == SECCOMP_SET_MODE_STRICT && !arguments[1],
                               arguments[0] == SECCOMP_SET_MODE_FILTER);
    default:
        return number > 0 && number & X32_SYSCALL ? repeat_natively(thread, RT_NATIVE_INSTRUCTION)
                                                  : blocking_syscall(thread, number, arguments);
    }
}

void finish_syscall(struct thread *thread, long result)
{
    struct rt_thread_registers *registers = &thread->registers;

    registers->ip += SYSCALL_LENGTH;
    registers->general[RAX] = result;
    registers->general[RCX] = registers->ip;
    registers->general[R11] = registers->flags;
    for (uint32_t i = 0; i < thread->caught_count; i++)
        if (thread->caught[i].info.si_signo == SIGSYS && thread->caught[i].info.si_call_addr == syscall_done)
            thread->caught[i].info.si_call_addr = (void *)registers->ip;
}

void handle_syscall(struct thread *thread)
{
    const uint64_t *general = thread->registers.general;
    uint64_t arguments[6] = {
        general[RDI], general[RSI], general[RDX], general[R10], general[R8], general[R9]
    };
    int32_t number = (int32_t)general[RAX];

    if (thread->alignment_flag)
        request_leave(thread, RT_NATIVE_INSTRUCTION);
    if (LOAD(thread->interrupted) || LOAD(thread->process->leaving))
        return;
    STORE(thread->uses_cache, 0);
    if (number == SYS_futex)
        wait_for_possible_owners(thread);
    trace_syscall(thread, number);
    if (number == SYS_rt_sigreturn) {
        sigreturn_syscall(thread);
        return;
    }

    probe_before_syscall(thread, number == SYS_exit_group);
    long result = run_syscall(thread, number, arguments);
    if (result != SYSCALL_REPEAT)
        finish_syscall(thread, result);
    if (number == SYS_futex && result != SYSCALL_REPEAT) {
        struct rt_raw_result *event = trace_begin(thread, RT_RAW_FUTEX_RESULT, sizeof *event);
        event->function = 0;
        event->value = result;
    }
    probe_after_syscall(thread);
    heed_recorder(thread);
}
