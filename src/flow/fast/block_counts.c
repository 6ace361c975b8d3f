#include "flow/fast/block_counts.h"

#include "base/pages.h"
#include "base/util.h"

enum { SMALL_TABLE = 256 << 10 };

bool rt_block_counts_grow(struct rt_block_counts *counts, size_t exit_count)
{
    size_t size = RT_MAX(counts->exit_capacity * sizeof *counts->exits, (size_t)SMALL_TABLE), old_size = size;

    if (exit_count <= counts->exit_capacity)
        return true;
    while (size < exit_count * sizeof *counts->exits)
        size = size == SMALL_TABLE ? RT_HUGE_PAGE : 2 * size;
    uint64_t *exits = counts->out_of_memory ? NULL : rt_pages_alloc(size, size > SMALL_TABLE);
    if (!exits) {
        counts->out_of_memory = true;
        return false;
    }
    if (counts->exits)
        memcpy(exits, counts->exits, old_size);
    rt_pages_free(counts->exits, old_size);
    counts->exits = exits;
    counts->exit_capacity = size / sizeof *exits;
    return true;
}

void rt_block_counts_add_edge(struct rt_block_counts *counts, struct rt_edge edge)
{
    for (uint64_t key = rt_hash(rt_hash((uintptr_t)edge.binary) ^ edge.offset) ^ edge.from;; key++) {
        uint64_t *place = rt_map_insert(&counts->edge_places, key);
        if (!place || (!*place && !RT_PUSH(&counts->edges, edge))) {
            counts->out_of_memory = true;
            return;
        }
        if (!*place) {
            *place = counts->edges.count;
            return;
        }
        struct rt_edge *known = &counts->edges.items[*place - 1];
        if (known->from == edge.from && known->binary == edge.binary && known->offset == edge.offset) {
            known->runs += edge.runs;
            return;
        }
    }
}

void rt_block_counts_add_thread(struct rt_block_counts *counts, int32_t tid)
{
    counts->out_of_memory |= !rt_map_insert(&counts->tids, (uint32_t)tid);
}

void rt_block_counts_absorb(struct rt_block_counts *counts, struct rt_block_counts *other)
{
    counts->out_of_memory |= other->out_of_memory;
    if (rt_block_counts_grow(counts, other->exit_capacity))
        for (size_t exit = 0; exit < other->exit_capacity; exit++)
            counts->exits[exit] += other->exits[exit];
    RT_EACH (edge, &other->edges)
        rt_block_counts_add_edge(counts, *edge);
    RT_EACH (group, &other->gaps.groups)
        counts->out_of_memory |= !rt_gap_groups_add(&counts->gaps, &group->first, group->count);

    size_t cursor = 0;
    for (const struct rt_map_entry *tid; (tid = rt_map_next(&other->tids, &cursor));)
        rt_block_counts_add_thread(counts, (int32_t)tid->key);
}

void rt_block_counts_release(struct rt_block_counts *counts)
{
    rt_pages_free(counts->exits, counts->exit_capacity * sizeof *counts->exits);
    RT_RELEASE(&counts->edges);
    rt_map_release(&counts->edge_places);
    rt_map_release(&counts->tids);
    rt_gap_groups_release(&counts->gaps);
    *counts = (struct rt_block_counts){ 0 };
}
