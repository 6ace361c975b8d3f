/* Each fault's handler shows all that the kernel tells it. */
#include "cases.h"

#include <setjmp.h>

static sigjmp_buf target;
static uint8_t *pages, *stack_top;
extern char __executable_start[];

/* Addresses differ from run to run. */
static void show_address(const char *name, uint64_t address)
{
    if (address - (uint64_t)pages < 16 * PAGE)
        printf(" %s=pages+%lx", name, address - (uint64_t)pages);
    else if ((address - (uint64_t)__executable_start) << 16 < 1ULL << 36)
        printf(" %s=program+%lx", name, address - (uint64_t)__executable_start);
    else
        printf(" %s=%lx", name, address);
}

static void show_fault(int signal, siginfo_t *info, void *context)
{
    printf("signal %d, code %d, trap %lld, error %llx, flags %llx:", signal, info->si_code,
           REGISTER(context, TRAPNO), REGISTER(context, ERR), REGISTER(context, EFL));
    show_address("address", (uint64_t)info->si_addr);
    for (int i = 0; i <= REG_RIP; i++)
        show_address("", ((ucontext_t *)context)->uc_mcontext.gregs[i]);
    if (REGISTER(context, RSP) > (greg_t)pages + PAGE && REGISTER(context, RSP) < (greg_t)stack_top)
        show_address("top", *(uint64_t *)REGISTER(context, RSP));
    puts("");
    siglongjmp(target, 1);
}

/* Page 0 cannot be touched, 1 and 2 are a stack, 3 is code and 4 is data. */
static void prepare(void)
{
    stack_t stack = { map_pages(32, PROT_READ | PROT_WRITE), 0, 32 * PAGE };

    pages = map_pages(5, PROT_READ | PROT_WRITE);
    stack_top = pages + 3 * PAGE;
    /* NOLINTNEXTLINE(bugprone-not-null-terminated-result): machine code */
    memcpy(pages + 4 * PAGE - 3, "\x90\x48\xb8", 3); /* NOP, and the start of a long MOV */
    CHECK(!mprotect(pages, PAGE, PROT_NONE) && !mprotect(stack_top, PAGE, PROT_READ | PROT_EXEC));
    CHECK(!sigaltstack(&stack, NULL));
    for (int i = 0; i < 5; i++)
        handle((int[]){ SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP }[i], show_fault, SA_ONSTACK);
}

/* Runs the code with known registers and flags, and RBX at the pages. */
#define FAULT(code)                                                                                          \
    if (!sigsetjmp(target, 1))                                                                               \
    __asm__ volatile("lea 3 * 4096 - 64(%%rbx), %%rsp\n"                                                     \
                     ".irp r, ax, cx, dx, bp, si, di; mov $0x\\()1e, %%e\\r; .endr\n"                        \
                     ".irp n, 8, 9, 10, 11, 12, 13, 14, 15; mov $\\n, %%r\\n; .endr\n"                       \
                     "cmp $0x1f, %%ecx; jz 9f; jg 9f\n" code "\n9: ud2"                                      \
                     :                                                                                       \
                     : "b"(pages))

__attribute__((used)) static const long read_only = 1;

CASE(memory)
{
    prepare();
    FAULT("mov (%%rbx), %%rax");
    FAULT("inc %%r10; inc %%r11; mov %%r10, (%%rbx,%%r11)");
    FAULT("inc %%r10; jz 9f; add (%%rbx), %%r10");
    FAULT("mov %%r11, read_only(%%rip)");
    FAULT("addl $1, read_only(%%rip)");
    FAULT("movaps 1(%%rsp), %%xmm0");
    FAULT("lea 4096 + 9(%%rbx), %%rdi; std; rep stosb");
    FAULT("mov (%%rbx), %%rsp");
}

