/* Calls through the PLT and the GOT, an ifunc, aliases, nested inlines and assembly without sizes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static volatile int sink;

static inline __attribute__((always_inline)) void inner(int value)
{
    sink = value * 3;
}

static inline __attribute__((always_inline)) void outer(int value)
{
    for (int i = 0; i < value; i++)
        inner(i + sink);
}

__attribute__((noinline)) void __do_work(int value)
{
    outer(value);
    printf("%d\n", sink);
}
void do_work(int value) __attribute__((weak, alias("__do_work")));

static int plain(void)
{
    return sink;
}

__attribute__((used)) static int (*choose(void))(void)
{
    return plain;
}
__attribute__((visibility("hidden"))) int chosen(void) __attribute__((ifunc("choose")));

__asm__(".pushsection .text.bare, \"ax\"\n"
        ".globl bare\n"
        "bare: nop; nop; ret\n"
        ".type sized, @function\n"
        "sized: nop\n"
        "label: nop\n"
        ".type entry, @function\n"
        "entry: nop\n"
        ".size entry, 1\n"
        "ret\n"
        ".size sized, 4\n"
        ".popsection");

int main(int count, char **words)
{
    void (*volatile release)(void *) = free;
    do_work(count + chosen());
    release(strdup(words[0]));
    free(getenv("NOTHING AT ALL"));
    return 0;
}
