/* From the workers' counts to those that the caller sees, in an order that does not depend on the workers. */
#include "flow/count_pass.h"

#include "base/error.h"
#include "base/radix.h"

struct rt_counted {
    struct retread_counts counts;
    struct retread_block_count *blocks;
    struct retread_edge_count *edges;
    int32_t *tids;
};

void rt_counted_destroy(struct rt_counted *counted)
{
    if (!counted)
        return;
    free(counted->blocks);
    free(counted->edges);
    free(counted->tids);
    free(counted);
}

static int compare_binaries(struct retread_binary *a, struct retread_binary *b)
{
    if (a == b || !a || !b)
        return RT_ORDER(!a, !b);
    int order = strcmp(retread_binary_path(a), retread_binary_path(b));
    if (order)
        return order;

    const uint8_t *a_id, *b_id;
    size_t a_size = retread_binary_build_id(a, &a_id), b_size = retread_binary_build_id(b, &b_id);
    order = a_size == b_size && a_size ? memcmp(a_id, b_id, a_size) : RT_ORDER(a_size, b_size);
    return order ?: RT_ORDER((uintptr_t)a, (uintptr_t)b);
}

static int compare_listed_binaries(const void *a, const void *b)
{
    return compare_binaries(*(struct retread_binary *const *)a, *(struct retread_binary *const *)b);
}

/* Gives each binary among the keys its place in their order. */
static bool rank_binaries(struct rt_map *ranks)
{
    RT_AUTO_FREE struct retread_binary **binaries = calloc(ranks->count + 1, sizeof *binaries);
    size_t cursor = 0, count = 0;

    if (!binaries)
        return false;
    for (const struct rt_map_entry *entry; (entry = rt_map_next(ranks, &cursor));)
        binaries[count++] = (struct retread_binary *)entry->key;
    qsort(binaries, count, sizeof *binaries, compare_listed_binaries);
    for (size_t i = 0; i < count; i++)
        *rt_map_find(ranks, (uintptr_t)binaries[i]) = i;
    return true;
}

static uint32_t counted_ids(const struct retread_flow *flow, const struct rt_block_counts *sums)
{
    return RT_MIN(rt_code_id_limit(flow->code), sums->exit_capacity / 2);
}

static uint64_t runs_of(const struct rt_block_counts *sums, size_t id)
{
    return sums->exits[2 * id] + sums->exits[2 * id + 1];
}

/* Returns the number of blocks that ran. */
static size_t add_up(const struct retread_flow *flow, const struct rt_block_counts *sums,
                     struct retread_counts *counts)
{
    uint64_t branches[RETREAD_BRANCH_FAR_RETURN + 1] = { 0 };
    size_t ran = 0;

    for (uint32_t id = 0, limit = counted_ids(flow, sums); id < limit; id++) {
        const struct retread_block *block = &rt_code_block(flow->code, id)->shown;
        uint64_t runs = runs_of(sums, id);
        counts->instructions += runs * block->instructions;
        branches[block->branch] += runs;
        ran += runs != 0;
    }
    counts->conditionals = branches[RETREAD_BRANCH_CONDITIONAL];
    counts->calls = branches[RETREAD_BRANCH_CALL] + branches[RETREAD_BRANCH_INDIRECT_CALL];
    counts->returns = branches[RETREAD_BRANCH_RETURN];
    return ran;
}

/* Variants are blocks at one offset of one file, which were decoded in different modes or units. */
static int compare_variants(const struct rt_block *a, const struct rt_block *b)
{
    return RT_ORDER(a->shown.mode, b->shown.mode)
               ?: RT_ORDER(a->unit->first, b->unit->first) ?: RT_ORDER(a->unit->size, b->unit->size);
}

static int compare_keyed_variants(const void *first, const void *second)
{
    const struct rt_keyed *a = first, *b = second;
    return compare_variants((const struct rt_block *)a->value, (const struct rt_block *)b->value);
}

static void order_variants(struct rt_keyed *order, size_t count)
{
    for (size_t start = 0, end = 1; end <= count; end++) {
        if (end < count && order[end].key == order[start].key)
            continue;
        if (end - start > 1)
            qsort(order + start, end - start, sizeof *order, compare_keyed_variants);
        start = end;
    }
}

/* Each value is a block. */
static bool order_blocks(const struct retread_flow *flow, const struct rt_block_counts *sums,
                         struct rt_keyed *order, size_t count)
{
    __attribute__((cleanup(rt_map_release))) struct rt_map ranks = { 0 };
    const struct rt_unit *last = NULL;
    uint64_t widest = 0, rank = 0;
    size_t used = 0;

    for (uint32_t id = 0, limit = counted_ids(flow, sums); id < limit; id++) {
        const struct rt_block *block = rt_code_block(flow->code, id);
        if (!runs_of(sums, id))
            continue;
        if (block->unit != last && !rt_map_insert(&ranks, (uintptr_t)block->unit->binary))
            return false;
        last = block->unit;
        order[used++] =
            (struct rt_keyed){ block->shown.offset << 4 | block->shown.instructions, (uintptr_t)block };
        widest |= block->shown.offset << 4;
    }
    if (!rank_binaries(&ranks))
        return false;

