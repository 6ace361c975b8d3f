/*
 * An address space: a crit-bit tree of mappings that do not overlap, at most 65 levels deep. Copies share
 * their nodes. An edit changes in place only the nodes that carry its own stamp, and copies the others.
 */
#ifndef RT_IMAGE_SPACE_H
#define RT_IMAGE_SPACE_H

#include "base/arena.h"

#include <retread/image.h>

struct rt_space; /* NULL is the empty space */

const struct retread_mapping *rt_space_find(const struct rt_space *space, uint64_t address);

enum rt_space_effect {
    RT_SPACE_UNCHANGED, /* one mapping has all of this code already */
    RT_SPACE_GROWS,
    RT_SPACE_REPLACES, /* some address would get other code */
};

enum rt_space_effect rt_space_effect_of(const struct rt_space *space, const struct retread_mapping *mapping);

/* Copies the mapping in, over whatever was there. If memory runs out, it may lose other mappings. */
bool rt_space_map(struct rt_space **space, const struct retread_mapping *mapping, uint64_t stamp,
                  struct rt_arena *arena);

#endif
