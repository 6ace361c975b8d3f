/* Calls functions that return, in itself and in a library, and then crashes. The tests find lines by their
 * tags. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __clang__
#define KEPT __attribute__((noinline))
#else
#define KEPT __attribute__((noinline, noclone))
#endif

int linked(int (*callback)(int), int value);

int counter = 5;
const char greeting[] = "constant";
int *volatile nowhere;

KEPT int leaf(int value)
{
    int doubled = value * 2;
    counter += doubled; /* leaf-body */
    return doubled + 1;
}

KEPT long factorial(long n)
{
    if (n < 2)
        return leaf(1) - 2;
    long rest = factorial(n - 1); /* recursion */
    counter++;                    /* after-recursion */
    return n * rest;
}

KEPT double half(int value)
{
    return (counter++, value) / 2.0;
}

KEPT int with_array(int size)
{
    char sized[size];
    _Alignas(64) char aligned[64];

    snprintf(sized, size, "%d", size);
    snprintf(aligned, sizeof aligned, "%s", sized);
    return leaf(aligned[0]) + sized[1];
}

KEPT int tail_caller(int value)
{
    return leaf(value + counter);
}

static inline __attribute__((always_inline)) int inlined(int value)
{
    return leaf(value) * counter;
}

KEPT int compare(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

KEPT int middle(int value)
{
    int numbers[] = { 3, value, 1 };
    int sum = leaf(value);                       /* first */
    sum += factorial(4);                         /* second */
    sum += with_array(value);                    /* third */
    sum += tail_caller(sum);                     /* fourth */
    sum += inlined(sum);                         /* fifth */
    sum += linked(leaf, sum);                    /* sixth */
    qsort(numbers, 3, sizeof *numbers, compare); /* seventh */
    return sum + numbers[0] + half(value);
}

KEPT void use_plugin(const char *path, const char *name)
{
    void *plugin = dlopen(path, RTLD_NOW);
    int (*function)(int (*)(int), int) = dlsym(plugin, name);

    counter += function(leaf, 7);
    dlclose(plugin);
}

KEPT void store(int *place, int value)
{
    *place = value; /* fault */
}

int main(void)
{
    int result = middle(21);
    use_plugin("./libfirst.so", "first");
    use_plugin("./libsecond.so", "second");
    store(nowhere, result); /* last */
    return greeting[counter & 7];
}
