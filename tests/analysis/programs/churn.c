/* Two threads in one long loop of many lines. */
#include <pthread.h>

static void *churn(void *seed)
{
    volatile unsigned long value = (unsigned long)seed;

    for (int i = 0; i < 100000; i++) {
        if (value & 1)
            value = 3 * value + 1;
        else
            value /= 2;
        value += i % 7 == 0;
    }
    return NULL;
}

int main(void)
{
    pthread_t thread;
    return pthread_create(&thread, NULL, churn, &thread) || churn(NULL) || pthread_join(thread, NULL);
}
