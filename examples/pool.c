/*
 * A pool of threads with a lock that is held for too long, for docs/guide.md. Every worker looks up accounts.
 * Now and then the first one writes an audit log, and keeps the accounts locked while it waits for the disk.
 */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

enum { WORKERS = 4, JOBS = 100, JOBS_PER_AUDIT = 25, NETWORK_MICROSECONDS = 200, DISK_MICROSECONDS = 50000 };

static pthread_mutex_t accounts_lock = PTHREAD_MUTEX_INITIALIZER;
static long lookups;

static void look_up_account(void)
{
    pthread_mutex_lock(&accounts_lock);
    lookups++;
    pthread_mutex_unlock(&accounts_lock);
}

static void write_audit_log(void)
{
    pthread_mutex_lock(&accounts_lock);
    usleep(DISK_MICROSECONDS);
    pthread_mutex_unlock(&accounts_lock);
}

static void *worker(void *number)
{
    for (int job = 1; job <= JOBS; job++) {
        usleep(NETWORK_MICROSECONDS);
        look_up_account();
        if ((intptr_t)number == 0 && job % JOBS_PER_AUDIT == 1)
            write_audit_log();
    }
    return NULL;
}

int main(void)
{
    pthread_t threads[WORKERS];

    for (intptr_t i = 0; i < WORKERS; i++)
        if (pthread_create(&threads[i], NULL, worker, (void *)i))
            return 1;
    for (int i = 0; i < WORKERS; i++)
        pthread_join(threads[i], NULL);
    printf("%ld lookups\n", lookups);
    return 0;
}
