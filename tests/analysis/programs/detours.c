/* Ways to leave a function other than by returning. Each argument names a scenario. */
#include "claims.h"
#include "detours_coroutines.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <ucontext.h>

#define TIMES_4(code) code code code code
#define TIMES_256(code) TIMES_4(TIMES_4(TIMES_4(TIMES_4(code))))

static sigjmp_buf target;

static FUNCTION void leaf(void)
{
    STAY();
}

/* Only the outermost level calls setjmp, but each makes many other calls. */
static FUNCTION void evaluate(int level)
{
    if (!level && sigsetjmp(target, 0)) {
        CLAIM("evaluate");
        return;
    }
    TIMES_256(leaf();)
    if (level == 3)
        siglongjmp(target, 1);
    evaluate(level + 1);
    STAY();
}

static FUNCTION void busy_recursion(void)
{
    evaluate(0);
    STAY();
}

static ucontext_t saved;

static FUNCTION void restore(int levels)
{
    if (levels)
        restore(levels - 1);
    else
        setcontext(&saved);
    STAY();
}

static FUNCTION void contexts(void)
{
    static volatile int rounds;
    getcontext(&saved);
    CLAIM("");
    if (rounds++ < 3)
        restore(3);
    STAY();
}

static void *builtin_target[5];

static FUNCTION void builtin_leave(int levels)
{
    if (!levels)
        __builtin_longjmp(builtin_target, 1);
    if (levels > 0)
        builtin_leave(levels - 1);
    STAY();
}

static FUNCTION void builtin_jumps(void)
{
    for (volatile int i = 0; i < 3; i++) {
        if (!__builtin_setjmp(builtin_target))
            builtin_leave(2);
        CLAIM("");
    }
}

static int pipe_ends[2];

static void handle(int number, void (*handler)(int), int flags)
{
    struct sigaction action = { .sa_handler = handler, .sa_flags = flags };
    sigaction(number, &action, NULL);
}

static FUNCTION void feed(int number)
{
    CLAIM("wait_for_byte;feed");
    sink = write(pipe_ends[1], &number, 1);
}

static FUNCTION void escape(int number)
{
    CLAIM("wait_for_byte;escape");
    siglongjmp(target, number);
}

static FUNCTION void wait_for_byte(void)
{
    char byte;
    ualarm(20000, 0);
    sink = read(pipe_ends[0], &byte, 1);
    CLAIM("wait_for_byte");
}

static FUNCTION void system_calls(void)
{
    static char other_stack[1 << 16];
    sink = pipe(pipe_ends);
    sigaltstack(&(stack_t){ other_stack, 0, sizeof other_stack }, NULL);
    handle(SIGALRM, escape, SA_ONSTACK);
    for (volatile int i = 0; i < 2; i++) {
        if (!sigsetjmp(target, 1))
            wait_for_byte();
        CLAIM("");
    }
    handle(SIGALRM, feed, SA_RESTART);
    wait_for_byte();
    handle(SIGALRM, feed, 0);
    wait_for_byte();
    STAY();
}

static FUNCTION void noted(UNUSED int number)
{
    CLAIM("noted");
}

static FUNCTION void inner(UNUSED int number)
{
    CLAIM("raising;inner");
}

static FUNCTION void raising(UNUSED int number)
{
    raise(SIGUSR2);
    CLAIM("raising");
}

static FUNCTION void passed_on(void)
{
    CLAIM("passing;passed_on");
}

static FUNCTION void passing(UNUSED int number)
{
    passed_on();
}

static FUNCTION void nested_signals(void)
{
    sigset_t both;
    handle(SIGUSR1, raising, 0);
    handle(SIGUSR2, inner, 0);
    raise(SIGUSR1);
    handle(SIGUSR1, passing, 0);
    raise(SIGUSR1);

    handle(SIGUSR1, noted, 0);
    handle(SIGUSR2, noted, 0);
    sigemptyset(&both);
    sigaddset(&both, SIGUSR1);
    sigaddset(&both, SIGUSR2);
    sigprocmask(SIG_BLOCK, &both, NULL);
    raise(SIGUSR1);
    raise(SIGUSR2);
    sigprocmask(SIG_UNBLOCK, &both, NULL);
    CLAIM("");
}