CASE(instructions)
{
    prepare();
    FAULT("ud2");
    FAULT("xor %%ecx, %%ecx; div %%ecx");
    FAULT("int3");
    FAULT(".byte 0xcd, 3");
    FAULT("hlt");
    FAULT(".byte 0x06");
    FAULT("lock; jmp *%%rax");
}

CASE(within_branches)
{
    prepare();
    FAULT("jmp *(%%rbx)");
    FAULT("call *(%%rbx,%%r11)");
    FAULT("call *(%%rbx,%%r10)");
    FAULT("mov %%rbx, %%rsp; ret");
    FAULT("lea 4096(%%rbx), %%rsp; call 9f; nop");
    FAULT("lea 4096(%%rbx), %%rsp; lea 9f(%%rip), %%r11; call *%%r11");
    FAULT("lea 4096(%%rbx), %%rsp; call 1f; 1: nop");
}

CASE(jumps_to_nowhere)
{
    prepare();
    FAULT("jmp *%%rax");
    FAULT("xor %%eax, %%eax; call *%%rax");
    FAULT("push %%rbx; ret");
    FAULT("lea 4 * 4096(%%rbx), %%rax; call *%%rax");
    FAULT("lea 4 * 4096 - 3(%%rbx), %%rax; jmp *%%rax");
    FAULT("mov $-4096, %%rax; jmp *%%rax");
    FAULT("call read_only");
}

/* The processor reports these at the branch itself. */
CASE(targets_that_are_not_canonical)
{
    prepare();
    FAULT("movabs $0x4141414141414141, %%rax; push %%rax; ret");
    FAULT("movabs $0x4141414141414141, %%rax; push %%rax; ret $16");
    FAULT("movabs $0x4141414141414141, %%r11; jmp *%%r11");
    FAULT("movabs $0x4141414141414141, %%rax; call *%%rax");
    FAULT("lea 1f(%%rip), %%rax; mov $2, %%ecx; jmp *%%rax; 1: dec %%ecx; jz 9f; bts $60, %%rax; jmp *%%rax");
}

CASE(stack_overflow)
{
    prepare();
    FAULT("1: call 1b");
    FAULT("1: push %%r11; inc %%r11; call 1b");
}

static void allow_access(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)context;
    mprotect((void *)((uint64_t)info->si_addr & -PAGE), PAGE, PROT_READ | PROT_WRITE);
}

CASE(instruction_runs_again)
{
    uint8_t *memory = map_pages(40, PROT_NONE), *next = memory;
    size_t size = 40 * PAGE;

    handle(SIGSEGV, allow_access, 0);
    __asm__ volatile("rep stosb" : "+D"(next), "+c"(size) : "a"(7) : "memory");
    SHOW(next - memory);
    SHOW(memory[39 * PAGE]);
}

CASE(past_the_end_of_a_file)
{
    prepare();
    CHECK(mmap(pages, PAGE, PROT_READ, MAP_SHARED | MAP_FIXED, memfd_create("empty", 0), 0) == pages);
    FAULT("mov (%%rbx), %%al");
}

static int recurse(volatile int *previous)
{
    volatile int here[50] = { *previous };
    return here[0] ? 0 : recurse(here) + 1;
}

static void die_in_child(int how)
{
    sigset_t all;
    pid_t child = fork();

    sigfillset(&all);
    if (!child) {
        handle(SIGSEGV, allow_access, 0);
        if (how == 0)
            recurse(&how); /* and the handler has no stack either */
        if (how == 1)
            sigprocmask(SIG_BLOCK, &all, NULL);
        if (how == 2)
            signal(SIGSEGV, SIG_IGN);
        if (how == 3)
            __asm__ volatile("mov $8, %esp; mov $15, %eax; syscall"); /* rt_sigreturn() with no frame */
        if (how == 4)
            abort();
        *(volatile int *)8 = 0;
    }
    SHOW(status_of(child));
}

CASE(deaths)
{
    for (int how = 0; how < 5; how++)
        die_in_child(how);
}
