/* usage: scenes steps | deep | threads. The tests rename odd() in the binary. */
#include <pthread.h>
#include <string.h>

enum { DEPTH = 100000, THREADS = 100 };

static volatile long sink;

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

int main(int argc, char **argv)
{
    pthread_t thread;

    if (argc != 2)
        return 2;
    if (!strcmp(argv[1], "steps"))
        steps();
    if (!strcmp(argv[1], "deep"))
        descend(DEPTH - 1);
    for (int i = 0; !strcmp(argv[1], "threads") && i < THREADS; i++)
        if (pthread_create(&thread, NULL, work, NULL) || pthread_join(thread, NULL))
            return 1;
    return 0;
}
