/* Text as people type and paste it. */
#ifndef RT_BASE_TEXT_H
#define RT_BASE_TEXT_H

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

static inline bool rt_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* How many of the first `size` bytes are a byte order mark. */
static inline size_t rt_byte_order_mark_size(const char *text, size_t size)
{
    static const char mark[] = "\xef\xbb\xbf";

    return size >= strlen(mark) && memcmp(text, mark, strlen(mark)) == 0 ? strlen(mark) : 0;
}

/* Cuts off spaces, line ends and byte order marks, in place. */
static inline char *rt_trim(char *text)
{
    char *end = text + strlen(text);

    for (size_t size; (size = isspace((unsigned char)*text) ? 1 : rt_byte_order_mark_size(text, end - text));)
        text += size;
    while (end > text && isspace((unsigned char)end[-1]))
        end--;
    *end = '\0';
    return text;
}

#endif
