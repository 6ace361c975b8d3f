/*
 * A process to attach to. Its threads wait in several ways, and one is busy. For each line of input it says
 * that it has served it. An interrupted wait ends it.
 */
#include "cases.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <time.h>

static volatile long signals;

static void count(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)info, (void)context;
    signals++;
}

static void *wait_for_ever(void *how)
{
    struct epoll_event event;
    sigset_t all;

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    switch ((long)how) {
    case 0: sleep(10000); break;
    case 1: poll(NULL, 0, 10000000); break;
    case 2: epoll_wait(epoll_create1(0), &event, 1, -1); break;
    case 3: sigsuspend(&all); break;
    default: sigdelset(&all, SIGCHLD), sigwaitinfo(&all, NULL); break;
    }
    printf("wait %ld ended: %s\n", (long)how, strerror(errno));
    exit(1);
}

__attribute__((noinline)) double compute(int rounds)
{
    double sum = 0;
    for (int i = 1; i < rounds; i++)
        sum += 1.0 / i;
    return sum;
}

static void *keep_computing(void *unused)
{
    static volatile int rounds = 20000;

    for (double expected = compute(rounds);; usleep(500))
        CHECK(compute(rounds) == expected);
    return unused;
}

__attribute__((noinline)) void serve(void)
{
    long before = signals;

    raise(SIGUSR1);
    /* NOLINTNEXTLINE(cert-env33-c): it needs a shell */
    CHECK(signals == before + 1 && !system("exit 0"));
    puts("served");
}

/* How a restartable sequence starts. */
static void take_descriptor(void)
{
    __asm__ volatile(".pushsection .data; .balign 32; 1: .quad 0, 2f, 1, 2f; .popsection\n"
                     "lea 1b(%%rip), %%rax; 2: nop" ::
                         : "rax");
}

CASE(serve)
{
    pthread_t thread;
    char line[16];

    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    handle(SIGUSR1, count, 0);
    for (long how = 0; how < 5; how++)
        pthread_create(&thread, NULL, wait_for_ever, (void *)how);
    puts("ready");
    while (fgets(line, sizeof line, stdin)) {
        if (line[0] == 'r')
            take_descriptor();
        if (line[0] == 'b')
            pthread_create(&thread, NULL, keep_computing, NULL);
        serve();
    }
}
