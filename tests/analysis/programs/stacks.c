/* Ways to leave a function other than by returning. The first argument chooses one. */
#include "common.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

enum { ROUNDS = 1000, THREADS = 100 };

static jmp_buf landing;
static sigjmp_buf signal_landing;

static FUNCTION void third(void)
{
    if (sink >= 0)
        longjmp(landing, 1);
}

static FUNCTION void second(void)
{
    third();
    STAY();
}

static FUNCTION void first(void)
{
    second();
    STAY();
}

static FUNCTION void jumps(void)
{
    for (volatile int round = 0; round < ROUNDS; round++) {
        if (!setjmp(landing))
            first();
        here();
    }
}

static FUNCTION void descend(int level)
{
    if (level == 2 && setjmp(landing)) {
        here();
        STAY();
        return;
    }
    if (level == 5)
        third();
    else
        descend(level + 1);
    STAY();
}

static FUNCTION int callee(int value)
{
    here();
    return value + sink;
}

static FUNCTION int forwarder(int value)
{
    return callee(value + 1);
}

static FUNCTION int through_plt(const char *text)
{
    return (int)strtol(text, NULL, 10);
}

static FUNCTION long tail_through_plt(const char *text)
{
    return strtoul(text, NULL, 10);
}

static FUNCTION int is_odd(unsigned number);

static FUNCTION int is_even(unsigned number)
{
    return number ? is_odd(number - 1) : 1;
}

static FUNCTION int is_odd(unsigned number)
{
    return number ? is_even(number - 1) : 0;
}

static FUNCTION __attribute__((cold)) void rare(void)
{
    here();
    STAY();
}

static FUNCTION void split(int value)
{
    if (value) {
        rare();
        sink += value;
    }
    here();
    STAY();
}

static FUNCTION void tails(void)
{
    for (int round = 0; round < 3; round++) {
        sink = forwarder(round);
        sink = through_plt("12");
        sink = (int)tail_through_plt("34");
        sink = is_even(ROUNDS);
        split(round == 1);
        here();
    }
}

static FUNCTION int choose(int (*volatile *function)(int), int value)
{
    return (*function)(value);
}

static FUNCTION void pointers(void)
{
    int (*volatile function)(int) = callee;
    for (int round = 0; round < 3; round++) {
        sink = function(round);
        sink = choose(&function, round);
        here();
    }
}

static volatile sig_atomic_t ticks;

static FUNCTION void on_signal(int number)
{
    here();
    ticks++;
    if (number == SIGSEGV)
        siglongjmp(signal_landing, 1);
}

static FUNCTION void spin(void)
{
    while (ticks < 4)
        STAY();
}

static FUNCTION void fault(void)
{
    volatile int *volatile nowhere = NULL;
    *nowhere = 1;
}

static FUNCTION void signals(void)
{
    signal(SIGUSR1, on_signal);
    signal(SIGALRM, on_signal);
    signal(SIGSEGV, on_signal);
    kill(getpid(), SIGUSR1);
    here();
    for (int round = 0; round < 3; round++) {
        ticks = 3;
        setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 3000 }, NULL);
        spin();
        here();
    }
    if (!sigsetjmp(signal_landing, 1))
        fault();
    here();
    STAY();
}

static ucontext_t contexts[3];

static FUNCTION void yield(int from, int to)
{
    swapcontext(&contexts[from], &contexts[to]);
    STAY();
}

static FUNCTION void ping(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        here();
        yield(1, 2);
    }
}

static FUNCTION void pong(void)
{
    for (;;) {
        here();
        yield(2, 1);
    }
}

static FUNCTION void coroutines(void)
{
    static char stacks[3][1 << 16];
    for (int i = 1; i < 3; i++) {
        getcontext(&contexts[i]);
        contexts[i].uc_stack = (stack_t){ .ss_sp = stacks[i], .ss_size = sizeof stacks[i] };
        contexts[i].uc_link = &contexts[0];
        makecontext(&contexts[i], i == 1 ? ping : pong, 0);
    }
    yield(0, 1);
    here();
    STAY();
}

static FUNCTION void processes(char *program)
{
    if (!fork()) {
        here();
        execl(program, program, "nothing", NULL);
    }
    wait(NULL);
    here();
    STAY();
}

static FUNCTION void *worker(void *argument)
{
    here();
    return argument;
}

static FUNCTION void threads(void)
{
    pthread_t workers[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&workers[i], NULL, worker, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(workers[i], NULL);
}

static FUNCTION void recurse(int levels)
{
    if (levels > 1)
        recurse(levels - 1);
    else
        here();
    STAY();
}

/* Fills a ring many times over, so that a snapshot starts in here. */
static FUNCTION void churn(void)
{
    for (int round = 0; round < 100000; round++)
        STAY();
    here();
    STAY();
}

static FUNCTION void middle(void)
{
    churn();
    STAY();
}

static FUNCTION void outer(void)
{
    middle();
    here();
    STAY();
}

int main(int argc, char **argv)
{
    const char *choice = argc > 1 ? argv[1] : "";

    if (!strcmp(choice, "jumps"))
        jumps();
    else if (!strcmp(choice, "descend"))
        descend(1);
    else if (!strcmp(choice, "tails"))
        tails();
    else if (!strcmp(choice, "pointers"))
        pointers();
    else if (!strcmp(choice, "signals"))
        signals();
    else if (!strcmp(choice, "coroutines"))
        coroutines();
    else if (!strcmp(choice, "processes"))
        processes(argv[0]);
    else if (!strcmp(choice, "threads"))
        threads();
    else if (!strcmp(choice, "recurse"))
        recurse((int)strtol(argv[2], NULL, 10));
    else if (!strcmp(choice, "outer"))
        outer();
    here();
    return 0;
}
