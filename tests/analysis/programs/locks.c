/* Scenes with mutexes: one that is held for too long, deadlocks, and threads that are idle at the exit. */
#include "common.h"

#include <glob.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { WORKERS = 4, HOLD_MICROSECONDS = 200000 };

static pthread_mutex_t accounts = PTHREAD_MUTEX_INITIALIZER, statistics = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t all_are_ready;

static FUNCTION void write_audit_log(void)
{
    pthread_mutex_lock(&accounts);
    pthread_barrier_wait(&all_are_ready);
    usleep(HOLD_MICROSECONDS);
    pthread_mutex_unlock(&accounts);
    STAY();
}

static FUNCTION void look_up_account(void)
{
    pthread_mutex_lock(&accounts);
    STAY();
    pthread_mutex_unlock(&accounts);
    STAY();
}

static FUNCTION void count_request(void)
{
    pthread_mutex_lock(&statistics);
    usleep(300);
    pthread_mutex_unlock(&statistics);
    STAY();
}

static FUNCTION void *worker(void *number)
{
    if (number)
        pthread_barrier_wait(&all_are_ready);
    else
        write_audit_log();
    for (int i = 0; i < 5; i++)
        count_request();
    look_up_account();
    STAY();
    return NULL;
}

static FUNCTION void lock_both(pthread_mutex_t *first, pthread_mutex_t *second)
{
    pthread_mutex_lock(first);
    pthread_barrier_wait(&all_are_ready);
    pthread_mutex_lock(second);
    STAY();
}

static FUNCTION void *deposit(void *unused)
{
    lock_both(&accounts, &statistics);
    STAY();
    return unused;
}

static FUNCTION void *report(void *unused)
{
    lock_both(&statistics, &accounts);
    STAY();
    return unused;
}

static FUNCTION void *wait_for_work(void *unused)
{
    static pthread_mutex_t queue = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;

    pthread_mutex_lock(&queue);
    while (!unused)
        pthread_cond_wait(&has_work, &queue);
    return unused;
}

static FUNCTION void *take_and_end(void *mutex)
{
    pthread_mutex_lock(mutex);
    STAY();
    return NULL;
}

static FUNCTION void *take_and_keep(void *mutex)
{
    pthread_mutex_lock(mutex);
    pause();
    STAY();
    return NULL;
}

/* Its second word is no thread's id, though it lies where a mutex has its owner. */
static FUNCTION void *wait_beside_secret(void *unused)
{
    static unsigned words[] = { 2, 0, 0x3ffffff5 };

    syscall(SYS_futex, words, FUTEX_WAIT_PRIVATE, 2, NULL);
    STAY();
    return unused;
}

static FUNCTION void *wait_beside_thread_id(void *unused)
{
    static unsigned words[] = { 2, 0, 0 };

    words[2] = getpid();
    syscall(SYS_futex, words, FUTEX_WAIT_PRIVATE, 2, NULL);
    STAY();
    return unused;
}

static pthread_t start(void *(*function)(void *), void *argument)
{
    pthread_t thread;

    pthread_create(&thread, NULL, function, argument);
    return thread;
}

static int count_sleepers(void)
{
    glob_t threads;
    int count = 0;

    glob("/proc/self/task/*/syscall", 0, NULL, &threads);
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        /* The recorder's own waits have a timeout, and do not count. */
        FILE *file = fopen(threads.gl_pathv[i], "r");
        unsigned long number = 0, address = 0, operation = 0, value = 0, timeout = 0;
        /* NOLINTNEXTLINE(cert-err34-c): the kernel writes these numbers */
        if (file && fscanf(file, "%lu %lx %lx %lx %lx", &number, &address, &operation, &value, &timeout) == 5)
            count += number == SYS_pause || (number == SYS_futex && !timeout);
        if (file)
            fclose(file);
    }
    globfree(&threads);
    return count;
}

static void wait_for_sleepers(int count)
{
    while (count_sleepers() < count)
        usleep(1000);
}

static void set_kind(const char *kind)
{
    pthread_mutexattr_t attributes;

    pthread_mutexattr_init(&attributes);
    if (!strcmp(kind, "recursive"))
        pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    if (!strcmp(kind, "robust"))
        pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&accounts, &attributes);
    pthread_mutex_init(&statistics, &attributes);
}

/* The arguments are a scene, and then how it ends or the kind of mutex. */
int main(int argc, char **argv)
{
    const char *scene = argc > 1 ? argv[1] : "", *variant = argc > 2 ? argv[2] : "";
    pthread_t threads[WORKERS];

    set_kind(variant);
    if (!strcmp(scene, "pool")) {
        pthread_barrier_init(&all_are_ready, NULL, WORKERS);
        for (long i = 0; i < WORKERS; i++)
            pthread_create(&threads[i], NULL, worker, (void *)i);
        for (int i = 0; i < WORKERS; i++)
            pthread_join(threads[i], NULL);
        return 0;
    }
    for (int i = 0; i < WORKERS; i++)
        start(wait_for_work, NULL);
    wait_for_sleepers(WORKERS);
    if (!strcmp(scene, "deadlock")) {
        pthread_barrier_init(&all_are_ready, NULL, 3);
        start(deposit, NULL);
        start(report, NULL);
        pthread_barrier_wait(&all_are_ready);
    } else if (!strcmp(scene, "abandoned")) {
        pthread_join(start(take_and_end, &accounts), NULL);
        start(take_and_keep, &accounts);
        start(take_and_keep, &accounts);
    } else if (!strcmp(scene, "passed on")) {
        pthread_mutex_lock(&accounts);
        start(take_and_keep, &accounts);
        start(take_and_keep, &accounts);
        wait_for_sleepers(WORKERS + 2);
        pthread_mutex_unlock(&accounts);
    } else {
        start(wait_beside_secret, NULL);
        start(wait_beside_thread_id, NULL);
    }
    wait_for_sleepers(WORKERS + 2);
    usleep(HOLD_MICROSECONDS / 10);
    if (!strcmp(variant, "killed"))
        raise(SIGKILL);
    if (!strcmp(variant, "hung")) {
        puts("hung");
        fflush(stdout);
        getchar();
    }
    return 0;
}
