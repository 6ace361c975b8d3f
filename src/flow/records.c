/* Hands out a flow's records in order: all of them, or those of its last instructions. */
#include "base/error.h"
#include "flow/chunk_records.h"
#include "flow/merge.h"

enum { RECORDS_IN_BATCH = 2048, BLOCKS_IN_BATCH = 1 << 14, MOST_HELD_CHUNKS = 16 };

struct rt_records {
    struct retread_flow *flow;
    struct rt_merge merge;
    enum retread_status status; /* of the merge, once it has ended */
    struct retread_error error;
    struct rt_map thread_times; /* by rt_thread_key() */
    RT_ARRAY(struct retread_record) batch;
    RT_ARRAY(struct rt_chunk *) held; /* the batch points into these */
    size_t batch_blocks;
    uint64_t first_chunk; /* the merge had begun so many before the batch */

    uint64_t skipped; /* instructions that are still to be left out */
    struct rt_code_writer writer;
};

static enum retread_status open_merge(struct retread_flow *flow, uint64_t last_chunks, struct rt_merge *merge,
                                      struct retread_error *error)
{
    struct rt_pipeline_setup setup = {
        .flow = flow,
        .decoding = { RT_MEMO_FOR_BLOCKS, .keeps_time = true },
        .choice = { RT_DIVIDED_BY_THREAD, flow->options.from, flow->options.until, last_chunks },
        .context = flow,
        .reduce = rt_chunk_make_records,
        .free_reduced = rt_chunk_free_records,
    };
    return rt_pipeline_open(&setup, &merge->pipeline, error);
}

static struct retread_record *records_of(const struct rt_merged_items *items)
{
    return ((struct rt_chunk_records *)items->chunk->reduced)->records.items;
}

static uint64_t instructions_in(const struct retread_record *record)
{
    uint64_t instructions = 0;

    for (size_t i = 0; record->kind == RETREAD_RECORD_BLOCKS && i < record->count; i++)
        instructions += record->blocks[i]->instructions;
    return instructions;
}

/* The last chunks of each stream. */
struct tail {
    uint64_t instructions;
    uint64_t certain; /* so many of the last ones come after everything that was left out */
    bool is_whole;
};

static enum retread_status measure_tail(struct retread_flow *flow, uint64_t last_chunks, struct tail *tail,
                                        struct retread_error *error)
{
    __attribute__((cleanup(rt_merge_release))) struct rt_merge merge = { 0 };
    rt_stream_ranges ranges = { 0 };
    struct rt_merged_items items;
    uint64_t horizon = 0;

    *tail = (struct tail){ .is_whole = true };
    RT_TRY(open_merge(flow, last_chunks, &merge, error));
    enum retread_status status =
        rt_pipeline_save_ranges(merge.pipeline, &ranges) ? RETREAD_OK : rt_fail_memory(error);
    RT_EACH (range, &ranges) {
        tail->is_whole &= !range->omits_start;
        horizon = range->omits_start ? RT_MAX(horizon, range->time) : horizon;
    }
    RT_RELEASE(&ranges);

    while (!status && !(status = rt_merge_next(&merge, &items, error))) {
        for (const struct retread_record *record = records_of(&items) + items.first;
             record < records_of(&items) + items.end; record++) {
            tail->instructions += instructions_in(record);
            tail->certain += record->time > horizon || !horizon ? instructions_in(record) : 0;
        }
    }
    return status == RETREAD_END ? RETREAD_OK : status;
}

/* Decodes ever more of the streams' ends, until they hold the instructions that are wanted. */
static enum retread_status find_last(struct rt_records *records, uint64_t *last_chunks,
                                     struct retread_error *error)
{
    uint64_t wanted = records->flow->options.last_instructions;
    struct tail tail = { 0 };

    for (*last_chunks = 1;; *last_chunks *= 4) {
        RT_TRY(measure_tail(records->flow, *last_chunks, &tail, error));
        if (tail.is_whole || tail.certain >= wanted)
            break;
    }
    records->skipped = tail.instructions - RT_MIN(wanted, tail.instructions);
    return RETREAD_OK;
}

/* A block of its own for all but the first instructions. NULL when memory runs out. */
static const struct retread_block *end_of_block(struct rt_records *records, const struct retread_block *block,
                                                unsigned skipped)
{
    unsigned kept = block->instructions - skipped;
    uint64_t offset = block->offset;

    for (unsigned i = 0; i < skipped; i++)
        offset += block->lengths[i];
    struct rt_block *end = rt_code_find(&records->writer, rt_block_of(block)->unit, offset, block->mode);
    if (end && end->shown.instructions > kept)
        end = rt_code_cut(&records->writer, end, kept);
    return end ? &end->shown : NULL;
}

