/*
 * Takes a backtrace after every instruction of some awkward code, from a handler on a stack of its own. Each
 * must be complete, and go on from that instruction to the same outer frames. Nothing may be
 * allocated meanwhile. Prints the numbers of outer frames, of backtraces, and of wrong ones.
 */
#include <retread/unwind.h>

#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>

enum { DEEPEST = 64, TRAP_FLAG = 0x100 };

static struct retread_backtracer *backtracer;
static uint64_t outer[DEEPEST];
static size_t outer_count, steps, wrong;
static volatile sig_atomic_t stepping;
static volatile size_t length = 3;

static void on_step(int number, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    uint64_t addresses[DEEPEST];
    struct retread_unwind_end end;
    size_t count = retread_backtrace(backtracer, addresses, DEEPEST, &end);

    (void)number, (void)info;
    registers[REG_EFL] = (registers[REG_EFL] & ~TRAP_FLAG) | (stepping ? TRAP_FLAG : 0);
    steps++;
    if (end.reason == RETREAD_UNWIND_COMPLETE && count >= outer_count + 3 &&
        addresses[2] == (uint64_t)registers[REG_RIP] &&
        !memcmp(addresses + count - outer_count, outer, outer_count * sizeof *outer))
        return;
    if (wrong++ < 5)
        fprintf(stderr, "at %llx, after %zu frames: %s\n", registers[REG_RIP], count, end.cause);
}

static int compare(const void *a, const void *b)
{
    return strverscmp(a, b);
}

/* A variable-length array beside an overaligned one makes the compiler keep the CFA in memory. */
__attribute__((noinline)) static void realigned(void)
{
    _Alignas(64) char aligned[3][8] = { "b10", "b9", "a" };
    char variable[length];

    qsort(aligned, 3, sizeof *aligned, compare);
    snprintf(variable, sizeof variable, "%.*s", (int)length, aligned[0]);
    __asm__ volatile("" : : "r"(variable) : "memory");
}

/* Its CFA is in rbx, which its callees save and reuse. */
void by_rbx(void (*function)(void));
__asm__(".text\n by_rbx:\n .cfi_startproc\n"
        "push %rbx\n .cfi_def_cfa_offset 16\n .cfi_offset rbx, -16\n"
        "mov %rsp, %rbx\n .cfi_def_cfa_register rbx\n"
        "and $-256, %rsp\n call *%rdi\n"
        "mov %rbx, %rsp\n .cfi_def_cfa_register rsp\n"
        "pop %rbx\n .cfi_def_cfa_offset 8\n ret\n .cfi_endproc\n");

__attribute__((noinline)) static void step_through(void)
{
    struct timespec now;

    outer_count = retread_backtrace(backtracer, outer, DEEPEST, NULL) - 1;
    memmove(outer, outer + 1, outer_count * sizeof *outer);
    stepping = true;
    raise(SIGTRAP);
    by_rbx(realigned);
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    __asm__ volatile("" : : "r"(clock_gettime));
    stepping = false;
}

int main(void)
{
    static char handler_stack[1 << 16];
    struct sigaction action = { .sa_sigaction = on_step, .sa_flags = SA_SIGINFO | SA_ONSTACK };

    if (retread_backtracer_create(&backtracer, NULL) ||
        sigaltstack(&(stack_t){ handler_stack, 0, sizeof handler_stack }, NULL) ||
        sigaction(SIGTRAP, &action, NULL))
        return 1;
    size_t allocated = mallinfo2().uordblks;
    step_through();
    bool has_allocated = mallinfo2().uordblks != allocated;
    printf("%zu %zu %zu\n", outer_count, steps, wrong);
    retread_backtracer_destroy(backtracer);
    return has_allocated;
}
