/* Instructions that the translator cannot simply copy. The random programs have more of them. */
#include "cases.h"

#include <time.h>

__attribute__((used, aligned(64))) static int numbers[16] = { 1, 2,  3,  4,  5,  6,  7,  8,
                                                              9, 10, 11, 12, 13, 14, 15, 16 };

static void clobber_vectors(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)info, (void)context;
    __asm__ volatile("vpxord %zmm27, %zmm27, %zmm27; kxorw %k1, %k1, %k1");
}

CASE(avx512)
{
    int sums[16] = { 0 };

    if (!__builtin_cpu_supports("avx512f"))
        return;
    handle(SIGTRAP, clobber_vectors, 0);
    __asm__ volatile("vmovdqa32 numbers(%%rip), %%zmm27; mov $0x5ff5, %%r11d; kmovw %%r11d, %%k1; int3\n"
                     "vpaddd numbers + 8(%%rip)%{1to16%}, %%zmm27, %%zmm11%{%%k1%}%{z%}\n"
                     "vpternlogd $0x96, numbers(%%rip), %%zmm27, %%zmm11\n"
                     "mov %0, %%r10; vmovdqu32 %%zmm11, (%%r10); vzeroupper"
                     :
                     : "r"(sums)
                     : "r10", "r11", "xmm11", "memory");
    for (int i = 0; i < 16; i++)
        SHOW(sums[i]);
}

CASE(registers_after_syscall)
{
    long next, flags;

    __asm__ volatile("mov $39, %%eax; mov $77, %%r10d; cmp $40, %%eax; syscall\n"
                     "1: lea 1b(%%rip), %0; sub %%rcx, %0; add %%r10, %0; mov %%r11, %1"
                     : "=&r"(next), "=r"(flags)
                     :
                     : "rax", "rcx", "r10", "r11");
    SHOW(next);
    SHOW(flags);
}

static void do_nothing(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)info, (void)context;
}

CASE(red_zone)
{
    long sum, stale;

    handle(SIGTRAP, do_nothing, 0);
    __asm__ volatile("sub $256, %%rsp; mov $16, %%ecx\n"
                     "1: mov %%rcx, -136(%%rsp,%%rcx,8); loop 1b\n"
                     "lea 2f(%%rip), %%rax; jmp *%%rax\n"
                     "2: mov $39, %%eax; syscall; int3; mov $16, %%ecx; xor %0, %0\n"
                     "3: add -136(%%rsp,%%rcx,8), %0; loop 3b\n"
                     "call 5f; 4: lea 4b(%%rip), %1; sub -8(%%rsp), %1; jmp 6f; 5: ret\n"
                     "6: add $256, %%rsp"
                     : "=&r"(sum), "=&r"(stale)
                     :
                     : "rax", "rcx", "r11");
    SHOW(sum);
    SHOW(stale);
}

static int answer(void)
{
    return 42;
}

__attribute__((used)) static __thread int (*thread_function)(void) = answer;

CASE(fs_operands)
{
    long result;

    __asm__ volatile("sub $128, %%rsp; call *%%fs:thread_function@tpoff; add $128, %%rsp"
                     : "=a"(result)
                     :
                     : "memory");
    SHOW(result);
}

CASE(vdso)
{
    struct timespec first, second;

    CHECK(!clock_gettime(CLOCK_MONOTONIC, &first) && !clock_gettime(CLOCK_MONOTONIC, &second));
    SHOW(second.tv_sec > first.tv_sec || second.tv_nsec >= first.tv_nsec);
    SHOW(time(NULL) > 1000);
}

/* As the JVM looks for a 486 and for CPUID. */
CASE(flags_that_are_only_tested)
{
    for (long flag = 1 << 18; flag <= 1 << 21; flag <<= 3) {
        long changed;
        __asm__ volatile("sub $128, %%rsp; pushf; mov (%%rsp), %0; xor %1, %0; push %0; popf; jmp 1f; nop\n"
                         "1: call 2f; jmp 3f; 2: ret; 3: pushf; pop %0; popf; lea 128(%%rsp), %%rsp"
                         : "=&r"(changed)
                         : "r"(flag));
        SHOW(changed & flag);
    }
}

static ucontext_t contexts[2];

static void take_turns(void)
{
    for (int turn = 0;; turn++) {
        SHOW(turn);
        swapcontext(&contexts[1], &contexts[0]);
    }
}

CASE(coroutines)
{
    getcontext(&contexts[1]);
    contexts[1].uc_stack = (stack_t){ map_pages(16, PROT_READ | PROT_WRITE), 0, 16 * PAGE };
    makecontext(&contexts[1], take_turns, 0);
    for (int turn = 0; turn < 3; turn++)
        swapcontext(&contexts[0], &contexts[1]);
}