    /* No file is so large, nor are there so many, that rank and offset would not fit together. */
    unsigned rank_shift = RT_MIN(64 - __builtin_clzll(widest | 15), 63);
    last = NULL;
    for (size_t i = 0; i < count; i++) {
        const struct rt_unit *unit = ((const struct rt_block *)order[i].value)->unit;
        rank = unit == last ? rank : *rt_map_find(&ranks, (uintptr_t)unit->binary);
        last = unit;
        order[i].key |= rank << rank_shift;
    }
    if (!rt_radix_sort(order, count))
        return false;
    order_variants(order, count);
    return true;
}

static bool list_blocks(const struct retread_flow *flow, const struct rt_block_counts *sums,
                        struct rt_counted *counted, size_t count)
{
    RT_AUTO_FREE struct rt_keyed *order = reallocarray(NULL, count + 1, sizeof *order);

    if (!order || !order_blocks(flow, sums, order, count) ||
        !(counted->blocks = reallocarray(NULL, count + 1, sizeof *counted->blocks)))
        return false;
    for (size_t i = 0; i < count; i++) {
        const struct rt_block *block = (const struct rt_block *)order[i].value;
        /* A branch to the next instruction goes nowhere, taken or not. */
        counted->blocks[i] =
            (struct retread_block_count){ &block->shown, runs_of(sums, block->shown.id),
                                          block->displacement ? sums->exits[rt_exit_id(&block->shown, true)]
                                                              : 0 };
    }
    counted->counts.blocks = counted->blocks;
    counted->counts.block_count = count;
    return true;
}

static int compare_edges(const void *first, const void *second)
{
    const struct retread_edge_count *a = first, *b = second;
    int order = compare_binaries(retread_block_binary(a->from), retread_block_binary(b->from));

    order = order ?: RT_ORDER(a->from->offset, b->from->offset);
    order = order ?: compare_binaries(a->binary, b->binary);
    order = order ?: RT_ORDER(a->offset, b->offset);
    return order ?: compare_variants(rt_block_of(a->from), rt_block_of(b->from));
}

static bool list_edges(const struct retread_flow *flow, const struct rt_block_counts *sums,
                       struct rt_counted *counted)
{
    size_t count = 0;

    counted->edges = calloc(sums->edges.count + 1, sizeof *counted->edges);
    if (!counted->edges)
        return false;
    RT_EACH (edge, &sums->edges)
        counted->edges[count++] = (struct retread_edge_count){ &rt_code_block(flow->code, edge->from)->shown,
                                                               edge->binary, edge->offset, edge->runs };
    qsort(counted->edges, count, sizeof *counted->edges, compare_edges);
    counted->counts.edges = counted->edges;
    counted->counts.edge_count = count;
    return true;
}

static bool list_threads(const struct rt_block_counts *sums, struct rt_counted *counted)
{
    size_t cursor = 0, count = 0;

    counted->tids = calloc(sums->tids.count + 1, sizeof *counted->tids);
    if (!counted->tids)
        return false;
    /* The unknown thread, -1, is listed only if there is no other. */
    for (const struct rt_map_entry *entry; (entry = rt_map_next(&sums->tids, &cursor));)
        if ((int32_t)entry->key != -1 || sums->tids.count == 1)
            counted->tids[count++] = (int32_t)entry->key;
    qsort(counted->tids, count, sizeof *counted->tids, rt_compare_tids);
    counted->counts.tids = counted->tids;
    counted->counts.tid_count = count;
    return true;
}

static bool sum_up(struct retread_flow *flow, struct rt_block_counts *sums)
{
    struct rt_counted *counted = flow->counted = calloc(1, sizeof *counted);
    if (!counted || sums->out_of_memory)
        return false;

    flow->gaps = sums->gaps;
    sums->gaps = (struct rt_gap_groups){ 0 };
    size_t ran = add_up(flow, sums, &counted->counts);
    return list_threads(sums, counted) && list_edges(flow, sums, counted) &&
           (flow->options.flags & RETREAD_FLOW_TOTALS_ONLY || list_blocks(flow, sums, counted, ran));
}

enum retread_status retread_flow_count(struct retread_flow *flow, const struct retread_counts **counts,
                                       struct retread_error *error)
{
    RT_REQUIRE(flow && counts, error);
    __attribute__((cleanup(rt_block_counts_release))) struct rt_block_counts sums = { 0 };

    RT_TRY(retread_flow_rewind(flow, error));
    RT_TRY(rt_count_blocks(flow, &sums, error));
    if (!sum_up(flow, &sums))
        return rt_fail_memory(error);
    flow->kept_something |= flow->counted->counts.tid_count;
    *counts = &flow->counted->counts;
    return RETREAD_OK;
}
