#include "analysis/runs.h"

enum { WORD = 32, LANES = 4 };

typedef uint32_t lanes __attribute__((vector_size(16)));
typedef uint64_t fact_pair __attribute__((vector_size(16)));

/* The loop takes no branch that depends on the trace. */
static bool gather(struct rt_facts *facts, size_t count, struct rt_chunk *chunk)
{
    const struct retread_block *const *blocks = chunk->blocks;
    const struct rt_fact *known = facts->by_block.items;
    size_t known_count = facts->by_block.count;
    uint64_t sum = chunk->sums[0] = 0;

#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        uint32_t id = blocks[i]->id;
        uint64_t bits = RT_LIKELY(id < known_count) ? rt_load(&known[id], sizeof bits) : 0;
        if (RT_UNLIKELY(!bits)) {
            if (!rt_facts_learn(facts, blocks[i]))
                return false;
            known = facts->by_block.items;
            known_count = facts->by_block.count;
            bits = rt_load(&known[id], sizeof bits);
        }
        chunk->sums[i + 1] = sum += bits;
    }
    /* Facts of no function follow, so the last block ends a run. */
    for (size_t i = 1; i < RT_CHUNK_LOOK_AHEAD; i++)
        chunk->sums[count + i] = sum;
    return true;
}

RT_INLINE lanes two_facts(const uint64_t *sums)
{
    fact_pair before, after;
    memcpy(&before, sums, sizeof before);
    memcpy(&after, sums + 1, sizeof after);
    return (lanes)(after - before);
}

/* The first half of a fact that has only this flag. */
RT_INLINE uint32_t trait(enum rt_fact_flag flag)
{
    return rt_load(&(struct rt_fact){ .flags = flag }, sizeof(uint32_t));
}

/* All ones for each of four blocks that ends a run. */
RT_INLINE lanes find_ends(const uint64_t *sums)
{
    const lanes ending = { trait(RT_FACT_ENDS_RUN), UINT32_MAX, trait(RT_FACT_ENDS_RUN), UINT32_MAX };
    const lanes starting = { trait(RT_FACT_STARTS_RUN), UINT32_MAX, trait(RT_FACT_STARTS_RUN), UINT32_MAX };
    lanes low = (two_facts(sums) & ending) ^ (two_facts(sums + 1) & starting);
    lanes high = (two_facts(sums + 2) & ending) ^ (two_facts(sums + 3) & starting);

    return (lanes)((__builtin_shufflevector(low, high, 0, 2, 4, 6) |
                    __builtin_shufflevector(low, high, 1, 3, 5, 7)) != 0);
}

static void cut_into_runs(size_t count, struct rt_chunk *chunk)
{
    uint16_t *start = chunk->starts;

    *start++ = 0;
    for (size_t first = 0; first < count; first += WORD) {
        lanes found = { 0 }, bits = { 1, 2, 4, 8 };
        for (size_t i = first; i < RT_MIN(first + WORD, count); i += LANES, bits <<= LANES)
            found |= bits & find_ends(chunk->sums + i);
        for (uint32_t ends = found[0] | found[1] | found[2] | found[3]; ends; ends &= ends - 1)
            *start++ = first + 1 + __builtin_ctz(ends);
    }
    chunk->run_count = start - 1 - chunk->starts;
}

void rt_walk_blocks(struct rt_thread *thread, const struct retread_block *const *blocks, size_t count,
                    uint64_t bias, const struct rt_pace *pace)
{
    struct rt_walker *walker = thread->walker;
    struct rt_chunk chunk;

    chunk.bias = bias;
    chunk.pace = pace;
    for (size_t done = 0; done < count && !walker->failure; done += RT_CHUNK) {
        chunk.blocks = blocks + done;
        size_t size = RT_MIN(count - done, (size_t)RT_CHUNK);
        if (!rt_walker_has(walker, gather(&walker->facts, size, &chunk)))
            return;
        cut_into_runs(size, &chunk);
        if (walker->observer.walk_chunk)
            walker->observer.walk_chunk(thread, &chunk);
        else
            rt_walk_chunk(thread, &chunk, &walker->observer);
    }
}
