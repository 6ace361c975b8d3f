/* The scenarios of detours.c that switch stacks. */
#include "claims.h"

#include <setjmp.h>
#include <ucontext.h>

enum { TASKS = 3 };
static ucontext_t scheduler, tasks[TASKS];
static int running;

static void make_task(int index, void (*body)(void))
{
    static char stacks[TASKS][1 << 16];
    getcontext(&tasks[index]);
    tasks[index].uc_stack = (stack_t){ stacks[index], 0, sizeof stacks[index] };
    tasks[index].uc_link = &scheduler;
    makecontext(&tasks[index], body, 0);
}

static FUNCTION void yield(void)
{
    swapcontext(&tasks[running], &scheduler);
    STAY();
}

static FUNCTION void await(void)
{
    yield();
    STAY();
}

static FUNCTION void resume(int index)
{
    swapcontext(&scheduler, &tasks[running = index]);
    STAY();
}

static FUNCTION void reader(void)
{
    for (int i = 0; i < 3; i++) {
        await();
        CLAIM("/reader");
    }
}

static FUNCTION void flush(void)
{
    await();
    CLAIM("/writer;flush");
}

static FUNCTION void writer(void)
{
    for (int i = 0; i < 3; i++)
        flush();
    STAY();
}

static FUNCTION void walk(int levels)
{
    if (levels)
        walk(levels - 1);
    yield();
    CLAIM(levels ? "/generator;walk" : "/generator;walk;walk");
}

static FUNCTION void generator(void)
{
    walk(1);
    await();
    CLAIM("/generator");
}

/* The tasks run in no fixed order, and to their ends. */
static FUNCTION void scheduled(void)
{
    make_task(0, reader);
    make_task(1, writer);
    make_task(2, generator);
    for (const char *order = "012210120021"; *order; order++) {
        resume(*order - '0');
        CLAIM("");
    }
}

static sigjmp_buf sides[2];

static FUNCTION void change_sides(int from)
{
    if (!sigsetjmp(sides[from], 0))
        siglongjmp(sides[!from], 1);
    STAY();
}

static FUNCTION void other_side(void)
{
    for (;;) {
        change_sides(1);
        CLAIM("/other_side");
    }
}

/* As in QEMU: a context starts the coroutine, and longjmp switches. */
static FUNCTION void jumping_coroutines(void)
{
    make_task(0, other_side);
    if (!sigsetjmp(sides[0], 0))
        swapcontext(&scheduler, &tasks[0]);
    for (int i = 0; i < 3; i++) {
        CLAIM("");
        change_sides(0);
    }
    STAY();
}

static FUNCTION void far_side(void)
{
    for (;;) {
        if (!sigsetjmp(sides[1], 0))
            siglongjmp(sides[0], 1);
        CLAIM("/far_side");
    }
}

static FUNCTION void direct_jumps(void)
{
    make_task(0, far_side);
    if (!sigsetjmp(sides[0], 0))
        swapcontext(&scheduler, &tasks[0]);
    for (volatile int i = 0; i < 3; i++) {
        CLAIM("");
        if (!sigsetjmp(sides[0], 0))
            siglongjmp(sides[1], 1);
    }
}

/* Switches as fiber libraries do: one ends in a return, and one in a jump. */
void switch_and_return(void **from, void *to), switch_and_jump(void **from, void *to);
__asm__(".macro switcher name, end\n"
        ".pushsection .text; .globl \\name; .type \\name, @function\n"
        "\\name: .cfi_startproc\n"
        "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        ".if \\end; pop %r8; jmp *%r8; .else; ret; .endif\n"
        ".cfi_endproc; .size \\name, . - \\name; .popsection\n"
        ".endm\n"
        "switcher switch_and_return, 0\n"
        "switcher switch_and_jump, 1\n");

static void (*switcher)(void **from, void *to);
static void *home, *away;

static FUNCTION void fiber(void)
{
    for (;;) {
        CLAIM("/fiber");
        switcher(&away, home);
    }
}

static FUNCTION void fibers(void)
{
    static _Alignas(16) void *stack[8192];
    for (int i = 0; i < 6; i++) {
        if (i % 3 == 0) {
            switcher = i ? switch_and_jump : switch_and_return;
            stack[8190] = fiber;
            away = &stack[8190 - 6];
        }
        switcher(&home, away);
        CLAIM("");
    }
}
