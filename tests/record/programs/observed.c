/* Programs whose system calls, values, times and generated code are known. The first argument chooses one. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))

enum { PAGE = 4096 };

static volatile long sink;
static char **words;

KEPT void spin(long rounds)
{
    for (long i = 0; i < rounds; i++)
        sink += i;
}

KEPT void mark(void)
{
    sink++;
}

KEPT void other(void)
{
    sink += 2;
}

static long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static int futexes(void)
{
    static uint32_t word, second;

    printf("%p %p\n", (void *)&word, (void *)&second);
    syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 1, NULL);
    syscall(SYS_futex, &word, FUTEX_CMP_REQUEUE, 1, 1, &second, 0);
    return getppid() < 0;
}

KEPT long weigh(long depth, long b, long c, long d, long e, long f)
{
    volatile long inner = depth ? weigh(depth - 1, b, c, d, e, f) : 0;
    return inner + depth + f;
}

static int values(void)
{
    void *volatile block = malloc(weigh(2, -1, INT64_MIN, 4, 5, 6));

    printf("%p\n", block);
    free(block);
    return 0;
}

KEPT void timed(long rounds)
{
    spin(rounds);
    sink++;
}

/* Each call lies between two readings of the clock. */
static int clocks(void)
{
    for (long round = 0; round < 40; round++) {
        long before = now();
        timed(300000 + 20000 * round);
        printf("%ld %ld\n", before, now());
    }
    return 0;
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void *take_turns(void *pause)
{
    for (int round = 0; round < 100; round++) {
        spin((long)pause);
        pthread_mutex_lock(&lock);
        timed(20000);
        pthread_mutex_unlock(&lock);
    }
    return NULL;
}

static int turns(void)
{
    pthread_t thread;

    pthread_create(&thread, NULL, take_turns, (void *)7000);
    take_turns((void *)11000);
    return pthread_join(thread, NULL);
}

static pthread_barrier_t gate;

static void *spin_after_gate(void *unused)
{
    for (int stage = 0; stage < 2; stage++) {
        pthread_barrier_wait(&gate);
        timed(stage ? 5000000 : 1);
    }
    return unused;
}

/* Once it has read a byte, three threads each write more trace than a ring holds. */
static int crowd(void)
{
    pthread_t threads[3];

    pthread_barrier_init(&gate, NULL, 4);
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, spin_after_gate, NULL);
    pthread_barrier_wait(&gate);
    printf("%d\n", getpid());
    fflush(stdout);
    getchar();
    pthread_barrier_wait(&gate);
    puts("started");
    fflush(stdout);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    return 0;
}

static volatile int is_over;

static void *compete(void *unused)
{
    while (!is_over)
        now();
    return unused;
}

/* Two threads that never block share one CPU, until the file that is named exists. */
static int preempted(void)
{
    pthread_t thread;
    cpu_set_t one;

    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    pthread_create(&thread, NULL, compete, NULL);
    while (access(words[0], F_OK))
        now();
    is_over = 1;
    return pthread_join(thread, NULL);
}

__asm__(".type endless, @function\nendless: inc %rbx; call endless; .size endless, . - endless");

static int recursion(void)
{
    __asm__ volatile("xor %%ebx, %%ebx; call endless" ::: "rbx");
    return 0;
}

/* mov $function, %rax; push %rax; call *%rax; pop %rax; ret */
static void write_caller(unsigned char *code, void (*function)(void), int nops)
{
    code = mempcpy((char *)memset(code, 0x90, nops) + nops, "\x48\xb8", 2);
    /* NOLINTNEXTLINE(bugprone-not-null-terminated-result): machine code */
    memcpy(mempcpy(code, &function, sizeof function), "\x50\xff\xd0\x58\xc3", 5);
}

static void run(const unsigned char *code)
{
    ((void (*)(void))code)();
}

static unsigned char *map(int protection, int flags, int fd)
{
    return mmap(NULL, PAGE, protection, flags, fd, 0);
}

