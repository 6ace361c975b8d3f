/* Unsigned LEB128: seven bits a byte, the lowest first. */
#ifndef RT_BASE_VARINT_H
#define RT_BASE_VARINT_H

#include <stdint.h>

enum { RT_LONGEST_VARINT = 10 };

/* Gives the end of what it wrote. */
static inline char *rt_put_varint(char *at, uint64_t value)
{
    for (; value > 0x7f; value >>= 7)
        *at++ = (char)(value | 0x80);
    *at++ = (char)value;
    return at;
}

#endif
