/* A pool of four threads, of which one holds a mutex for too long; and two threads that deadlock. */
#include "common.h"

#include <pthread.h>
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

int main(int argc, char **argv)
{
    pthread_t threads[WORKERS];

    if (argc > 1 && !strcmp(argv[1], "pool")) {
        pthread_barrier_init(&all_are_ready, NULL, WORKERS);
        for (long i = 0; i < WORKERS; i++)
            pthread_create(&threads[i], NULL, worker, (void *)i);
        for (int i = 0; i < WORKERS; i++)
            pthread_join(threads[i], NULL);
        return 0;
    }
    pthread_barrier_init(&all_are_ready, NULL, 3);
    pthread_create(&threads[0], NULL, deposit, NULL);
    pthread_create(&threads[1], NULL, report, NULL);
    pthread_barrier_wait(&all_are_ready);
    usleep(HOLD_MICROSECONDS);
    return 0;
}
