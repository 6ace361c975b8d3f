/* Runs the same instructions every time: library code, repeated instructions, deep recursion and a longjmp.
 */
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char texts[150][3000];
static jmp_buf landing;

static int compare(const void *a, const void *b)
{
    return strcmp(a, b);
}

static __attribute__((noinline)) int descend(int depth, int leave)
{
    if (!depth && leave)
        longjmp(landing, 1);
    volatile int below = depth ? descend(depth - 1, leave) : 0;
    return below + 1;
}

int main(void)
{
    for (int i = 0; i < 150; i++)
        snprintf(texts[i], sizeof texts[i], "%.3f %*d", i * 7919 % 211 / 7.0, i * 15, i);
    qsort(texts, 20, sizeof *texts, compare);
    /* The MOV lies across the edge of a page. */
    __asm__ volatile("jmp 1f; .balign 4096; .skip 4090; 1: nop; nop; nop; mov $1, %%eax" ::: "rax");
    if (!setjmp(landing))
        descend(5, 1);
    return descend(5000, 0) != 5001;
}
