/* A small stack machine, with inlining, indirect calls, recursion, a callback from libc and code that never
 * runs. */
#include <stdio.h>
#include <stdlib.h>

#define APART __attribute__((noinline))

static unsigned long stack[64], seed = 1;
static volatile unsigned depth = 12;

static inline unsigned long mix(unsigned long value)
{
    if (value % 16 == 0)
        value ^= seed * 977;
    return value * 6364136223846793005UL + 1442695040888963407UL;
}

static inline unsigned next_random(void)
{
    seed = mix(seed);
    return seed >> 33;
}

APART void add(unsigned slot)
{
    stack[slot] += stack[slot ^ 1] + 1;
}

APART void rotate(unsigned slot)
{
    for (unsigned i = 0; i < slot % 5; i++)
        stack[slot] = stack[slot] << 7 | stack[slot] >> 57;
}

APART unsigned long fibonacci(unsigned n)
{
    if (n < 2)
        return n;
    return fibonacci(n - 1) * 3 % 1000003 ^ fibonacci(n - 2) / 2;
}

static void (*volatile const operations[])(unsigned) = { add, add, add, rotate };

APART void step(unsigned round)
{
    unsigned slot = next_random() % 64;

    operations[round % 4](slot);
    if (round % 100 == 0)
        stack[slot] += fibonacci(depth);
    if (stack[slot] == 0x123456789)
        abort();
}

APART int compare(const void *a, const void *b)
{
    unsigned long left = *(const unsigned long *)a, right = *(const unsigned long *)b;
    return (left > right) - (left < right);
}

int main(void)
{
    for (unsigned round = 0; round < 20000; round++)
        step(round);
    qsort(stack, 64, sizeof *stack, compare);
    printf("%lx %lx\n", stack[0], stack[63]);
    return 0;
}