/* Takes the instructions to be skipped off the record's start. False when memory runs out. */
static bool skip_start(struct rt_records *records, struct retread_record *record)
{
    const struct retread_block **blocks = (const struct retread_block **)record->blocks;

    for (; record->count && records->skipped >= (*blocks)->instructions; record->count--)
        records->skipped -= (*blocks++)->instructions;
    record->blocks = blocks;
    if (!record->count || !records->skipped)
        return true;
    *blocks = end_of_block(records, *blocks, records->skipped);
    records->skipped = 0;
    return *blocks;
}

static bool add_to_batch(struct rt_records *records, const struct rt_merged_items *items)
{
    struct retread_flow *flow = records->flow;
    struct retread_record *record = records_of(items) + items->first, *end = records_of(items) + items->end;
    uint64_t *thread_time = NULL;

    if (!records->held.count || records->held.items[records->held.count - 1] != items->chunk) {
        if (!RT_PUSH(&records->held, items->chunk))
            return false;
        items->chunk->references++;
    }
    if (!RT_RESERVE(&records->batch, records->batch.count + (end - record)))
        return false;
    for (; record < end; record++) {
        if (!thread_time || record->tid != record[-1].tid)
            thread_time =
                rt_map_insert(&records->thread_times, rt_thread_key(record->tid, items->chunk->stream));
        if (!thread_time)
            return false;
        record->time = *thread_time = RT_MAX(record->time, *thread_time);
        if (records->skipped && record->kind == RETREAD_RECORD_BLOCKS && !skip_start(records, record))
            return false;
        if (records->skipped || (record->kind == RETREAD_RECORD_BLOCKS && !record->count))
            continue;
        if (record->kind == RETREAD_RECORD_GAP && !rt_gap_groups_add(&flow->gaps, record->gap, 1))
            return false;
        records->batch_blocks += record->count;
        records->batch.items[records->batch.count++] = *record;
    }
    return true;
}

static void release_batch(struct rt_records *records)
{
    RT_EACH (chunk, &records->held)
        rt_pipeline_release(records->merge.pipeline, *chunk);
    records->held.count = records->batch.count = records->batch_blocks = 0;
}

static enum retread_status fill_batch(struct rt_records *records)
{
    struct rt_merged_items items;

    while (records->batch.count < RECORDS_IN_BATCH && records->batch_blocks < BLOCKS_IN_BATCH) {
        if (!records->batch.count)
            release_batch(records);
        else if (records->merge.chunks_begun - records->first_chunk > MOST_HELD_CHUNKS)
            break;
        RT_TRY(rt_merge_next(&records->merge, &items, &records->error));
        if (!add_to_batch(records, &items))
            return rt_fail_memory(&records->error);
    }
    return RETREAD_OK;
}

static enum retread_status start(struct rt_records *records, struct retread_flow *flow)
{
    uint64_t last_chunks = 0;

    records->flow = flow;
    records->writer.code = flow->code;
    if (flow->options.last_instructions)
        RT_TRY(find_last(records, &last_chunks, &records->error));
    return open_merge(flow, last_chunks, &records->merge, &records->error);
}

void rt_records_destroy(struct rt_records *records)
{
    if (!records)
        return;
    release_batch(records);
    rt_merge_release(&records->merge);
    rt_map_release(&records->thread_times);
    RT_RELEASE(&records->batch);
    RT_RELEASE(&records->held);
    free(records);
}

enum retread_status retread_flow_next(struct retread_flow *flow, const struct retread_record **records,
                                      size_t *count, struct retread_error *error)
{
    RT_REQUIRE(flow && records && count, error);
    *count = 0;
    if (!flow->records) {
        if (!(flow->records = calloc(1, sizeof *flow->records)))
            return rt_fail_memory(error);
        flow->records->status = start(flow->records, flow);
    }

    struct rt_records *own = flow->records;
    release_batch(own);
    own->first_chunk = own->merge.chunks_begun;
    own->status = own->status ?: fill_batch(own);
    if (own->batch.count) {
        flow->kept_something = true;
        *records = own->batch.items;
        *count = own->batch.count;
        return RETREAD_OK;
    }
    if (own->status != RETREAD_END && error)
        *error = own->error;
    return own->status;
}
