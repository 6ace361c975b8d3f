/*
 * The edge from one walk to the next is counted as it comes. The edges inside a walk are always the same, so
 * only the walk is counted, and they are added at the end. Counts that stop at 255 do not depend on the
 * order.
 */
#include "views/bitmap/edges.h"

/* Equal offsets in two files must not share their bytes of the bitmap, so each file has a salt. */
static bool use_binary(struct rt_edge_counter *counter, struct retread_binary *binary)
{
    if (binary == counter->last_binary)
        return true;

    uint64_t *salt = rt_map_insert(&counter->salts, (uintptr_t)binary);
    if (!salt)
        return false;
    if (!*salt) {
        const char *path = retread_binary_path(binary);
        const uint8_t *id;
        size_t id_size = retread_binary_build_id(binary, &id);
        *salt = id_size ? rt_hash_bytes(id, id_size) : rt_hash_bytes(path, strlen(path));
    }
    counter->last_binary = binary;
    counter->last_salt = *salt;
    return true;
}

static uint64_t start_of(const struct rt_edge_counter *counter, const struct rt_block *block)
{
    return counter->last_salt + block->shown.offset;
}

static rt_edge_source source_after(const struct rt_edge_counter *counter, const struct rt_block *block)
{
    return rt_hash(start_of(counter, block) + block->shown.size) >> 16 << 1 | rt_block_needs_trace(block);
}

RT_INLINE uint32_t hash_of_edge(rt_edge_source source, uint64_t start)
{
    return rt_hash(source >> 1 ^ start) >> 32;
}

RT_INLINE void add_saturating(uint8_t *byte, uint32_t amount)
{
    *byte = RT_MIN(*byte + amount, (uint32_t)UINT8_MAX);
}

bool rt_count_edge_to_block(struct rt_edge_counter *counter, rt_edge_source *source,
                            const struct rt_block *block)
{
    if (!use_binary(counter, block->unit->binary))
        return false;
    add_saturating(&counter->bitmap[hash_of_edge(*source, start_of(counter, block)) & counter->mask],
                   *source & 1);
    counter->edges += *source & 1;
    *source = source_after(counter, block);
    return true;
}

static bool describe_walk(struct rt_edge_counter *counter, const struct rt_walk *walk)
{
    const uint32_t *exits = rt_walk_exits(walk);
    const struct rt_block *block = rt_code_block(counter->code, exits[0] / 2);

    /* One more walk holds the end of the last one's inner edges. */
    if (!use_binary(counter, block->unit->binary) || !RT_RESERVE(&counter->walks, counter->walks.count + 2) ||
        !RT_RESERVE(&counter->inner_edges, counter->inner_edges.count + walk->block_count))
        return false;

    struct rt_walk_edges *known = &counter->walks.items[counter->walks.count++];
    *known = (struct rt_walk_edges){ start_of(counter, block), .first_inner = counter->inner_edges.count };
    for (size_t i = 0; i < walk->block_count; i++) {
        block = rt_code_block(counter->code, exits[i] / 2);
        if (known->source & 1)
            counter->inner_edges.items[counter->inner_edges.count++] =
                hash_of_edge(known->source, start_of(counter, block));
        known->source = source_after(counter, block);
    }
    known[1].first_inner = counter->inner_edges.count;
    return true;
}

RT_INLINE void count_walks(struct rt_edge_counter *counter, rt_edge_source *source, const uint32_t *walks,
                           size_t count, bool lists)
{
    /* These are copies, since a store to the bitmap might change anything in memory. */
    struct rt_walk_edges *known = counter->walks.items;
    uint32_t *pending = counter->pending.items + counter->pending.count, mask = counter->mask;
    uint32_t bytes[RT_LANE_ROUND];
    uint8_t *bitmap = counter->bitmap;
    rt_edge_source last = *source;
    size_t edges = 0;

    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(&known[walks[i]]);
    for (size_t i = 0; i < count; i++) {
        struct rt_walk_edges *walk = &known[walks[i]];
        if (lists) {
            *pending = walks[i];
            pending += !walk->runs;
        }
        walk->runs++;
        bytes[edges] = hash_of_edge(last, walk->start) & mask;
        edges += last & 1;
        last = walk->source;
    }
    /* Hot edges are soon full, and then need no store. */
    for (size_t i = 0; i < edges; i++)
        if (lists || bitmap[bytes[i]] != UINT8_MAX)
            add_saturating(&bitmap[bytes[i]], 1);
    counter->pending.count = pending - counter->pending.items;
    counter->edges += edges;
    *source = last;
}

bool rt_count_edges_of_walks(struct rt_edge_counter *counter, rt_edge_source *source,
                             const struct rt_memo_user *memo, const uint32_t *walks, size_t count)
{
    while (counter->walks.count < memo->next_walk)
        if (!describe_walk(counter, memo->memo->walks[counter->walks.count]))
            return false;
    if (counter->pending_runs > UINT32_MAX / 2)
        rt_edge_counter_flush(counter); /* so that no count wraps */
    if (!RT_RESERVE(&counter->pending, counter->pending.count + count))
        return false;
    counter->pending_runs += count;
    /* In a long run, it costs less to look at every walk at the end than to list those that ran. */
    counter->omits_pending |= counter->pending_runs > counter->walks.count;
    if (counter->omits_pending)
        count_walks(counter, source, walks, count, false);
    else
        count_walks(counter, source, walks, count, true);
    return true;
}

RT_INLINE void add_inner_edges(struct rt_edge_counter *counter, struct rt_walk_edges *walk)
{
    const uint32_t *inner_edges = counter->inner_edges.items, mask = counter->mask;
    uint32_t runs = walk->runs, first = walk->first_inner, end = walk[1].first_inner;
    uint8_t *bitmap = counter->bitmap;

    for (uint32_t i = first; i < end; i++)
        add_saturating(&bitmap[inner_edges[i] & mask], runs);
    counter->edges += (uint64_t)runs * (end - first);
    walk->runs = 0;
}

void rt_edge_counter_flush(struct rt_edge_counter *counter)
{
    RT_EACH (index, &counter->pending)
        add_inner_edges(counter, &counter->walks.items[*index]);
    for (size_t i = 0; counter->omits_pending && i < counter->walks.count; i++)
        if (counter->walks.items[i].runs)
            add_inner_edges(counter, &counter->walks.items[i]);
    counter->pending.count = counter->pending_runs = counter->omits_pending = 0;
}

void rt_edge_counter_forget_walks(struct rt_edge_counter *counter)
{
    counter->walks.count = counter->inner_edges.count = 0;
}

void rt_edge_counter_release(struct rt_edge_counter *counter)
{
    rt_map_release(&counter->salts);
    RT_RELEASE(&counter->walks);
    RT_RELEASE(&counter->inner_edges);
    RT_RELEASE(&counter->pending);
}
