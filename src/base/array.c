#include "base/array.h"

#include "base/util.h"

/* Doubling an array of more bytes would waste much memory, and the allocator moves it without copying. */
enum { LARGE_ARRAY = 32 << 20 };

bool rt_array_grow(void *items_variable, size_t *capacity, size_t needed, size_t item_size)
{
    size_t added = *capacity * item_size < LARGE_ARRAY ? *capacity : *capacity / 8;
    size_t grown = RT_MAX(needed, RT_MAX(*capacity + added, (size_t)8));
    void *items;

    memcpy(&items, items_variable, sizeof items);
    void *moved = reallocarray(items, grown, item_size);
    if (!moved)
        return false;
    memcpy(items_variable, &moved, sizeof moved);
    *capacity = grown;
    return true;
}

bool rt_array_extend(void *items_variable, size_t *count, size_t *capacity, size_t wanted, size_t item_size)
{
    char *items;

    if (wanted > *capacity && !rt_array_grow(items_variable, capacity, wanted, item_size))
        return false;
    memcpy(&items, items_variable, sizeof items);
    memset(items + *count * item_size, 0, (wanted - *count) * item_size);
    *count = wanted;
    return true;
}
