#include "flow/fast/tally.h"

#include "base/pages.h"
#include "base/util.h"

enum { SMALL_TALLY = 256 << 10 };

bool rt_tally_grow(struct rt_tally *tally, size_t exit_count)
{
    size_t size = RT_MAX(tally->exit_capacity * sizeof *tally->exits, (size_t)SMALL_TALLY), old_size = size;

    if (exit_count <= tally->exit_capacity)
        return true;
    while (size < exit_count * sizeof *tally->exits)
        size = size == SMALL_TALLY ? RT_HUGE_PAGE : 2 * size;
    uint64_t *exits = tally->out_of_memory ? NULL : rt_pages_alloc(size, size > SMALL_TALLY);
    if (!exits) {
        tally->out_of_memory = true;
        return false;
    }
    if (tally->exits)
        memcpy(exits, tally->exits, old_size);
    rt_pages_free(tally->exits, old_size);
    tally->exits = exits;
    tally->exit_capacity = size / sizeof *exits;
    return true;
}

void rt_tally_add_edge(struct rt_tally *tally, struct rt_edge edge)
{
    for (uint64_t key = rt_hash(rt_hash((uintptr_t)edge.binary) ^ edge.offset) ^ edge.from;; key++) {
        uint64_t *place = rt_map_insert(&tally->edge_places, key);
        if (!place || (!*place && !RT_PUSH(&tally->edges, edge))) {
            tally->out_of_memory = true;
            return;
        }
        if (!*place) {
            *place = tally->edges.count;
            return;
        }
        struct rt_edge *known = &tally->edges.items[*place - 1];
        if (known->from == edge.from && known->binary == edge.binary && known->offset == edge.offset) {
            known->runs += edge.runs;
            return;
        }
    }
}

void rt_tally_add_thread(struct rt_tally *tally, int32_t tid)
{
    tally->out_of_memory |= !rt_map_insert(&tally->tids, (uint32_t)tid);
}

void rt_tally_absorb(struct rt_tally *tally, struct rt_tally *other)
{
    tally->out_of_memory |= other->out_of_memory;
    if (rt_tally_grow(tally, other->exit_capacity))
        for (size_t exit = 0; exit < other->exit_capacity; exit++)
            tally->exits[exit] += other->exits[exit];
    RT_EACH (edge, &other->edges)
        rt_tally_add_edge(tally, *edge);
    RT_EACH (group, &other->gaps.groups)
        tally->out_of_memory |= !rt_gap_groups_add(&tally->gaps, &group->first, group->count);

    size_t cursor = 0;
    for (const struct rt_map_entry *tid; (tid = rt_map_next(&other->tids, &cursor));)
        rt_tally_add_thread(tally, (int32_t)tid->key);
}

void rt_tally_release(struct rt_tally *tally)
{
    rt_pages_free(tally->exits, tally->exit_capacity * sizeof *tally->exits);
    RT_RELEASE(&tally->edges);
    rt_map_release(&tally->edge_places);
    rt_map_release(&tally->tids);
    rt_gap_groups_release(&tally->gaps);
    *tally = (struct rt_tally){ 0 };
}
