/* Spends its time in a signal handler, below a realigned frame, so that samples have a known stack. */
#include <signal.h>
#include <time.h>

#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

__attribute__((noinline)) void spin(void)
{
    while (clock() < CLOCKS_PER_SEC / 8)
        for (int i = 0; i < 100000; i++)
            KEEP(i);
}

__attribute__((noinline)) void handler(int number)
{
    spin();
    KEEP(number);
}

__attribute__((noinline)) void realigned(int size)
{
    _Alignas(64) char aligned[64];
    char room[size];

    raise(SIGUSR1);
    KEEP(aligned);
    KEEP(room);
}

int main(int count, char **words)
{
    sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler }, NULL);
    realigned(count);
    return !words;
}