/* Code changes in place, and in a child; a perf map in this folder names it. */
static int generated(void)
{
    unsigned char *code = map(PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    char path[32];

    sprintf(path, "perf-%d.map", getpid());
    FILE *names = fopen(path, "w");
    fprintf(names, "%lx 40 py::generated\n", (unsigned long)code);
    fclose(names);
    for (int round = 0; round < 20; round++) {
        write_caller(code, round % 2 ? other : mark, round);
        run(code);
    }
    if (!fork()) {
        run(code);
        write_caller(code, mark, 1);
        run(code);
        _exit(0);
    }
    wait(NULL);
    run(code);
    return 0;
}

static int two_views(void)
{
    int fd = memfd_create("code", 0);

    if (ftruncate(fd, PAGE))
        return 1;
    unsigned char *writable = map(PROT_READ | PROT_WRITE, MAP_SHARED, fd);
    unsigned char *executable = map(PROT_READ | PROT_EXEC, MAP_SHARED, fd);
    for (int round = 0; round < 6; round++) {
        write_caller(writable, round % 2 ? other : mark, round);
        run(executable);
    }
    return 0;
}

static void (*load(const char *path, void **library))(void)
{
    *library = dlopen(path, RTLD_NOW);
    return (void (*)(void))dlsym(*library, "entry");
}

/* The library's `entry` is made to return at once, and is then loaded afresh. */
static int patched(void)
{
    void *library;
    void (*entry)(void) = load(words[0], &library);
    void *page = (void *)((uintptr_t)entry / PAGE * PAGE);

    entry();
    mprotect(page, PAGE, PROT_READ | PROT_WRITE);
    *(unsigned char *)entry = 0xc3;
    mprotect(page, PAGE, PROT_READ | PROT_EXEC);
    entry();
    dlclose(library);
    load(words[0], &library)();
    return 0;
}

static int moved(void)
{
    void *library;
    void (*entry)(void) = load(words[0], &library);
    void *page = (void *)((uintptr_t)entry / PAGE * PAGE);
    void *copy = memcpy(map(PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1), page, PAGE);

    mprotect(copy, PAGE, PROT_READ | PROT_EXEC);
    mremap(copy, PAGE, PAGE, MREMAP_FIXED | MREMAP_MAYMOVE, page);
    entry();
    return 0;
}

static int from_memfd(void)
{
    int fd = memfd_create("library", 0);
    void *library;
    char path[32];

    sendfile(fd, open(words[0], O_RDONLY), NULL, 1 << 30);
    sprintf(path, "/proc/self/fd/%d", fd);
    load(path, &library)();
    return 0;
}

static ucontext_t scheduler, fibers[2];

KEPT void first_fiber(void)
{
    swapcontext(&fibers[0], &fibers[1]);
    mark();
    sink++;
}

KEPT void second_fiber(void)
{
    swapcontext(&fibers[1], &fibers[0]);
    sink++;
}

static int coroutines(void)
{
    for (int i = 0; i < 2; i++) {
        getcontext(&fibers[i]);
        fibers[i].uc_stack = (stack_t){ malloc(1 << 16), 0, 1 << 16 };
        fibers[i].uc_link = &scheduler;
        makecontext(&fibers[i], i ? second_fiber : first_fiber, 0);
    }
    return swapcontext(&scheduler, &fibers[0]);
}

KEPT void serve(void)
{
    for (int letter; (letter = getchar()) != EOF; fflush(stdout)) {
        mark();
        putchar(letter);
    }
}

static int echo(void)
{
    serve();
    return 0;
}

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        int (*play)(void);
    } scenes[] = {
        { "futexes", futexes },     { "values", values },       { "clocks", clocks },
        { "turns", turns },         { "preempted", preempted }, { "recursion", recursion },
        { "generated", generated }, { "two-views", two_views }, { "patched", patched },
        { "moved", moved },         { "memfd", from_memfd },    { "coroutines", coroutines },
        { "echo", echo },           { "crowd", crowd },
    };
    words = arguments + 2;
    for (size_t i = 0; count > 1 && i < sizeof scenes / sizeof *scenes; i++)
        if (!strcmp(arguments[1], scenes[i].name))
            return scenes[i].play();
    return 99;
}
