#include "views/profile/paths.h"

#include "base/util.h"

static uint32_t append(struct rt_paths *paths, struct rt_path node)
{
    bool fits = paths->nodes.count < UINT32_MAX && RT_PUSH(&paths->nodes, node);
    return fits ? paths->nodes.count - 1 : 0;
}

bool rt_paths_add_root(struct rt_paths *paths, uint32_t *node)
{
    size_t count = paths->nodes.count;
    *node = append(paths, (struct rt_path){ .parent = RETREAD_NO_PARENT });
    return paths->nodes.count > count;
}

static size_t first_slot(const struct rt_paths *paths, uint32_t parent, uint32_t row)
{
    return rt_hash(rt_hash(row) + parent) >> (64 - __builtin_ctzll(paths->slot_count));
}

static bool grow_slots(struct rt_paths *paths)
{
    size_t count = paths->slot_count ? paths->slot_count * 4 : 16;
    uint32_t *slots = calloc(count, sizeof *slots);

    if (!slots)
        return false;
    free(paths->slots);
    paths->slots = slots;
    paths->slot_count = count;
    for (uint32_t index = 1; index < paths->nodes.count; index++) {
        const struct rt_path *node = &paths->nodes.items[index];
        if (node->parent == RETREAD_NO_PARENT || paths->nodes.items[node->parent].first_child == index)
            continue;
        size_t slot = first_slot(paths, node->parent, node->row);
        while (slots[slot])
            slot = (slot + 1) & (count - 1);
        slots[slot] = index;
    }
    return true;
}

uint32_t rt_paths_later_child(struct rt_paths *paths, uint32_t parent, uint32_t row)
{
    struct rt_path fresh = { parent, row, .depth = paths->nodes.items[parent].depth + 1 };

    if (!paths->nodes.items[parent].first_child) {
        uint32_t child = append(paths, fresh);
        paths->nodes.items[parent].first_child = child;
        return child;
    }
    if (paths->used_slots * 2 >= paths->slot_count && !grow_slots(paths))
        return 0;

    size_t slot = first_slot(paths, parent, row);
    for (; paths->slots[slot]; slot = (slot + 1) & (paths->slot_count - 1)) {
        const struct rt_path *node = &paths->nodes.items[paths->slots[slot]];
        if (node->parent == parent && node->row == row)
            return paths->slots[slot];
    }
    paths->used_slots++;
    return paths->slots[slot] = append(paths, fresh);
}

bool rt_paths_add(struct rt_paths *paths, const struct rt_paths *other, uint32_t *places,
                  const uint32_t *rows, uint32_t levels)
{
    for (size_t index = 0; index < other->nodes.count; index++) {
        struct rt_path node = other->nodes.items[index];
        if (node.parent != RETREAD_NO_PARENT) {
            uint32_t parent = places[node.parent];
            if (levels && paths->nodes.items[parent].depth == levels)
                parent = paths->nodes.items[parent].parent;
            places[index] = rt_paths_child(paths, parent, rows ? rows[node.row] : node.row);
            if (!places[index])
                return false;
        }
        paths->nodes.items[places[index]].self += node.self;
        paths->nodes.items[places[index]].calls += node.calls;
    }
    return true;
}

static uint32_t row_of(const struct rt_path *node, const uint32_t *rows)
{
    return rows ? rows[node->row] : node->row;
}

/* A counting sort of the nodes below the root. NULL when memory runs out. */
static uint32_t *sort_by_row(const struct rt_paths *paths, const uint32_t *rows)
{
    const struct rt_path *nodes = paths->nodes.items;
    size_t count = paths->nodes.count, row_count = 0;

    for (size_t i = 1; i < count; i++)
        row_count = RT_MAX(row_count, (size_t)row_of(&nodes[i], rows) + 1);
    RT_AUTO_FREE uint32_t *next = calloc(row_count + 1, sizeof *next);
    uint32_t *sorted = next ? calloc(count, sizeof *sorted) : NULL;
    if (!sorted)
        return NULL;
    for (size_t i = 1; i < count; i++)
        next[row_of(&nodes[i], rows) + 1]++;
    for (size_t row = 1; row < row_count; row++)
        next[row] += next[row - 1];
    for (size_t i = 1; i < count; i++)
        sorted[next[row_of(&nodes[i], rows)]++] = i;
    return sorted;
}

bool rt_paths_list(const struct rt_paths *paths, const uint32_t *rows, rt_profile_nodes *list)
{
    const struct rt_path *nodes = paths->nodes.items;
    size_t count = paths->nodes.count;

    list->count = 0;
    if (count < 2)
        return true;
    RT_AUTO_FREE uint32_t *sorted = sort_by_row(paths, rows);
    RT_AUTO_FREE struct subtree {
        uint32_t descendants, taken, place;
    } *subtrees = calloc(count, sizeof *subtrees);
    if (!sorted || !subtrees || !RT_RESERVE(list, count - 1))
        return false;
    list->count = count - 1;

    for (size_t i = count - 1; i > 0; i--)
        subtrees[nodes[i].parent].descendants += subtrees[i].descendants + 1;
    /* Each child takes the next places after its parent's. */
    for (size_t i = 0; i < count - 1; i++) {
        struct subtree *child = &subtrees[sorted[i]], *parent = &subtrees[nodes[sorted[i]].parent];
        child->place = parent->taken + 1;
        parent->taken += child->descendants + 1;
    }
    subtrees[0].place = RETREAD_NO_PARENT; /* one before the first */
    for (size_t i = 1; i < count; i++) {
        uint32_t parent = subtrees[nodes[i].parent].place;
        subtrees[i].place += parent;
        list->items[subtrees[i].place] = (struct retread_profile_node){
            parent, row_of(&nodes[i], rows), nodes[i].depth - 1, nodes[i].self, nodes[i].self, nodes[i].calls,
        };
    }
    for (size_t i = list->count; i--;)
        if (list->items[i].parent != RETREAD_NO_PARENT)
            list->items[list->items[i].parent].total += list->items[i].total;
    return true;
}

bool rt_paths_add_to_rows(const struct rt_paths *paths, struct retread_profile_row *rows, size_t row_count)
{
    const struct rt_path *nodes = paths->nodes.items;
    RT_AUTO_FREE uint32_t *on_path = calloc(row_count + 1, sizeof *on_path);
    RT_AUTO_FREE struct links {
        uint64_t total;
        uint32_t first_child, next_sibling;
    } *links = calloc(paths->nodes.count, sizeof *links);

    if (!on_path || !links)
        return false;
    for (uint32_t i = paths->nodes.count - 1; i; i--) {
        struct links *parent = &links[nodes[i].parent];
        parent->total += links[i].total += nodes[i].self;
        links[i].next_sibling = parent->first_child;
        parent->first_child = i;
    }
    for (uint32_t i = links[0].first_child; i;) {
        struct retread_profile_row *row = &rows[nodes[i].row];
        row->self += nodes[i].self;
        row->calls += nodes[i].calls;
        row->total += on_path[nodes[i].row]++ ? 0 : links[i].total;

        uint32_t next = links[i].first_child;
        for (; !next && i; i = nodes[i].parent) {
            on_path[nodes[i].row]--;
            next = links[i].next_sibling;
        }
        i = next;
    }
    return true;
}

void rt_paths_release(struct rt_paths *paths)
{
    RT_RELEASE(&paths->nodes);
    free(paths->slots);
    *paths = (struct rt_paths){ 0 };
}
