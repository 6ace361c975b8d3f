/* Text as people type and paste it. */
#ifndef RT_PROBE_TEXT_H
#define RT_PROBE_TEXT_H

#include <ctype.h>
#include <string.h>

/* Cuts off spaces, line ends and a byte order mark, in place. */
static inline char *rt_trim(char *text)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (strncmp(text, byte_order_mark, strlen(byte_order_mark)) == 0)
        text += strlen(byte_order_mark);
    while (isspace((unsigned char)*text))
        text++;
    char *end = text + strlen(text);
    while (end > text && isspace((unsigned char)end[-1]))
        end--;
    *end = '\0';
    return text;
}

#endif
