/* Many shapes of control flow, each with parts that run and parts that do not. */
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
/* clang-format off */

#define APART __attribute__((noinline))

static volatile int sink, zero;
static jmp_buf escape;

APART int never_called(int value)
{
    if (value > 3)
        sink = value;
    return sink;
}

APART int classify(int value)
{
    switch (value) {
    case 0:
        sink = 10;
        break;
    case 1:
        sink += 11;
        /* fall through */
    case 2:
        sink *= 12;
        break;
    case 3:
        sink -= 13;
        return 3;
    case 40:
        puts("forty");
        break;
    case 4:
        sink ^= 14;
        break;
    default:
        sink |= 15;
    }
    return sink;
}

static inline int twice(int value)
{
    if (zero)
        puts("never");
    return 2 * value + sink;
}

APART void loops(int rounds)
{
    for (int i = 0; i < rounds; i++) {
        if (i % 3 == zero) /* 4 of 10 */
            continue;
        if (sink == 12345)
            break;
        sink = twice(i);
    }
    while (zero)
        sink++;
    do {
        sink = twice(rounds);
    } while (zero);
}

APART int jumps(int value)
{
    if (value < zero)
        goto failed;
    if (value > zero ||
        never_called(value))
        return 1;
    sink = 5;
failed:
    perror("jumps");
    return -1;
}

APART void leaps(void)
{
    if (!zero)
        longjmp(escape, 1);
    puts("stayed");
}

APART void ends(void)
{
    if (zero)
        abort();
    exit(0);
}

int main(void)
{
    int (*volatile pointer)(int) = classify;

    for (int i = 1; i < 4; i++)
        pointer(i);
    loops(10 + zero);
    jumps(1 + zero);
    if (!setjmp(escape)) {
        leaps();
        puts("came back");
    }
    ends();
    puts("after the end");
    return 1;
}
