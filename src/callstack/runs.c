#include "callstack/runs.h"

#include "flow/flow.h"

enum { WORD = 32, LANES = 4, FEW_BLOCKS = 16 };

typedef uint32_t lanes __attribute__((vector_size(16)));

/* By block. */
struct gathered {
    uint32_t keys[RT_CHUNK + WORD];
    uint32_t instructions[RT_CHUNK]; /* up to its end */
};

RT_INLINE uint32_t key_of(const struct rt_block_info *info)
{
    return rt_load(info, sizeof(uint32_t));
}

/* Two blocks are in one run if the first one's key as a tail is the second one's as a head. */
#define AS_TAIL(key) ((key) & ~key_of(&(struct rt_block_info){ .starts_run = 1 }))
#define AS_HEAD(key) ((key) & ~key_of(&(struct rt_block_info){ .ends_run = 1 }))

/*
 * No branch depends on the trace, and neither does the address of a store: where speculative store bypass is
 * off, as in many virtual machines, every later load would wait for it.
 */
static bool gather(struct rt_block_infos *block_infos, const struct retread_block *const *blocks,
                   size_t count, struct gathered *gathered)
{
    const struct rt_block_info *known = block_infos->by_block.items;
    uint32_t sum = 0;

#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++) {
        const struct rt_block_info *info = &known[blocks[i]->id];
        if (RT_UNLIKELY(!key_of(info)) && !rt_block_info_compute(block_infos, blocks[i]))
            return false;
        gathered->keys[i] = key_of(info);
        gathered->instructions[i] = sum += info->instructions;
    }
    /* Blocks of no function follow, so the last one ends a run. */
#pragma GCC unroll 8
    for (size_t i = 0; i < WORD; i += LANES)
        memset(&gathered->keys[count + i], 0, sizeof(lanes));
    return true;
}

/* A bit for each of WORD blocks that ends a run. */
static uint32_t find_ends(const uint32_t *keys)
{
    lanes joined = { 0 }, bits = { 1, 2, 4, 8 }, these, next;

#pragma GCC unroll 8
    for (size_t i = 0; i < WORD; i += LANES, bits <<= LANES) {
        memcpy(&these, keys + i, sizeof these);
        memcpy(&next, keys + i + 1, sizeof next);
        joined |= bits & (lanes)(AS_TAIL(these) == AS_HEAD(next));
    }
    return ~(joined[0] | joined[1] | joined[2] | joined[3]);
}

static size_t cut_many(struct rt_block_infos *block_infos, const struct retread_block *const *blocks,
                       size_t count, rt_tally *tallies)
{
    struct gathered gathered;
    rt_tally *last = tallies;

    if (!gather(block_infos, blocks, count, &gathered))
        return 0;
    for (size_t first = 0; first < count; first += WORD) {
        for (uint32_t ends = find_ends(gathered.keys + first); ends; ends &= ends - 1) {
            size_t index = first + (unsigned)__builtin_ctz(ends);
            *++last = (index + 1) * RT_TALLY_BLOCK + gathered.instructions[index];
        }
    }
    return last - tallies;
}

/* With CYC packets, most records are too short for vectors to pay. */
static size_t cut_few(struct rt_block_infos *block_infos, const struct retread_block *const *blocks,
                      size_t count, rt_tally *tallies)
{
    size_t run_count = 0;
    uint32_t tail = 0;
    rt_tally tally = 0;

    for (size_t i = 0; i < count; i++) {
        const struct rt_block_info *info = &block_infos->by_block.items[blocks[i]->id];
        if (RT_UNLIKELY(!key_of(info)) && !rt_block_info_compute(block_infos, blocks[i]))
            return 0;
        run_count += tail != AS_HEAD(key_of(info));
        tail = AS_TAIL(key_of(info));
        tallies[run_count] = tally += RT_TALLY_BLOCK + info->instructions;
    }
    return run_count;
}

size_t rt_cut_runs(struct rt_walker *walker, const struct retread_block *const *blocks, size_t count,
                   rt_tally *tallies)
{
    struct rt_block_infos *block_infos = &walker->block_infos;
    size_t run_count = 0;

    tallies[0] = 0;
    if (RT_EXTEND(&block_infos->by_block, rt_code_id_limit(walker->flow->code)))
        run_count = count <= FEW_BLOCKS ? cut_few(block_infos, blocks, count, tallies)
                                        : cut_many(block_infos, blocks, count, tallies);
    rt_walker_has(walker, run_count);
    return run_count;
}

void rt_walk_runs(struct rt_thread *thread, const struct rt_chunk *chunk)
{
    const struct rt_walker *walker = thread->walker;

    if (walker->failure)
        return;
    if (walker->observer.walk_chunk)
        walker->observer.walk_chunk(thread, chunk);
    else
        rt_walk_chunk(thread, chunk, &walker->observer);
}

void rt_walk_blocks(struct rt_thread *thread, const struct retread_block *const *blocks, size_t count,
                    uint64_t bias, const struct rt_pace *pace)
{
    rt_tally tallies[RT_CHUNK + 1];

    for (size_t done = 0; done < count && !thread->walker->failure; done += RT_CHUNK) {
        size_t runs = rt_cut_runs(thread->walker, blocks + done, RT_MIN(count - done, RT_CHUNK), tallies);
        rt_walk_runs(thread, &(struct rt_chunk){ blocks + done, tallies, runs, bias, pace });
    }
}
