#include "seccomp.h"

#include <asm/prctl.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/futex.h>
#include <linux/prctl.h>
#include <stddef.h>
#include <sys/resource.h>
#include <sys/socket.h>

struct needed_call {
    int32_t number;
    int32_t arguments[4]; /* those that filters look at */
};

/* With those that the launcher makes in the process after an exec. */
static const struct needed_call needed_calls[] = {
    { SYS_futex, { 0, FUTEX_WAIT } },
    { SYS_futex, { 0, FUTEX_WAKE } },
    { SYS_futex, { 0, FUTEX_WAIT_PRIVATE } },
    { SYS_futex, { 0, FUTEX_WAKE_PRIVATE } },
    { SYS_mmap,
      { 0, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE } },
    { SYS_mmap, { 0, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE } },
    { SYS_madvise, { 0, PAGE, MADV_DONTDUMP } },
    { SYS_madvise, { 0, PAGE, MADV_POPULATE_WRITE } },
    { SYS_madvise, { 0, PAGE, MADV_HUGEPAGE } },
    { SYS_arch_prctl, { ARCH_SET_GS } },
    { SYS_prctl, { PR_GET_NAME } },
    { SYS_prctl, { PR_GET_NO_NEW_PRIVS } },
    { SYS_prctl, { PR_SET_PTRACER } },
    { SYS_prlimit64, { 0, RLIMIT_AS } },
    { SYS_openat, { AT_FDCWD, 0, O_RDWR | O_CLOEXEC } },
    { SYS_munmap },
    { SYS_brk },
    { SYS_close },
    { SYS_sched_yield },
    { SYS_restart_syscall },
    { SYS_rt_sigaction },
    { SYS_rt_sigprocmask },
    { SYS_rt_sigreturn },
    { SYS_sigaltstack },
    { SYS_rt_tgsigqueueinfo },
    { SYS_rt_sigqueueinfo },
    { SYS_getpid },
    { SYS_getppid },
    { SYS_gettid },
    { SYS_geteuid },
    { SYS_getegid },
    { SYS_newfstatat },
    { SYS_statfs },
    { SYS_getxattr },
};

struct machine {
    uint32_t accumulator, index, memory[BPF_MEMWORDS];
};

static uint32_t calculate(uint16_t operation, uint32_t left, uint32_t right)
{
    switch (operation) {
    case BPF_ADD: return left + right;
    case BPF_SUB: return left - right;
    case BPF_MUL: return left * right;
    case BPF_DIV: return left / right;
    case BPF_OR: return left | right;
    case BPF_AND: return left & right;
    case BPF_XOR: return left ^ right;
    case BPF_LSH: return left << (right & 31);
    case BPF_RSH: return left >> (right & 31);
    default: return -left;
    }
}

static uint32_t jump_distance(struct sock_filter step, uint32_t left, uint32_t right)
{
    switch (BPF_OP(step.code)) {
    case BPF_JA: return step.k;
    case BPF_JEQ: return left == right ? step.jt : step.jf;
    case BPF_JGT: return left > right ? step.jt : step.jf;
    case BPF_JGE: return left >= right ? step.jt : step.jf;
    default: return left & right ? step.jt : step.jf;
    }
}

static uint32_t load(const struct machine *machine, struct sock_filter step, const struct seccomp_data *call)
{
    switch (BPF_MODE(step.code)) {
    case BPF_ABS: return step.k <= sizeof *call - 4 ? rt_load((const uint8_t *)call + step.k, 4) : 0;
    case BPF_MEM: return machine->memory[step.k % BPF_MEMWORDS];
    case BPF_LEN: return sizeof *call;
    default: return step.k;
    }
}

bool filter_allows(const struct sock_fprog *filter, const struct seccomp_data *call)
{
    struct machine machine = { 0 };
    struct sock_filter step;

    for (uint64_t at = 0; at < filter->len && copy_checked(&step, filter->filter + at, sizeof step); at++) {
        uint32_t operand = BPF_SRC(step.code) == BPF_X ? machine.index : step.k, verdict;
        switch (BPF_CLASS(step.code)) {
        case BPF_LD:
            /* The program's own calls would come from the wrong address too. */
            if (BPF_MODE(step.code) == BPF_ABS &&
                step.k / 8 == offsetof(struct seccomp_data, instruction_pointer) / 8)
                return false;
            machine.accumulator = load(&machine, step, call);
            break;
        case BPF_LDX: machine.index = load(&machine, step, call); break;
        case BPF_ST: machine.memory[step.k % BPF_MEMWORDS] = machine.accumulator; break;
        case BPF_STX: machine.memory[step.k % BPF_MEMWORDS] = machine.index; break;
        case BPF_ALU:
            if (BPF_OP(step.code) == BPF_DIV && !operand)
                return false; /* the filter ends with 0, which kills the thread */
            machine.accumulator = calculate(BPF_OP(step.code), machine.accumulator, operand);
            break;
        case BPF_JMP: at += jump_distance(step, machine.accumulator, operand); break;
        case BPF_RET:
            verdict = (BPF_RVAL(step.code) == BPF_A ? machine.accumulator : step.k) & SECCOMP_RET_ACTION_FULL;
            return verdict == SECCOMP_RET_ALLOW || verdict == SECCOMP_RET_LOG;
        default:
            if (BPF_MISCOP(step.code) == BPF_TAX)
                machine.index = machine.accumulator;
            else
                machine.accumulator = machine.index;
            break;
        }
    }
    return true; /* the kernel refuses this filter */
}

bool filter_allows_translator(uint64_t address)
{
    struct sock_fprog filter;

    if (!copy_checked(&filter, (const void *)address, sizeof filter))
        return true;
    for (size_t i = 0; i < RT_COUNT(needed_calls); i++) {
        struct seccomp_data call = { .nr = needed_calls[i].number, .arch = AUDIT_ARCH_X86_64 };
        for (size_t j = 0; j < RT_COUNT(needed_calls[i].arguments); j++)
            call.args[j] = needed_calls[i].arguments[j];
        if (!filter_allows(&filter, &call))
            return false;
    }
    return true;
}
