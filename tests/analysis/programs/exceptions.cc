// Throws across three frames, and through a recursion in which only one level catches.
#include "common.h"

struct Guard {
    FUNCTION ~Guard()
    {
        here();
        STAY();
    }
};

static FUNCTION void third()
{
    if (sink >= 0)
        throw 1;
}

static FUNCTION void second()
{
    third();
    STAY();
}

static FUNCTION void first()
{
    Guard guard;
    second();
}

static FUNCTION void throws(long rounds)
{
    while (rounds--) {
        try {
            first();
        } catch (int) {
            here();
        }
    }
}

static FUNCTION void descend(int level)
{
    if (level == 5) {
        third();
    } else if (level != 2) {
        descend(level + 1);
    } else {
        try {
            descend(level + 1);
        } catch (int) {
            here();
        }
    }
    STAY();
}

int main(int, char **argv)
{
    throws(strtol(argv[1], nullptr, 10));
    descend(1);
    here();
    return 0;
}
