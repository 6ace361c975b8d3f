/* Signal handlers and system calls that need care in a recorder. The first argument chooses one. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))

static volatile int handled, wrong;

KEPT void check_frame(int signal, siginfo_t *information, void *context)
{
    char text[32];
    wrong |= (uintptr_t)__builtin_frame_address(0) % 16 || information->si_signo != signal ||
             sigismember(&((ucontext_t *)context)->uc_sigmask, SIGHUP) != 1;
    snprintf(text, sizeof text, "%f", handled * 0.5); /* NOLINT(bugprone-signal-handler) */
    handled++;
}

/* The interrupted sum lives in a vector register, which the handler overwrites. */
static int frames(void)
{
    struct sigaction action = { .sa_sigaction = check_frame, .sa_flags = SA_SIGINFO };
    sigset_t blocked;
    double sum = 0;
    long rounds = 0;

    sigemptyset(&blocked);
    sigaddset(&blocked, SIGHUP);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    sigaction(SIGALRM, &action, NULL);
    sigaction(SIGTRAP, &action, NULL);
    raise(SIGALRM);
    __asm__ volatile("int3");
    setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 1000 }, { 0, 1000 } }, NULL);
    for (; handled < 6; rounds++)
        sum += 1;
    return wrong || sum != (double)rounds;
}

static void *doze(void *unused)
{
    pause();
    return unused;
}

static int cancel(void)
{
    pthread_t thread;
    void *result = NULL;

    pthread_create(&thread, NULL, doze, NULL);
    usleep(50000);
    pthread_cancel(thread);
    pthread_join(thread, &result);
    return result != PTHREAD_CANCELED;
}

static int bad_exec(void)
{
    char *nowhere = (char *)8, *good[] = { "true", NULL }, *bad[] = { "true", nowhere, NULL };
    void *lists[][2] = { { nowhere, good }, { bad, good }, { good, nowhere }, { good, bad } };

    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        if (syscall(SYS_execve, "/bin/false", lists[i][0], lists[i][1]) != -1 || errno != EFAULT)
            return 2;
    return 0;
}

KEPT void leave(int signal)
{
    _exit(signal != SIGILL);
}

__attribute__((naked)) KEPT void faults_at_once(void)
{
    __asm__("ud2");
}

int main(int count, char **arguments)
{
    const char *scene = arguments[count - 1];

    if (!strcmp(scene, "frames"))
        return frames();
    if (!strcmp(scene, "cancel"))
        return cancel();
    if (!strcmp(scene, "bad-exec"))
        return bad_exec();
    signal(SIGILL, leave);
    faults_at_once();
    return 1;
}
