/* A short run with two processes, inlining, recursion, an indirect call and a mangled name. */
#define KEEP(value) __asm__ volatile("" : "+r"(value))

static inline __attribute__((always_inline)) int twice(int value)
{
    KEEP(value);
    return 2 * value;
}

int mangled(int value) __asm__("_ZN5small7mangledEi");

__attribute__((noinline)) int mangled(int value)
{
    return twice(value) + 1;
}

__attribute__((noinline)) int descend(int depth, int (*bottom)(int))
{
    int result = depth ? descend(depth - 1, bottom) : bottom(depth);
    KEEP(result);
    return result;
}

static long system_call(long number)
{
    __asm__ volatile("syscall" : "+a"(number) : "D"(0) : "rcx", "r11", "memory");
    return number;
}

void _start(void)
{
    enum { FORK = 57, EXIT = 60 };

    system_call(FORK);
    for (int depth = 0; depth < 5; depth++) {
        int (*bottom)(int) = mangled;
        KEEP(bottom);
        descend(depth, bottom);
    }
    system_call(EXIT);
}
