/* A tree of call paths. Node 0 is the root, above the outermost frames. A zeroed tree is empty. */
#ifndef RT_VIEWS_PROFILE_PATHS_H
#define RT_VIEWS_PROFILE_PATHS_H

#include "base/array.h"

#include <retread/profile.h>

struct rt_path {
    uint32_t parent, row;
    uint32_t first_child; /* found without hashing; the others are in `slots` */
    uint32_t depth;       /* the root's is 0 */
    uint64_t self, calls;
};

struct rt_paths {
    RT_ARRAY(struct rt_path) nodes; /* parents come before their children */
    uint32_t *slots;
    size_t slot_count, used_slots;
};

typedef RT_ARRAY(struct retread_profile_node) rt_profile_nodes;

/* Adds a node with no parent: the first is the root. False when memory runs out. */
bool rt_paths_add_root(struct rt_paths *paths, uint32_t *node);

uint32_t rt_paths_later_child(struct rt_paths *paths, uint32_t parent, uint32_t row);

/* Finds or adds a child. 0 when memory runs out. */
static inline uint32_t rt_paths_child(struct rt_paths *paths, uint32_t parent, uint32_t row)
{
    uint32_t first = paths->nodes.items[parent].first_child;
    return first && paths->nodes.items[first].row == row ? first : rt_paths_later_child(paths, parent, row);
}

/*
 * Adds the paths of `other`, with its rows renamed by `rows` unless that is NULL, and cut to `levels` unless
 * that is 0. `places` has an item for each of its nodes: for one with no parent, the node here that it
 * stands for. False when memory runs out.
 */
bool rt_paths_add(struct rt_paths *paths, const struct rt_paths *other, uint32_t *places,
                  const uint32_t *rows, uint32_t levels);

/*
 * Lists the nodes below the root, depth first, with siblings by rising row. The rows are renamed by `rows`
 * unless that is NULL. False when memory runs out, here and below.
 */
bool rt_paths_list(const struct rt_paths *paths, const uint32_t *rows, rt_profile_nodes *list);

/* A row that is on a path more than once, by recursion, gets the total of its outermost place. */
bool rt_paths_add_to_rows(const struct rt_paths *paths, struct retread_profile_row *rows, size_t row_count);

void rt_paths_release(struct rt_paths *paths);

#endif
