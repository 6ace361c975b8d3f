/* Lines that run though the function above them is never called, or though none of their branches runs. */
#include <stdio.h>
#include <stdlib.h>
/* clang-format off */

#define APART __attribute__((noinline, used))
#define INLINED static inline __attribute__((always_inline))

static volatile int sink, zero;
static void (*volatile end)(int) = exit;

APART void never_called()
{
    sink = 1;
}

INLINED void inlined_everywhere()
{
    sink = 2;
}

APART void also_never_called()
{
    sink = 3;
}

static int initialized = rand();

__attribute__((used)) INLINED void inlined_where_called()
{
    sink = 4;
}

INLINED void has_a_lambda()
{
    auto called = []() APART {
        sink = 5;
    };
    called();
}

int main()
{
    void (*volatile unused)() = []() { sink = 6; };
    inlined_everywhere();
    inlined_where_called();
    has_a_lambda();
    sink = initialized + !unused;
    end(0); if (zero) puts("after the end");
}
