#ifndef CLI_HEX_H
#define CLI_HEX_H

#include <stdint.h>
#include <string.h>

/* Eight digits, in the order of memory. */
static inline uint64_t cli_hex_digits(uint32_t value)
{
    const uint64_t ones = 0x0101010101010101;
    uint64_t nibbles = value;

    nibbles = (nibbles | nibbles << 16) & 0x0000ffff0000ffff;
    nibbles = (nibbles | nibbles << 8) & 0x00ff00ff00ff00ff;
    nibbles = (nibbles | nibbles << 4) & 0x0f * ones;
    uint64_t letters = (nibbles + 6 * ones) >> 4 & ones;
    return __builtin_bswap64(nibbles + '0' * ones + letters * ('a' - '0' - 10));
}

/* Needs room for 16 bytes, writes no terminator, and returns the end. Numbers come by the million, and printf
 * would take most of the time. */
static inline char *cli_put_hex(char *text, uint64_t value, int least_digits)
{
    int digits = (67 - __builtin_clzll(value | 1)) / 4;
    if (digits < least_digits)
        digits = least_digits;
    value <<= 64 - 4 * digits;

    uint64_t high = cli_hex_digits(value >> 32), low = cli_hex_digits((uint32_t)value);
    memcpy(text, &high, sizeof high);
    memcpy(text + sizeof high, &low, sizeof low);
    return text + digits;
}

#endif
