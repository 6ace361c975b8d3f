#ifndef CLI_HEX_H
#define CLI_HEX_H

#include <stdint.h>

/* Writes no terminator, and returns the end. Numbers come by the million, and printf would take most of the
 * time. */
static inline char *cli_put_hex(char *text, uint64_t value, int least_digits)
{
    int digits = (67 - __builtin_clzll(value | 1)) / 4;
    if (digits < least_digits)
        digits = least_digits;
    for (int i = digits; i--; value >>= 4)
        text[i] = "0123456789abcdef"[value & 0xf];
    return text + digits;
}

#endif
