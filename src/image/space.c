#include "image/space.h"

struct rt_space {
    uint64_t lowest;  /* of the start addresses below this node */
    uint64_t varying; /* a mask of the low bits in which those may differ; 0 in a leaf */
    uint64_t middle;  /* the `lowest` of its second child, which saves a search a load on each level */
    uint64_t stamp;
    union {
        struct rt_space *child[2];
        const struct retread_mapping *mapping;
    };
};

struct edit {
    struct rt_arena *arena;
    uint64_t stamp;
    bool failed;
};

/* The last mapping that starts at or before an address. */
static const struct retread_mapping *last_from(const struct rt_space *node, uint64_t address)
{
    if (!node || address < node->lowest)
        return NULL;
    while (node->varying)
        node = node->child[address >= node->middle];
    return node->mapping;
}

const struct retread_mapping *rt_space_find(const struct rt_space *space, uint64_t address)
{
    const struct retread_mapping *mapping = last_from(space, address);
    return mapping && address < mapping->end ? mapping : NULL;
}

enum rt_space_effect rt_space_effect_of(const struct rt_space *space, const struct retread_mapping *mapping)
{
    for (uint64_t end = mapping->end; end > mapping->start;) {
        const struct retread_mapping *old = last_from(space, end - 1);
        if (!old || old->end <= mapping->start)
            break;
        if (old->binary != mapping->binary || old->start - old->offset != mapping->start - mapping->offset)
            return RT_SPACE_REPLACES;
        if (old->start <= mapping->start && old->end >= mapping->end)
            return RT_SPACE_UNCHANGED;
        end = old->start;
    }
    return RT_SPACE_GROWS;
}

static void *allocate(struct edit *edit, size_t size)
{
    void *memory = rt_arena_alloc(edit->arena, size);
    edit->failed |= !memory;
    return memory;
}

/* The parent of two trees, either of which may be empty. It is `old` again if that is ours to change. */
static struct rt_space *join(struct edit *edit, struct rt_space *old, struct rt_space *low,
                             struct rt_space *high)
{
    if (!low || !high)
        return low ? low : high;
    struct rt_space *node = old && old->stamp == edit->stamp ? old : allocate(edit, sizeof *node);
    if (!node)
        return low;
    *node = (struct rt_space){ .lowest = low->lowest,
                               .varying = UINT64_MAX >> __builtin_clzll(low->lowest ^ high->lowest),
                               .middle = high->lowest,
                               .stamp = edit->stamp,
                               .child = { low, high } };
    return node;
}

static struct rt_space *insert(struct edit *edit, struct rt_space *node, struct rt_space *leaf)
{
    if (!node || !leaf || edit->failed)
        return node ? node : leaf;
    if ((node->lowest ^ leaf->lowest) & ~node->varying)
        return leaf->lowest < node->lowest ? join(edit, NULL, leaf, node) : join(edit, NULL, node, leaf);
    if (leaf->lowest & node->varying & ~(node->varying >> 1))
        return join(edit, node, node->child[0], insert(edit, node->child[1], leaf));
    return join(edit, node, insert(edit, node->child[0], leaf), node->child[1]);
}

/* Drops the mappings that start from `first` to `last`. */
static struct rt_space *erase(struct edit *edit, struct rt_space *node, uint64_t first, uint64_t last)
{
    uint64_t highest = node->lowest | node->varying;
    if (last < node->lowest || first > highest)
        return node;
    if (first <= node->lowest && last >= highest)
        return NULL;
    struct rt_space *low = erase(edit, node->child[0], first, last);
    return join(edit, node, low, erase(edit, node->child[1], first, last));
}

/* A leaf for the part of a mapping from `start` up to `end`. */
static struct rt_space *leaf_of(struct edit *edit, const struct retread_mapping *whole, uint64_t start,
                                uint64_t end)
{
    struct retread_mapping *part = allocate(edit, sizeof *part);
    struct rt_space *leaf = allocate(edit, sizeof *leaf);
    if (edit->failed)
        return NULL;
    *part = (struct retread_mapping){ start, end, whole->offset + (start - whole->start), whole->binary };
    *leaf = (struct rt_space){ .lowest = start, .mapping = part };
    return leaf;
}

bool rt_space_map(struct rt_space **space, const struct retread_mapping *mapping, uint64_t stamp,
                  struct rt_arena *arena)
{
    struct edit edit = { arena, stamp };
    struct rt_space *root = *space, *before = NULL, *after = NULL;
    const struct retread_mapping *first = rt_space_find(root, mapping->start);
    const struct retread_mapping *last = last_from(root, mapping->end - 1);

    if (first && first->start < mapping->start)
        before = leaf_of(&edit, first, first->start, mapping->start);
    if (last && last->end > mapping->end)
        after = leaf_of(&edit, last, mapping->end, last->end);
    if (last && last->end > mapping->start)
        root = erase(&edit, root, (first ? first : mapping)->start, mapping->end - 1);
    root = insert(&edit, root, before);
    root = insert(&edit, root, after);
    root = insert(&edit, root, leaf_of(&edit, mapping, mapping->start, mapping->end));
    if (!edit.failed)
        *space = root;
    return !edit.failed;
}