static FUNCTION long to_library(const char *text)
{
    return strtol(text, NULL, 10);
}

static long (*volatile parser)(const char *) = to_library;

static FUNCTION long by_pointer(const char *text)
{
    return parser(text);
}

static FUNCTION void parse(void)
{
    for (int i = 0; i < 2; i++) {
        sink = by_pointer("");
        CLAIM("");
    }
}

static FUNCTION void finish(UNUSED int size)
{
    CLAIM("with_array;finish");
}

static void (*volatile finisher)(int) = finish;

static FUNCTION void fill(char *bytes)
{
    *bytes = 1;
    STAY();
}

/* It loads the stack pointer just before a tail call. */
static FUNCTION void with_array(int size)
{
    for (int i = 0; i < size; i++) {
        char bytes[size + i];
        fill(bytes);
    }
    finisher(size);
}

static FUNCTION void arrays(void)
{
    with_array(sink % 2 + 2);
    CLAIM("");
}

static FUNCTION void clean_up(UNUSED void *argument)
{
    CLAIM("/quitter;clean_up");
}

static FUNCTION void quit(void)
{
    pthread_exit(NULL);
}

static FUNCTION void *quitter(UNUSED void *argument)
{
    pthread_cleanup_push(clean_up, NULL);
    quit();
    pthread_cleanup_pop(0);
    return NULL;
}

static FUNCTION void thread_exit(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, quitter, NULL);
    pthread_join(thread, NULL);
    CLAIM("");
}

static FUNCTION void children(void)
{
    pid_t child = vfork();
    if (!child)
        _exit(0);
    waitpid(child, NULL, 0);
    CLAIM("");
    posix_spawn(&child, "/nonexistent", NULL, NULL, (char *[]){ "none", NULL }, NULL);
    CLAIM("");
}

static FUNCTION int compare(const void *left, const void *right)
{
    CLAIM("compare");
    if (left != right)
        siglongjmp(target, 1);
    return 0;
}

static FUNCTION void callbacks(void)
{
    int numbers[8] = { 0 };
    for (volatile int i = 0; i < 2; i++) {
        if (!sigsetjmp(target, 0))
            qsort(numbers, 8, sizeof *numbers, compare);
        CLAIM("");
    }
}

static FUNCTION __attribute__((cold)) void complain(void)
{
    CLAIM("dispatch;complain");
}

static FUNCTION void dispatch(int code)
{
    switch (code) {
    case 0: leaf(); break;
    case 1:
        complain();
        CLAIM("dispatch");
        break;
    case 2: sink += 7; break;
    case 3:
        complain();
        sink ^= 5;
        complain();
        return;
    case 4: sink *= 3; break;
    case 5:
        sink -= 9;
        leaf();
        break;
    }
    CLAIM("dispatch");
}

static FUNCTION void cold_cases(void)
{
    for (int i = 0; i < 6; i++)
        dispatch(sink = i);
    CLAIM("");
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        SCENARIO(busy_recursion);
        SCENARIO(contexts);
        SCENARIO(builtin_jumps);
        SCENARIO(system_calls);
        SCENARIO(nested_signals);
        SCENARIO(parse);
        SCENARIO(scheduled);
        SCENARIO(jumping_coroutines);
        SCENARIO(direct_jumps);
        SCENARIO(fibers);
        SCENARIO(arrays);
        SCENARIO(thread_exit);
        SCENARIO(children);
        SCENARIO(callbacks);
        SCENARIO(cold_cases);
    }
    CLAIM("/main");
}
