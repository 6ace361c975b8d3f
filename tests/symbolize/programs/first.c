/* With second.c and a copy of that in another folder: functions that share a name. */
#include <stdlib.h>

volatile int sink;

__attribute__((cold, noinline)) void complain(void)
{
    sink--;
}

static __attribute__((noinline, used)) void step(int round)
{
    if (round == 1) {
        complain();
        sink *= 3;
    }
    sink += round;
}

static inline __attribute__((always_inline)) void blend(void)
{
    sink ^= 5;
}

void second(int rounds);
void third(int rounds);

int main(void)
{
    for (int round = 0; round < 3; round++) {
        step(round);
        blend();
    }
    second(5);
    third(7);
    return EXIT_SUCCESS;
}
