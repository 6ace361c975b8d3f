#include "base/interner.h"

#include <string.h>

bool rt_intern(struct rt_interner *interner, const void *key, size_t size, uint32_t *id)
{
    for (uint64_t hash = rt_hash_bytes(key, size);; hash++) {
        uint64_t *slot = rt_map_insert(&interner->ids, hash);
        if (!slot)
            return false;
        if (!*slot) {
            const char *copy = rt_arena_text(&interner->arena, key, size);
            if (!copy || !RT_PUSH(&interner->keys, (struct rt_interned){ copy, size }))
                return false;
            *slot = interner->keys.count;
        }
        *id = *slot - 1;
        const struct rt_interned *known = &interner->keys.items[*id];
        if (known->size == size && !memcmp(known->bytes, key, size))
            return true;
    }
}

const char *rt_intern_text(struct rt_interner *interner, const char *text, size_t length)
{
    uint32_t id;
    return rt_intern(interner, text, length, &id) ? interner->keys.items[id].bytes : NULL;
}

void rt_interner_release(struct rt_interner *interner)
{
    RT_RELEASE(&interner->keys);
    rt_map_release(&interner->ids);
    rt_arena_release(&interner->arena);
}
