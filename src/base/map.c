#include "base/map.h"

#include "base/util.h"

static uint64_t mix(uint64_t value)
{
    value = rt_hash(value ^ value >> 32);
    return rt_hash(value ^ value >> 29) >> 20;
}

static struct rt_map_entry *slot_for(const struct rt_map *map, uint64_t key)
{
    size_t mask = map->capacity - 1, index = mix(key) & mask;
    while (map->slots[index].key && map->slots[index].key != key)
        index = (index + 1) & mask;
    return &map->slots[index];
}

uint64_t *rt_map_find(const struct rt_map *map, uint64_t key)
{
    if (!key)
        return map->has_zero ? (uint64_t *)&map->zero.value : NULL;
    struct rt_map_entry *slot = map->capacity ? slot_for(map, key) : NULL;
    return slot && slot->key ? &slot->value : NULL;
}

static bool grow(struct rt_map *map)
{
    struct rt_map grown = *map;
    grown.capacity = map->capacity ? map->capacity * 2 : 16;
    grown.slots = calloc(grown.capacity, sizeof *grown.slots);
    if (!grown.slots)
        return false;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].key)
            *slot_for(&grown, map->slots[i].key) = map->slots[i];
    free(map->slots);
    *map = grown;
    return true;
}

uint64_t *rt_map_insert(struct rt_map *map, uint64_t key)
{
    uint64_t *known = rt_map_find(map, key);
    if (known)
        return known;
    if (key && map->count * 2 >= map->capacity && !grow(map))
        return NULL;

    struct rt_map_entry *slot = key ? slot_for(map, key) : &map->zero;
    map->has_zero |= !key;
    map->count++;
    slot->key = key;
    return &slot->value;
}

const struct rt_map_entry *rt_map_next(const struct rt_map *map, size_t *cursor)
{
    while (*cursor < map->capacity)
        if (map->slots[(*cursor)++].key)
            return &map->slots[*cursor - 1];
    return (*cursor)++ == map->capacity && map->has_zero ? &map->zero : NULL;
}

void rt_map_release(struct rt_map *map)
{
    free(map->slots);
    *map = (struct rt_map){ 0 };
}

uint64_t rt_hash_bytes(const void *bytes, size_t size)
{
    uint64_t hash = size;
    for (size_t at = 0; at < size; at += 8) {
        hash = rt_hash(hash ^ rt_load((const char *)bytes + at, RT_MIN(size - at, (size_t)8)));
        hash ^= hash >> 32;
    }
    return hash;
}
