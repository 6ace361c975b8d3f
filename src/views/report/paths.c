#include "views/report/paths.h"

enum { FIRST_SLOT_BITS = 10 };

bool rt_weighed_paths_start(struct rt_weighed_paths *paths)
{
    return RT_EXTEND(&paths->nodes, 1);
}

void rt_weighed_paths_release(struct rt_weighed_paths *paths)
{
    RT_RELEASE(&paths->nodes);
    free(paths->slots);
    *paths = (struct rt_weighed_paths){ 0 };
}

RT_INLINE struct rt_path_slot *slot_of(const struct rt_weighed_paths *paths, uint32_t parent,
                                       uint32_t function)
{
    size_t mask = ((size_t)1 << paths->slot_bits) - 1;

    for (size_t i = rt_path_home(paths, parent, function);; i = (i + 1) & mask)
        if ((paths->slots[i].parent == parent && paths->slots[i].function == function) ||
            !paths->slots[i].child)
            return &paths->slots[i];
}

static bool grow_slots(struct rt_weighed_paths *paths)
{
    unsigned bits = RT_MAX(paths->slot_bits + 1, FIRST_SLOT_BITS);
    struct rt_path_slot *slots = bits < 32 ? calloc((size_t)1 << bits, sizeof *slots) : NULL;

    if (!slots)
        return false;
    free(paths->slots);
    paths->slots = slots;
    paths->slot_bits = bits;
    for (uint32_t child = 1; child < paths->nodes.count; child++) {
        const struct rt_weighed_path *node = &paths->nodes.items[child];
        *slot_of(paths, node->parent, node->function) =
            (struct rt_path_slot){ node->parent, node->function, child };
    }
    return true;
}

uint32_t rt_weighed_paths_search(struct rt_weighed_paths *paths, uint32_t parent, uint32_t function)
{
    if (RT_UNLIKELY(3 * paths->nodes.count > (size_t)1 << paths->slot_bits) && !grow_slots(paths))
        return 0;
    struct rt_path_slot *slot = slot_of(paths, parent, function);

    if (!slot->child) {
        if (!RT_PUSH(&paths->nodes, (struct rt_weighed_path){ parent, function }))
            return 0;
        *slot = (struct rt_path_slot){ parent, function, paths->nodes.count - 1 };
    }
    return slot->child;
}

bool rt_weighed_paths_add(struct rt_weighed_paths *paths, const struct rt_weighed_paths *other,
                          uint32_t levels)
{
    /* For each of the other's nodes: the node here from which its children hang, and that one's depth. */
    RT_AUTO_FREE struct {
        uint32_t node, depth;
    } *places = calloc(other->nodes.count + 1, sizeof *places);

    if (!places || !rt_weighed_paths_start(paths))
        return false;
    for (size_t i = 1; i < other->nodes.count; i++) {
        const struct rt_weighed_path *from = &other->nodes.items[i];
        places[i] = places[from->parent];
        uint32_t node = rt_weighed_paths_child(paths, places[i].node, from->function);
        if (!node)
            return false;
        for (size_t weight = 0; weight < RT_WEIGHTS; weight++)
            paths->nodes.items[node].self[weight] += from->self[weight];
        paths->nodes.items[node].calls += from->calls;
        if (places[i].depth + 1 < levels) {
            places[i].node = node;
            places[i].depth++;
        }
    }
    return true;
}
