#include "base/radix.h"

#include "base/util.h"

enum { DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS };

bool rt_radix_sort(struct rt_keyed *items, size_t count)
{
    RT_AUTO_FREE struct rt_keyed *spare = reallocarray(NULL, count + 1, sizeof *items);
    struct rt_keyed *from = items, *to = spare;
    uint64_t varying = 0;

    if (!spare)
        return false;
    for (size_t i = 0; i < count; i++)
        varying |= items[i].key ^ items[0].key;
    while (varying) {
        unsigned shift = __builtin_ctzll(varying);
        size_t places[DIGITS] = { 0 };
        for (size_t i = 0; i < count; i++)
            places[(from[i].key >> shift) % DIGITS]++;
        for (size_t digit = 0, before = 0; digit < DIGITS; digit++) {
            before += places[digit];
            places[digit] = before - places[digit];
        }
        for (size_t i = 0; i < count; i++)
            to[places[(from[i].key >> shift) % DIGITS]++] = from[i];

        struct rt_keyed *sorted = to;
        to = from;
        from = sorted;
        varying &= ~((uint64_t)(DIGITS - 1) << shift);
    }
    if (from != items)
        memcpy(items, from, count * sizeof *items);
    return true;
}
