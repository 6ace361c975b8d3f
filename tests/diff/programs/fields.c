/* Adds up fields such as "a=1,b=2". A negative number fails. With a second argument, a thread does the work.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static long sum;

__attribute__((noinline)) static int add_field(const char *field)
{
    long value = strtol(strchr(field, '=') + 1, NULL, 10);

    if (value < 0)               /* decides */
        return puts("negative"); /* refuses */
    sum += value;
    return 0;
}

__attribute__((noinline)) static void *add_fields(void *line)
{
    for (char *field; (field = strsep((char **)&line, ","));)
        if (add_field(field)) /* calls */
            break;
    return NULL;
}

int main(int count, char **words)
{
    pthread_t thread;

    if (count > 2)
        return pthread_create(&thread, NULL, add_fields, words[1]) || pthread_join(thread, NULL);
    add_fields(words[1]);
    return 0;
}
