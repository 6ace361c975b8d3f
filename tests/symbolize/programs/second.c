#ifndef ENTRY
#define ENTRY second
#endif

extern volatile int sink;
__attribute__((cold)) void complain(void);

static __attribute__((noinline, used)) void step(int round)
{
    if (round == 2) {
        complain();
        sink *= 5;
    }
    sink -= round;
}

static inline __attribute__((always_inline)) void blend(void)
{
    sink |= 9;
}

void ENTRY(int rounds);

void ENTRY(int rounds)
{
    for (int round = 0; round < rounds; round++) {
        step(round);
        blend();
    }
}
