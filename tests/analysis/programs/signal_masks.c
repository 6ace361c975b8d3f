/* siglongjmp that restores the signal mask, to an inner and an outer frame, and out of a handler. */
#include "common.h"

#include <setjmp.h>
#include <signal.h>

static sigjmp_buf outer_place, inner_place;

static FUNCTION void on_signal(int number)
{
    siglongjmp(outer_place, number);
}

static FUNCTION void escape(int round)
{
    if (round % 3 == 2)
        raise(SIGUSR1);
    siglongjmp(round % 3 ? outer_place : inner_place, 1);
}

static FUNCTION void inner(int round)
{
    if (!sigsetjmp(inner_place, 1))
        escape(round);
    here();
    STAY();
}

static FUNCTION void outer(void)
{
    for (volatile int round = 0; round < 30; round++) {
        if (!sigsetjmp(outer_place, 1))
            inner(round);
        here();
    }
    STAY();
}

/* Every level calls sigsetjmp at the same place, and the innermost jumps to the second. */
static FUNCTION void nest(int level)
{
    static sigjmp_buf places[4];

    if (sigsetjmp(places[level], 1))
        here();
    else if (level < 3)
        nest(level + 1);
    else
        siglongjmp(places[1], 1);
    STAY();
}

int main(void)
{
    nest(0);
    signal(SIGUSR1, on_signal);
    outer();
    here();
    return !STAY();
}
