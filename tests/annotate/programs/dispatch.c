/* A loop whose every count is known: see test_command.py. */
#include <stdio.h>
#include <stdlib.h>

#define APART __attribute__((noinline))

static volatile long sum;

APART void add(long value)
{
    sum += value;
}

APART void oddly_named(long value)
{
    sum -= value;
}

static inline __attribute__((always_inline)) void scale(long value)
{
    sum *= value | 1; /* scaled */
}

static void (*volatile const handlers[])(long) = { add, add, add, oddly_named };

APART void dispatch(long rounds)
{
    for (long i = 0; i < rounds; i++) {
        handlers[i % 4](i); /* indirect */

        /* A line without code. */
        if (i % 10 == 0) /* decides */
            scale(i);
        if (__builtin_expect(i < 0 || sum == 123456789, 0))
            abort(); /* never */
    }
}

int main(int count, char **words)
{
    (void)words;
    dispatch(1000L * count);
    return printf("%ld\n", sum) < 0;
}
