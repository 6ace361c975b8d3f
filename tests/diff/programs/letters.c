/* With -DMOVED, strlen() has moved into the loop, and lines have been added above it and within the function.
 */
#include <stdio.h>
#include <string.h>

static char text[2001];

#ifdef MOVED
#line 30
#endif
__attribute__((noinline)) static long count_letters(const char *letters, char wanted)
{
    long found = 0;
#ifndef MOVED
    size_t length = strlen(letters);
    for (size_t i = 0; i < length; i++)
#else
    for (size_t i = 0; i < strlen(letters); i++)
#endif
        found += letters[i] == wanted;
#ifdef MOVED
#line 60
#endif
    found *= 2;
    return found;
}

__attribute__((noinline)) static long checksum(const char *letters)
{
    long sum = 0;
    for (; *letters; letters++)
        sum = sum * 31 % 1000003 + *letters;
    return sum;
}

int main(void)
{
    for (size_t i = 0; i + 1 < sizeof text; i++)
        text[i] = (char)('a' + i % 26);
    return printf("%ld %ld\n", count_letters(text, 'e'), checksum(text)) < 0;
}
