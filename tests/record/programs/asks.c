#include <retread/record.h>

static volatile long sink;

__attribute__((noinline)) void work(void)
{
    for (long i = 0; i < 1000000; i++)
        sink += i;
}

__attribute__((noinline)) void complain(void)
{
    work();
    retread_snapshot();
    sink++;
}

int main(void)
{
    complain();
    work();
    return 0;
}
