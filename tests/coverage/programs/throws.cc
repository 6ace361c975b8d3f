// Exceptions, destructors and templates.
#include <cstdio>

static volatile int sink, zero;

struct guard {
    ~guard()
    {
        sink = sink + 1;
    }
};

template <typename Left, typename Right> __attribute__((noinline)) void check(Left left, Right right)
{
    guard held;
    if (left > right)
        throw left;
    if (zero)
        std::puts("never");
}

int main()
{
    try {
        check(1 + zero, 2.0);
        check(3L + zero, 2);
        std::puts("not thrown");
    } catch (int) {
        std::puts("an int");
    } catch (long) {
        sink = 2;
    }
    return 0;
}
