#ifndef RT_BASE_RADIX_H
#define RT_BASE_RADIX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct rt_keyed {
    uint64_t key, value;
};

/* A stable sort in linear time, for arrays too long for qsort's pace. False when memory runs out. */
bool rt_radix_sort(struct rt_keyed *items, size_t count);

#endif
