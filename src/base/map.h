/* A hash map from any 64-bit key to a 64-bit value. A zeroed one is empty. */
#ifndef RT_BASE_MAP_H
#define RT_BASE_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct rt_map_entry {
    uint64_t key, value;
};

struct rt_map {
    struct rt_map_entry *slots; /* key 0 marks a free slot, so that key's own entry is `zero` */
    struct rt_map_entry zero;
    size_t capacity, count;
    bool has_zero;
};

/* The pointers that these return last until the next insertion. */
uint64_t *rt_map_find(const struct rt_map *map, uint64_t key);
/* Adds the key, with the value 0, if it is new. NULL when memory runs out. */
uint64_t *rt_map_insert(struct rt_map *map, uint64_t key);

/* Visits the entries in no particular order: start with *cursor = 0, and stop at NULL. */
const struct rt_map_entry *rt_map_next(const struct rt_map *map, size_t *cursor);

void rt_map_release(struct rt_map *map);

uint64_t rt_hash_bytes(const void *bytes, size_t size);

#endif
