/* What cannot be recorded must run on natively, with all its threads and handlers. */
#include "cases.h"

#include <asm/prctl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/user.h>

static int pipe_ends[2];
static volatile int traps;
static pthread_t reader;

static void count(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)info, (void)context;
    traps++;
}

static void *read_byte(void *unused)
{
    char byte;
    SHOW(read(pipe_ends[0], &byte, 1));
    return unused;
}

static void before(void)
{
    CHECK(!pipe(pipe_ends));
    handle(SIGTRAP, count, 0);
    pthread_create(&reader, NULL, read_byte, NULL);
    usleep(2000);
}

static void after(void)
{
    raise(SIGTRAP);
    SHOW(traps);
    CHECK(write(pipe_ends[1], "x", 1) == 1);
    pthread_join(reader, NULL);
}

CASE(gs)
{
    static long value = 42;
    long loaded;

    before();
    CHECK(!syscall(SYS_arch_prctl, ARCH_SET_GS, &value));
    __asm__ volatile("mov %%gs:0, %0" : "=r"(loaded));
    SHOW(loaded);
    after();
}

CASE(trap_flag)
{
    before();
    __asm__ volatile(
        "sub $128, %rsp; pushf; pushf; orl $0x100, (%rsp); popf; nop; nop; popf; add $128, %rsp");
    after();
}

CASE(far_return)
{
    before();
    __asm__ volatile("sub $128, %%rsp; mov %%cs, %%eax; push %%rax; lea 1f(%%rip), %%rax; push %%rax; lretq\n"
                     "1: add $128, %%rsp" ::
                         : "rax");
    after();
}

static void forbid(int number, int action)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, steps }));
}

CASE(seccomp)
{
    before();
    forbid(SYS_sigaltstack, SECCOMP_RET_KILL_PROCESS);
    after();
}

/* A division by zero kills the thread. */
CASE(dividing_seccomp)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_STMT(BPF_ALU | BPF_SUB | BPF_K, SYS_sigaltstack),
        BPF_STMT(BPF_MISC | BPF_TAX, 0),
        BPF_STMT(BPF_ALU | BPF_DIV | BPF_X, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    before();
    CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 5, steps }));
    after();
}

static void answer_call(int signal, siginfo_t *info, void *context)
{
    SHOW(signal);
    SHOW(info->si_syscall);
    SHOW(info->si_call_addr == (void *)REGISTER(context, RIP));
    REGISTER(context, RAX) = 1234;
}

/* This one stays recorded. */
CASE(_harmless_seccomp)
{
    handle(SIGSYS, answer_call, 0);
    forbid(SYS_getpgid, SECCOMP_RET_TRAP);
    SHOW(getpgid(0));
}

CASE(debugged)
{
    pid_t child = fork();
    int status;

    if (!child) {
        CHECK(!ptrace(PTRACE_TRACEME, 0, NULL, NULL));
        __asm__ volatile("int3; after_breakpoint:");
        _exit(0);
    }
    extern char after_breakpoint[];
    CHECK(waitpid(child, &status, 0) == child);
    SHOW(ptrace(PTRACE_PEEKUSER, child, offsetof(struct user_regs_struct, rip), NULL) -
         (long)after_breakpoint);
    ptrace(PTRACE_CONT, child, NULL, NULL);
    SHOW(status_of(child));
}

static void show_and_end(int signal, siginfo_t *info, void *context)
{
    __asm__ volatile("sub $128, %rsp; pushf; andl $~0x40000, (%rsp); popf; add $128, %rsp");
    printf("%d %d %llx\n", signal, info->si_code, REGISTER(context, TRAPNO));
    _exit(0);
}

CASE(alignment_check)
{
    handle(SIGBUS, show_and_end, 0);
    __asm__ volatile("sub $128, %%rsp; pushf; orl $0x40000, (%%rsp); popf; mov 1(%%rsp), %%eax; ud2" ::
                         : "rax");
}
