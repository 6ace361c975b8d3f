/* usage: scenes steps | deep | threads | pool. The tests rename odd() in the binary. */
#include <pthread.h>
#include <string.h>
#include <unistd.h>

enum { DEPTH = 100000, THREADS = 100, POOL = 4 };

static volatile long sink;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t all_started;

void odd(void)
{
    for (int i = 0; i < 20000; i++)
        sink += i; /* <b>odd</b> */
}

void tiny(void)
{
    sink++;
}

void heavy(int rounds)
{
    for (int i = 0; i < rounds; i++)
        sink = sink * 3 + sink / 5; /* the hottest line */
}

void steps(void)
{
    for (int i = 0; i < 500; i++)
        tiny();
    heavy(10000);
    heavy(60000);
    odd();
}

void descend(int levels) /* NOLINT(misc-no-recursion) */
{
    if (levels)
        descend(levels - 1);
    else
        heavy(10);
}

void *work(void *unused)
{
    heavy(100);
    return unused;
}

void locked(void)
{
    pthread_mutex_lock(&lock);
    usleep(30000);
    heavy(20000);
    pthread_mutex_unlock(&lock);
}

void *serve(void *unused)
{
    pthread_barrier_wait(&all_started);
    heavy(100000);
    locked();
    return unused;
}

int pool(void)
{
    pthread_t threads[POOL];

    pthread_barrier_init(&all_started, NULL, POOL);
    for (int i = 0; i < POOL; i++)
        if (pthread_create(&threads[i], NULL, serve, NULL))
            return 1;
    for (int i = 0; i < POOL; i++)
        pthread_join(threads[i], NULL);
    return 0;
}

int main(int argc, char **argv)
{
    pthread_t thread;

    if (argc != 2)
        return 2;
    if (!strcmp(argv[1], "steps"))
        steps();
    if (!strcmp(argv[1], "pool"))
        return pool();
    if (!strcmp(argv[1], "deep"))
        descend(DEPTH - 1);
    for (int i = 0; !strcmp(argv[1], "threads") && i < THREADS; i++)
        if (pthread_create(&thread, NULL, work, NULL) || pthread_join(thread, NULL))
            return 1;
    return 0;
}
