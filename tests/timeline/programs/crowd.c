/* With an argument, recursion that deep; without, 100 threads. */
#include <pthread.h>
#include <stdlib.h>

enum { THREADS = 100 };

static long descend(long depth)
{
    return depth > 1 ? descend(depth - 1) + 1 : 1;
}

static void *oddly_named(void *argument)
{
    return argument;
}

static void *work(void *argument)
{
    return oddly_named(argument);
}

int main(int argc, char **argv)
{
    pthread_t threads[THREADS];

    if (argc > 1)
        return descend(strtol(argv[1], NULL, 10)) != strtol(argv[1], NULL, 10);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
