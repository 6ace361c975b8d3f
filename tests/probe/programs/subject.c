/* A program to set probes in. Its first argument chooses what it does, and the second is a number. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline))

static volatile long sink;
static long number;

FUNCTION void target(void)
{
#ifdef DUMP_STACK
    /* The stack pointer as it was on entry, and the stack from there up. */
    char *top = (char *)__builtin_dwarf_cfa() - sizeof top;
    sink += write(STDOUT_FILENO, &top, sizeof top);
    sink += write(STDOUT_FILENO, top, 2048);
#endif
    sink += getppid();
}

FUNCTION void never(void)
{
    sink--;
}

FUNCTION void leaf(void)
{
    sink++;
}

/* Each indirect call costs a packet, so that a ring soon wraps. */
FUNCTION void churn(long rounds)
{
    for (void (*volatile call)(void) = leaf; rounds > 0; rounds--)
        call();
}

FUNCTION void last_but_one(void)
{
    sink++;
}

FUNCTION void level0(void)
{
    churn(number);
    last_but_one();
    target();
    sink++;
}

#define LEVEL(outer, inner)                                                                                  \
    FUNCTION void level##outer(void)                                                                         \
    {                                                                                                        \
        level##inner();                                                                                      \
        sink++;                                                                                              \
    }
/* clang-format off */
LEVEL(1, 0) LEVEL(2, 1) LEVEL(3, 2) LEVEL(4, 3) LEVEL(5, 4) LEVEL(6, 5) LEVEL(7, 6) LEVEL(8, 7) LEVEL(9, 8)
LEVEL(10, 9) LEVEL(11, 10) LEVEL(12, 11) LEVEL(13, 12) LEVEL(14, 13) LEVEL(15, 14) LEVEL(16, 15)
LEVEL(17, 16) LEVEL(18, 17) LEVEL(19, 18)

FUNCTION void *worker(void *unused)
/* clang-format on */
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    level19();
    return unused;
}

FUNCTION void on_a_thread(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, worker, NULL) || pthread_join(thread, NULL))
        abort();
}

FUNCTION void repeat(void)
{
#pragma GCC unroll 1 /* every call comes from one place */
    for (long i = 0; i < number; i++)
        target();
}

FUNCTION void *repeat_on_a_thread(void *unused)
{
    repeat();
    return unused;
}

FUNCTION void crowd(void)
{
    pthread_t threads[8];
    for (size_t i = 0; i < 8; i++)
        if (pthread_create(&threads[i], NULL, repeat_on_a_thread, NULL))
            abort();
    for (size_t i = 0; i < 8; i++)
        pthread_join(threads[i], NULL);
}

/* One hit here, one on a thread, one in a child, and one after that child's exec. */
FUNCTION void family(void)
{
    int status;
    target();
    on_a_thread();
    if (fork() == 0) {
        target();
        execlp(program_invocation_name, program_invocation_name, "repeat", "1", NULL);
    }
    if (wait(&status) < 0 || status != 0)
        abort();
}

FUNCTION void *exec_again(void *unused)
{
    target();
    execlp(program_invocation_name, program_invocation_name, "repeat", "1", NULL);
    return unused;
}

/* A thread outlives the first one, and then replaces the program. */
FUNCTION void usurp(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, exec_again, NULL);
    if (number)
        pthread_exit(NULL);
    pause();
}

FUNCTION void descend(long depth)
{
    if (depth)
        descend(depth - 1);
    else
        target();
    sink++;
}

FUNCTION void recurse(void)
{
    descend(number);
    sink++;
}

static pthread_barrier_t turn;
static void (*plugged)(void);

FUNCTION void *call_plugin(void *unused)
{
    pthread_barrier_wait(&turn);
    plugged();
    return unused;
}

/* Twice, a thread that is already running calls into a library that is loaded later. */
FUNCTION void plugin(void)
{
    pthread_barrier_init(&turn, NULL, 2);
    for (int round = 0; round < 2; round++) {
        pthread_t thread;
        pthread_create(&thread, NULL, call_plugin, NULL);
        usleep(20000);
        void *library = dlopen(getenv("PLUGIN"), RTLD_NOW);
        plugged = (void (*)(void))dlsym(library, "plugged");
        pthread_barrier_wait(&turn);
        pthread_join(thread, NULL);
        dlclose(library);
    }
}

FUNCTION void crash(void)
{
    *(volatile int *)sink = 1;
}

static jmp_buf escape;

FUNCTION void stall(void)
{
    churn(1000);
    nanosleep(&(struct timespec){ .tv_nsec = 600000000 }, NULL);
}

FUNCTION void serve(long request, int depth)
{
    if (depth)
        serve(-1, depth - 1);
    if (request == 3)
        longjmp(escape, 1);
    if (request == number * 7 / 10)
        stall();
    sink++;
}

FUNCTION void serve_slowly(long request)
{
    serve(request, 2);
    sink++;
}

static long milliseconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* One call is slow, and recursive too. Another never returns. It says if the machine held up any other. */
FUNCTION void requests(void)
{
    for (volatile long request = 0; request < number; request++) {
        volatile long start = milliseconds();

        if (request == number * 7 / 10) {
            serve_slowly(request);
            continue;
        }
        if (!setjmp(escape))
            serve(request, 0);
        if (milliseconds() - start >= 490)
            puts("held up");
    }
}

/* It says that it is ready, and calls the target for each byte of its input. */
FUNCTION void obey(void)
{
    for (char byte = '\n'; write(STDOUT_FILENO, &byte, 1) == 1 && read(STDIN_FILENO, &byte, 1) == 1;)
        on_a_thread();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } modes[] = {
        { "thread", on_a_thread }, { "repeat", repeat }, { "crowd", crowd }, { "family", family },
        { "recurse", recurse },    { "plugin", plugin }, { "crash", crash }, { "requests", requests },
        { "obey", obey },          { "usurp", usurp },
    };
    number = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    for (size_t i = 0; argc > 1 && i < sizeof modes / sizeof *modes; i++) {
        if (strcmp(argv[1], modes[i].name) == 0) {
            modes[i].run();
            return 0;
        }
    }
    return (int)number;
}
