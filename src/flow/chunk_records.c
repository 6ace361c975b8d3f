#include "flow/chunk_records.h"

struct maker {
    const struct retread_flow *flow;
    struct rt_chunk *chunk;
    struct rt_chunk_records *made;
    const struct rt_placement *placement;
};

struct retread_record rt_record_of_mark(const struct retread_flow *flow, const struct rt_chunk *chunk,
                                        const struct rt_mark *mark)
{
    static const uint8_t kinds[] = { [RT_MARK_CONTEXT] = RETREAD_RECORD_BLOCKS,
                                     [RT_MARK_EVENT] = RETREAD_RECORD_EVENT,
                                     [RT_MARK_GAP] = RETREAD_RECORD_GAP,
                                     [RT_MARK_SNAPSHOT] = RETREAD_RECORD_SNAPSHOT,
                                     [RT_MARK_END] = RETREAD_RECORD_BLOCKS };
    struct retread_record record = {
        .kind = kinds[mark->kind],
        .flags = mark->flags & (RETREAD_RECORD_TIMED | RETREAD_RECORD_SPECULATIVE),
        .cpu = retread_recording_stretch(flow->recording, chunk->stretch)->cpu,
        .pid = mark->pid,
        .tid = mark->tid,
        .time = mark->packet_time,
    };

    if (mark->kind == RT_MARK_EVENT)
        record.event = &mark->event;
    else if (mark->kind == RT_MARK_GAP)
        record.gap = &mark->gap;
    return record;
}

static bool add_record(struct maker *maker, struct retread_record record, bool after_idle)
{
    return RT_PUSH(&maker->made->records, record) &&
           RT_PUSH(&maker->chunk->order, rt_order_key(record.time, after_idle));
}

/* Copies blocks from the place on, up to `position`, `end_run`, or a walk of another range. */
static bool copy_blocks(struct maker *maker, struct rt_chunk_place *place, uint32_t position,
                        uint32_t end_run)
{
    const struct rt_chunk *chunk = maker->chunk;
    const struct rt_code *code = maker->flow->code;
    __auto_type blocks = &maker->made->blocks;

    for (uint32_t range = chunk->walks.items[place->run / RT_RUNS_A_WALK]->range;
         place->position < position && place->run < end_run &&
         chunk->walks.items[place->run / RT_RUNS_A_WALK]->range == range;) {
        const struct rt_run *run = rt_chunk_run(chunk, place->run);
        if (!RT_RESERVE(blocks, blocks->count + RT_WALK_MOST_BLOCKS))
            return false;
        if (place->block || place->position + run->instructions > position) {
            blocks->items[blocks->count++] = rt_block_of_exit(code, rt_chunk_next_block(chunk, place));
            continue;
        }
        size_t count;
        const uint32_t *exits = rt_run_exits(run, &count);
        const struct retread_block **copy = blocks->items + blocks->count;
        for (size_t i = 0; i < count; i++)
            copy[i] = rt_block_of_exit(code, exits[i]);
        blocks->count += count;
        place->position += run->instructions;
        place->run = rt_run_after(chunk, place->run);
    }
    return true;
}

/* One record ends where the listed time or the placement changes. */
static bool add_code(struct maker *maker, const struct rt_mark *mark)
{
    const struct rt_chunk *chunk = maker->chunk;
    const struct rt_anchor *anchor = &chunk->anchors.items[mark->anchor + 1];
    const struct rt_anchor *last_anchor = &chunk->anchors.items[mark[1].anchor];
    const struct rt_placement *last_placement = chunk->placements.items + chunk->placements.count - 1;
    struct rt_chunk_place place = rt_chunk_place_at(chunk, mark, maker->flow->options.from);
    uint32_t end = rt_chunk_place_at(chunk, mark, rt_flow_until(maker->flow)).position;
    struct retread_record record = rt_record_of_mark(maker->flow, chunk, mark);

    record.kind = RETREAD_RECORD_BLOCKS;
    record.blocks = NULL;
    while (place.position < end) {
        for (; anchor < last_anchor && anchor->listed_from <= place.position; anchor++)
            record.time = anchor->time;
        while (maker->placement < last_placement && maker->placement[1].walk <= place.run / RT_RUNS_A_WALK)
            maker->placement++;
        record.bias = rt_bias_from(maker->placement, chunk->walks.items[place.run / RT_RUNS_A_WALK]);

        size_t before = maker->made->blocks.count;
        if (!copy_blocks(maker, &place, anchor < last_anchor ? RT_MIN(anchor->listed_from, end) : end,
                         maker->placement < last_placement ? maker->placement[1].walk * RT_RUNS_A_WALK
                                                           : UINT32_MAX))
            return false;
        record.count = maker->made->blocks.count - before;
        if (!add_record(maker, record, false))
            return false;
    }
    return true;
}

static bool is_wanted(const struct retread_flow *flow, const struct rt_mark *mark)
{
    return !(mark->flags & RT_MARK_FOREIGN) && rt_shard_plan_owns(&flow->shard_plan, mark->tid);
}

bool rt_chunk_make_records(void *flow, struct rt_chunk *chunk, struct rt_chunk_decoder *decoder,
                           size_t worker)
{
    (void)worker;
    struct rt_chunk_records *made = chunk->reduced = chunk->reduced ?: calloc(1, sizeof *made);
    struct maker maker = { flow, chunk, made, chunk->placements.items };

    (void)decoder;
    if (!made)
        return false;
    made->records.count = made->blocks.count = 0;
    for (const struct rt_mark *mark = chunk->marks.items; mark->kind != RT_MARK_END; mark++) {
        if (!is_wanted(flow, mark))
            continue;
        if (mark->kind != RT_MARK_CONTEXT && rt_flow_keeps_time(flow, mark->time) &&
            !add_record(&maker, rt_record_of_mark(flow, chunk, mark), mark->flags & RT_MARK_AFTER_IDLE))
            return false;
        if (mark[1].position > mark->position && !add_code(&maker, mark))
            return false;
    }

    /* The array of blocks has stopped moving. */
    const struct retread_block **blocks = made->blocks.items;
    RT_EACH (record, &made->records) {
        if (record->kind == RETREAD_RECORD_BLOCKS) {
            record->blocks = blocks;
            blocks += record->count;
        }
    }
    return true;
}

void rt_chunk_free_records(void *records)
{
    struct rt_chunk_records *made = records;

    RT_RELEASE(&made->records);
    RT_RELEASE(&made->blocks);
    free(made);
}
