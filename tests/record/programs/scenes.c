/* Small situations for the recorder's tests. The first argument chooses one. */
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))

static volatile long sink;
static volatile sig_atomic_t signals;
static char **words;

KEPT void spin(long rounds)
{
    for (long i = 0; i < rounds; i++)
        if (i % 3)
            sink += i;
}

KEPT void mark(void)
{
    sink++;
}

KEPT void fault_here(int *address)
{
    __asm__ volatile("nop; nop; nop\n"
                     ".globl faulting_store\nfaulting_store: movl $1, (%0); nop" ::"r"(address));
}

KEPT void on_signal(int signal)
{
    signals += signal != 0;
}

static int crash(void)
{
    spin(100);
    fault_here(NULL);
    return 0;
}

static int divide(void)
{
    return (int)(100 / sink);
}

static int *guarded;

KEPT void unprotect(int signal)
{
    mprotect(guarded, 4096, signal ? PROT_WRITE : 0); /* NOLINT(bugprone-signal-handler) */
}

static int repair(void)
{
    guarded = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    signal(SIGSEGV, unprotect);
    fault_here(guarded);
    mark();
    return 0;
}

static int raise_signals(void)
{
    signal(SIGUSR1, on_signal);
    signal(SIGTRAP, on_signal);
    signal(SIGRTMIN + 1, on_signal);
    raise(SIGUSR1);
    __asm__ volatile("int3");
    raise(SIGRTMIN + 1);
    return signals != 3;
}

/* Every kind of branch, so that a signal meets each. */
KEPT void all_branches(void)
{
    void (*volatile indirect)(void) = mark;
    char text[64];
    for (int round = 0; round < 4000; round++) {
        indirect();
        spin(round % 4);
        __asm__ volatile("lea %0, %%rdi; mov $5, %%ecx; rep stosb" : "=m"(text)::"rdi", "rcx");
    }
}

static int timer(void)
{
    struct itimerval often = { { 0, 100 }, { 0, 100 } };
    signal(SIGALRM, on_signal);
    if (words[0])
        setitimer(ITIMER_REAL, &often, NULL);
    all_branches();
    setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
    printf("%d\n", signals);
    return 0;
}

static int forever(void)
{
    puts("ready");
    fflush(stdout);
    for (;;) {
        spin(20000);
        usleep(2000);
    }
}

/* Once it has read a byte, it writes more trace than a ring holds: with another argument, without end. */
static int gated(void)
{
    spin(20000);
    printf("%d\n", getpid());
    fflush(stdout);
    getchar();
    do
        spin(8000000);
    while (words[0]);
    puts("done");
    return 0;
}

static int close_all(void)
{
    for (int fd = 0; fd < 1024; fd++)
        close(fd);
    mark();
    return 0;
}

static int nap(void)
{
    usleep(50000);
    mark();
    return 0;
}

static void *call(void *function)
{
    ((void (*)(void))function)();
    return NULL;
}

/* Each library's `entry` runs on a thread of its own, and is then unloaded. */
static int libraries(void)
{
    for (; *words; words++) {
        void *library = dlopen(*words, RTLD_NOW), *entry = dlsym(library, "entry");
        pthread_t thread;
        printf("%p\n", entry);
        pthread_create(&thread, NULL, call, entry);
        pthread_join(thread, NULL);
        dlclose(library);
    }
    return 0;
}

static void *volatile handed_over;
static volatile int waiting;

/* Makes no system call between the other thread's dlopen and its own use of the code. */
static void *await_code(void *unused)
{
    waiting = 1;
    while (!handed_over) /* takes time, but adds little to the trace */
        __asm__ volatile("mov %%rsp, %%rsi; mov $300, %%ecx; rep lodsb" ::: "rsi", "rcx", "rax");
    return call(handed_over) ?: unused;
}

static int hand_over(void)
{
    pthread_t thread;
    dlclose(dlopen(words[0], RTLD_NOW));
    pthread_create(&thread, NULL, await_code, NULL);
    while (!waiting)
        usleep(100);
    usleep(20000);
    handed_over = dlsym(dlopen(words[1], RTLD_NOW), "entry");
    return pthread_join(thread, NULL);
}

static pthread_barrier_t together;

static void *meet(void *unused)
{
    pthread_barrier_wait(&together);
    mark();
    return unused;
}

static int many_threads(void)
{
    static pthread_t threads[1000];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 64 << 10);
    pthread_barrier_init(&together, NULL, 1000);
    for (int i = 0; i < 1000; i++)
        if (pthread_create(&threads[i], &small, meet, NULL))
            return 1;
    for (int i = 0; i < 1000; i++)
        pthread_join(threads[i], NULL);
    return 0;
}

static void *exec_words(void *unused)
{
    execv("/no/such/program", words);
    execv(words[0], words);
    return unused;
}

static int exec_on_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, exec_words, NULL);
    pthread_join(thread, NULL);
    return 1;
}

static int child_crashes(void)
{
    if (!fork())
        crash();
    wait(NULL);
    mark();
    return 0;
}

/* clang-format off */
#define LEVEL(number, inner) KEPT void level_##number(void) { inner(); sink++; }
KEPT void last_calls(void) { spin(1000000); mark(); sink++; }
LEVEL(20, last_calls) LEVEL(19, level_20) LEVEL(18, level_19) LEVEL(17, level_18) LEVEL(16, level_17)
LEVEL(15, level_16) LEVEL(14, level_15) LEVEL(13, level_14) LEVEL(12, level_13) LEVEL(11, level_12)
LEVEL(10, level_11) LEVEL(9, level_10) LEVEL(8, level_9) LEVEL(7, level_8) LEVEL(6, level_7)
LEVEL(5, level_6) LEVEL(4, level_5) LEVEL(3, level_4) LEVEL(2, level_3) LEVEL(1, level_2)
    /* clang-format on */

    static int deep_worker(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, call, level_1);
    return pthread_join(thread, NULL);
}

KEPT void rebuild_cache(void)
{
    spin(20000);
    if (words[0])
        usleep(250000);
    sink++;
}

KEPT void handle(int request)
{
    spin(10);
    if (request == 7321)
        rebuild_cache();
    sink++;
}

KEPT int serve(void)
{
    for (int request = 0; request < 10000; request++)
        handle(request);
    return 0;
}

static jmp_buf landing;

KEPT void dive(int depth)
{
    if (depth < 0)
        return;
    if (!depth)
        longjmp(landing, 1);
    dive(depth - 1);
    sink++;
}

KEPT int jumps(void)
{
    for (volatile int round = 0; round < 1000; round++)
        if (!setjmp(landing))
            dive(3);
    spin(1000000);
    mark();
    return 0;
}

static int marks(void)
{
    for (int round = 0; round < 10; round++) {
        spin(round * 100);
        mark();
    }
    return 5;
}

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        int (*play)(void);
    } scenes[] = {
        { "crash", crash },
        { "divide", divide },
        { "repair", repair },
        { "signals", raise_signals },
        { "timer", timer },
        { "forever", forever },
        { "gated", gated },
        { "close", close_all },
        { "nap", nap },
        { "libraries", libraries },
        { "hand-over", hand_over },
        { "threads", many_threads },
        { "exec", exec_on_thread },
        { "child-crashes", child_crashes },
        { "deep", deep_worker },
        { "serve", serve },
        { "jumps", jumps },
        { "marks", marks },
    };
    words = arguments + 2;
    for (size_t i = 0; count > 1 && i < sizeof scenes / sizeof *scenes; i++)
        if (!strcmp(arguments[1], scenes[i].name))
            exit(scenes[i].play());
    return 99;
}
