/* A tree of call paths with two weights, so that one walk of the calls serves both. A zeroed tree is empty.
 */
#ifndef RT_VIEWS_REPORT_PATHS_H
#define RT_VIEWS_REPORT_PATHS_H

#include "base/array.h"
#include "base/util.h"

/* For samples, the first is their number. */
enum { RT_BY_INSTRUCTIONS, RT_BY_TIME, RT_WEIGHTS };

/* Node 0 is the root, above the outermost frames. A parent comes before its children. */
struct rt_weighed_path {
    uint32_t parent, function;
    uint64_t self[RT_WEIGHTS], calls;
};

struct rt_path_slot {
    uint32_t parent, function, child;
};

struct rt_weighed_paths {
    RT_ARRAY(struct rt_weighed_path) nodes;
    struct rt_path_slot *slots;
    unsigned slot_bits;
};

/* Makes sure that there is a root. False when memory runs out. */
bool rt_weighed_paths_start(struct rt_weighed_paths *paths);
void rt_weighed_paths_release(struct rt_weighed_paths *paths);

static inline size_t rt_path_home(const struct rt_weighed_paths *paths, uint32_t parent, uint32_t function)
{
    return rt_hash((uint64_t)parent << 32 | function) >> (64 - paths->slot_bits);
}

uint32_t rt_weighed_paths_search(struct rt_weighed_paths *paths, uint32_t parent, uint32_t function);

/* Finds or adds a child. 0 when memory runs out. */
static inline uint32_t rt_weighed_paths_child(struct rt_weighed_paths *paths, uint32_t parent,
                                              uint32_t function)
{
    const struct rt_path_slot *home =
        paths->slots ? &paths->slots[rt_path_home(paths, parent, function)] : NULL;

    return RT_LIKELY(home && home->parent == parent && home->function == function && home->child)
               ? home->child
               : rt_weighed_paths_search(paths, parent, function);
}

/* A path of more than `levels` frames keeps its outermost ones and its last. False when memory runs out. */
bool rt_weighed_paths_add(struct rt_weighed_paths *paths, const struct rt_weighed_paths *other,
                          uint32_t levels);

#endif
