#include "callstack/block_weights.h"

#include "callstack/replay.h"

RT_INLINE bool add_to_block(struct rt_block_weights *weights, size_t id, struct rt_block_weight added)
{
    if (!RT_EXTEND(&weights->blocks, id + 1))
        return false;
    weights->blocks.items[id].runs += added.runs;
    weights->blocks.items[id].pace += added.pace;
    return true;
}

bool rt_block_weights_finish(struct rt_block_weights *weights)
{
    RT_EACH (weight, &weights->walks) {
        if (!weight->runs && !weight->pace)
            continue;
        const struct rt_walk *walk = rt_memo_walk_at_line(weights->memo, weight - weights->walks.items);
        for (size_t i = 0; i < walk->block_count; i++)
            if (!add_to_block(weights, rt_walk_exits(walk)[i] / 2, *weight))
                return false;
    }
    RT_RELEASE(&weights->walks);
    rt_memo_release(RT_TAKE(weights->memo));
    return true;
}

/* Time passes evenly from one anchor to the next. */
struct pacer {
    struct rt_code_clock clock;
    uint64_t time, pace;
    uint32_t until, end_position;
};

RT_INLINE void move_pacer(struct pacer *pacer, uint32_t position)
{
    uint64_t before = pacer->time;

    rt_code_time(&pacer->clock, position + 1);
    pacer->until = RT_MIN(pacer->clock.times.last_position, pacer->end_position);
    pacer->time = rt_code_time(&pacer->clock, pacer->until);
    pacer->pace = ((pacer->time - before) << RT_PACE_FRACTION_BITS) / (pacer->until - position);
}

/* Counts whole walks as long as they end before `until`, and gives the next one. NULL when memory runs out.
 */
RT_INLINE const struct rt_walk *const *add_walks(struct rt_block_weights *weights,
                                                 const struct rt_walk *const *walk, uint32_t *position,
                                                 uint32_t until, struct rt_block_weight added)
{
    const struct rt_walk *first_walk = weights->memo->first_walk;

    for (uint32_t end; (end = *position + (*walk)->instructions) < until; *position = end, walk++) {
        size_t line = rt_memo_line_of(first_walk, *walk);
        if (RT_UNLIKELY(line >= weights->walks.count) && !RT_EXTEND(&weights->walks, line + 1))
            return NULL;
        weights->walks.items[line].runs += added.runs;
        weights->walks.items[line].pace += added.pace;
    }
    return walk;
}

bool rt_block_weights_add(struct rt_block_weights *weights, const struct rt_item *item, bool keeps_time,
                          uint32_t *last_exit)
{
    const struct rt_item_code *code = &item->code;
    const struct rt_chunk *chunk = code->chunk;
    struct rt_memo *memo = chunk->memos.count == 1 ? chunk->memos.items[0] : NULL;
    struct pacer pacer = { { rt_interpolation_from(code->anchor), item->time, item->end_time },
                           item->time,
                           .until = keeps_time ? code->start.position : code->end_position,
                           .end_position = code->end_position };
    uint64_t runs = !code->is_uncounted;

    /* Changing memos is slow, so the few chunks that still come from an earlier one go block by block. */
    if (memo && weights->memo && memo->serial < weights->memo->serial)
        memo = NULL;
    if (memo && memo != weights->memo) {
        if (!rt_block_weights_finish(weights))
            return false;
        weights->memo = rt_memo_retain(memo);
    }
    const struct rt_walk *const *walk = &chunk->walks.items[code->start.run / RT_RUNS_A_WALK];
    size_t block = rt_chunk_run(chunk, code->start.run)->first_block + code->start.block;

    for (uint32_t position = code->start.position; position < code->end_position; walk++, block = 0) {
        if (memo && !block &&
            !(walk = add_walks(weights, walk, &position, pacer.until,
                               (struct rt_block_weight){ runs, pacer.pace })))
            return false;

        const uint32_t *exits = rt_walk_exits(*walk);
        const uint8_t *lengths = rt_walk_lengths(*walk);
        for (; block < (*walk)->block_count && position < code->end_position;
             position += lengths[block++] % RT_NEEDS_TRACE) {
            if (position >= pacer.until)
                move_pacer(&pacer, position);
            if (!add_to_block(weights, (*last_exit = exits[block]) / 2,
                              (struct rt_block_weight){ runs, pacer.pace }))
                return false;
        }
    }
    return true;
}

bool rt_block_weights_absorb(struct rt_block_weights *sum, const struct rt_block_weights *other)
{
    for (size_t id = other->blocks.count; id--;)
        if (!add_to_block(sum, id, other->blocks.items[id]))
            return false;
    return true;
}

void rt_block_weights_release(struct rt_block_weights *weights)
{
    RT_RELEASE(&weights->blocks);
    RT_RELEASE(&weights->walks);
    rt_memo_release(RT_TAKE(weights->memo));
}
