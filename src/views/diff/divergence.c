/* Follows two runs side by side, thread by thread, up to the first instruction in which they differ. */
#include "views/diff/divergence.h"

#include "base/error.h"
#include "flow/flow.h"
#include "views/diff/compared_code.h"
#include "views/traced_stack/traced_stack.h"

enum { LONGEST_INSTRUCTION_TEXT = 256 };

struct seen_block {
    const struct retread_block *block; /* NULL until it is seen */
    uint64_t runs;
    uint32_t module; /* see rt_compared_module_of() */
};

/* A position in the compared code of one thread. */
struct cursor {
    struct retread_flow *flow;
    const struct retread_record *record, *records_end;
    uint32_t next_block;               /* of the record */
    RT_ARRAY(struct seen_block) seen;  /* by id */
    const struct retread_block *block; /* NULL at the end */
    uint32_t module;
    unsigned index, within; /* the block's instructions and bytes that lie behind */
    uint64_t instructions, time;
    uint64_t gap_at; /* `compared` + 1 when it last met a gap */
};

/* Two threads. Blocks may be cut differently in the two, as by an interrupt, so instructions are compared. */
struct pair {
    const struct rt_compared_code *code;
    struct cursor cursors[RETREAD_SIDES];
    uint64_t compared;
    /* AFTER's last instruction that BEFORE has too. */
    const struct retread_block *last_block;
    unsigned last_index;
    uint64_t last_number;
};

static enum retread_status next_record(struct pair *pair, struct cursor *cursor, struct retread_error *error)
{
    size_t count;

    cursor->next_block = 0;
    if (!cursor->record || ++cursor->record == cursor->records_end) {
        do
            RT_TRY(retread_flow_next(cursor->flow, &cursor->record, &count, error));
        while (!count);
        cursor->records_end = cursor->record + count;
    }
    cursor->time = cursor->record->time;
    if (cursor->record->kind == RETREAD_RECORD_GAP || cursor->record->kind == RETREAD_RECORD_SNAPSHOT)
        cursor->gap_at = pair->compared + 1;
    return RETREAD_OK;
}

static enum retread_status next_block(struct pair *pair, struct cursor *cursor, struct retread_error *error)
{
    cursor->block = NULL;
    cursor->index = cursor->within = 0;
    for (;;) {
        while (!cursor->record || cursor->record->kind != RETREAD_RECORD_BLOCKS ||
               cursor->next_block == cursor->record->count) {
            enum retread_status status = next_record(pair, cursor, error);
            if (status != RETREAD_OK)
                return status == RETREAD_END ? RETREAD_OK : status;
        }
        const struct retread_block *block = cursor->record->blocks[cursor->next_block++];
        if (!RT_EXTEND(&cursor->seen, (size_t)block->id + 1))
            return rt_fail_memory(error);
        struct seen_block *seen = &cursor->seen.items[block->id];
        if (!seen->block)
            *seen = (struct seen_block){ block, .module = rt_compared_module_of(pair->code, block) };
        if (seen->module) {
            seen->runs++;
            cursor->block = block;
            cursor->module = seen->module;
            return RETREAD_OK;
        }
        cursor->instructions += block->instructions;
    }
}

RT_INLINE enum retread_status advance(struct pair *pair, struct cursor *cursor, unsigned instructions,
                                      struct retread_error *error)
{
    cursor->instructions += instructions;
    if (cursor->index + instructions == cursor->block->instructions)
        return next_block(pair, cursor, error);
    while (instructions--)
        cursor->within += cursor->block->lengths[cursor->index++];
    return RETREAD_OK;
}

static uint64_t offset_of(const struct cursor *cursor)
{
    return cursor->block->offset + cursor->within;
}

static enum retread_status follow(struct pair *pair, struct retread_error *error)
{
    struct cursor *before = &pair->cursors[RETREAD_BEFORE], *after = &pair->cursors[RETREAD_AFTER];

    RT_TRY(next_block(pair, before, error) ?: next_block(pair, after, error));
    while (before->block && after->block && before->module == after->module &&
           offset_of(before) == offset_of(after)) {
        unsigned same =
            RT_MIN(before->block->instructions - before->index, after->block->instructions - after->index);
        pair->compared += same;
        pair->last_block = after->block;
        pair->last_index = after->index + same - 1;
        pair->last_number = after->instructions + same - 1;
        RT_TRY(advance(pair, before, same, error) ?: advance(pair, after, same, error));
    }
    return RETREAD_OK;
}

static bool holds(const struct retread_block *block, const struct retread_block *other, uint64_t offset)
{
    return retread_block_binary(block) == retread_block_binary(other) && offset - block->offset < block->size;
}

static uint64_t count_occurrences(const struct pair *pair, uint64_t offset)
{
    const struct cursor *after = &pair->cursors[RETREAD_AFTER];
    uint64_t runs = 0;

    RT_EACH (seen, &after->seen)
        runs += seen->runs && holds(seen->block, pair->last_block, offset) ? seen->runs : 0;
    /* The block that comes next has been counted already. */
    return runs -
           (after->block && holds(after->block, pair->last_block, offset) && offset >= offset_of(after));
}

/* Where the first pair parted; its stack is found once all pairs have been followed. */
struct parting {
    struct retread_location last;
    uint64_t last_number;
};

static bool describe_last(struct retread_divergence *divergence, const struct pair *pair,
                          struct parting *parting)
{
    struct retread_divergence_result *result = &divergence->result;
    const struct retread_block *block = pair->last_block;
    char text[LONGEST_INSTRUCTION_TEXT] = "";
    unsigned within = 0;

    for (unsigned i = 0; i < pair->last_index; i++)
        within += block->lengths[i];
    *parting = (struct parting){ { retread_block_binary(block), block->offset + within }, pair->last_number };
    if (!rt_place_find(&divergence->places, parting->last.binary, parting->last.offset, &result->last))
        return false;
    result->branch = pair->last_index + 1 == block->instructions ? block->branch : RETREAD_BRANCH_NONE;
    result->occurrence = count_occurrences(pair, parting->last.offset);
    for (int side = 0; side < RETREAD_SIDES; side++)
        result->runs[side].taken = result->branch == RETREAD_BRANCH_CONDITIONAL &&
                                   pair->cursors[side].block &&
                                   offset_of(&pair->cursors[side]) != block->offset + block->size;
    retread_disassemble(retread_block_code(block) + within, block->lengths[pair->last_index],
                        result->last.address, block->mode, RETREAD_SYNTAX_INTEL, text, sizeof text, NULL);
    return (result->text = rt_arena_text(&divergence->arena, text, strlen(text)));
}

static bool describe(struct retread_divergence *divergence, const struct pair *pair,
                     const int32_t tids[RETREAD_SIDES], struct parting *parting)
{
    struct retread_divergence_result *result = &divergence->result;

    *result = (struct retread_divergence_result){ result->compared,
                                                  { result->threads[0], result->threads[1] },
                                                  result->parting_threads,
                                                  .has_last = pair->last_block };
    for (int side = 0; side < RETREAD_SIDES; side++) {
        const struct cursor *cursor = &pair->cursors[side];
        struct retread_divergent_run *run = &result->runs[side];
        *run =
            (struct retread_divergent_run){ tids[side], cursor->instructions, cursor->time, !cursor->block };
        result->follows_gap |= cursor->gap_at == pair->compared + 1;
        if (cursor->block && !rt_place_find(&divergence->places, retread_block_binary(cursor->block),
                                            offset_of(cursor), &run->next))
            return false;
    }
    return !pair->last_block || describe_last(divergence, pair, parting);
}

struct search {
    struct retread_divergence *divergence;
    struct retread_flow *flows[RETREAD_SIDES];
    struct rt_compared_code code;
    RT_ARRAY(int32_t) tids[RETREAD_SIDES];
    struct parting parting;
};

/* A flow of the thread's own reads only that thread's trace, and leaves the caller's gaps as they are. */
static enum retread_status open_thread(struct retread_flow *whole, const int32_t *tid,
                                       struct retread_flow **flow, struct retread_error *error)
{
    struct retread_flow_options options = rt_options_for_thread(whole, tid);
    return retread_flow_share(whole, &options, flow, error);
}

static enum retread_status compare_threads(struct search *search, size_t index, struct retread_error *error)
{
    struct retread_divergence_result *result = &search->divergence->result;
    const int32_t tids[] = { search->tids[RETREAD_BEFORE].items[index],
                             search->tids[RETREAD_AFTER].items[index] };
    struct pair pair = { &search->code };
    struct cursor *before = &pair.cursors[RETREAD_BEFORE], *after = &pair.cursors[RETREAD_AFTER];
    enum retread_status status =
        open_thread(search->flows[RETREAD_BEFORE], &tids[RETREAD_BEFORE], &before->flow, error)
            ?: open_thread(search->flows[RETREAD_AFTER], &tids[RETREAD_AFTER], &after->flow, error)
            ?: follow(&pair, error);

    result->compared += pair.compared;
    if (status == RETREAD_OK && (before->block || after->block) &&
        (!result->parting_threads++ || after->time < result->runs[RETREAD_AFTER].time) &&
        !describe(search->divergence, &pair, tids, &search->parting))
        status = rt_fail_memory(error);
    for (int side = 0; side < RETREAD_SIDES; side++) {
        retread_flow_close(pair.cursors[side].flow);
        RT_RELEASE(&pair.cursors[side].seen);
    }
    return status;
}

static enum retread_status find_stack(struct search *search, struct retread_error *error)
{
    struct retread_divergence *divergence = search->divergence;
    struct retread_flow *flow = NULL;
    enum retread_status status =
        open_thread(search->flows[RETREAD_AFTER], &divergence->result.runs[RETREAD_AFTER].tid, &flow, error)
            ?: rt_traced_stack_at(flow, search->parting.last_number, search->parting.last,
                                  &divergence->places, &divergence->arena, &divergence->result.stack, error);

    retread_flow_close(flow);
    return status;
}

static enum retread_status search_runs(struct search *search, struct retread_error *error)
{
    struct retread_divergence_result *result = &search->divergence->result;
    const struct retread_counts *counts[RETREAD_SIDES];

    for (int side = 0; side < RETREAD_SIDES; side++) {
        RT_TRY(retread_flow_count(search->flows[side], &counts[side], error));
        /* A raw stream does not say which thread ran. */
        result->threads[side] = counts[side]->tid_count ?: 1;
        for (size_t i = 0; i < result->threads[side]; i++)
            if (!RT_PUSH(&search->tids[side], counts[side]->tid_count ? counts[side]->tids[i] : -1))
                return rt_fail_memory(error);
    }
    RT_TRY(rt_compared_code_choose(&search->code, counts, error));
    for (size_t i = 0; i < RT_MIN(result->threads[RETREAD_BEFORE], result->threads[RETREAD_AFTER]); i++)
        RT_TRY(compare_threads(search, i, error));
    return result->has_last ? find_stack(search, error) : RETREAD_OK;
}

enum retread_status retread_divergence_find(struct retread_flow *before, struct retread_flow *after,
                                            const struct retread_divergence_options *options,
                                            struct retread_divergence **divergence,
                                            struct retread_error *error)
{
    struct retread_divergence_options ours;

    RT_REQUIRE(before && after && before != after && divergence, error);
    *divergence = NULL;
    RT_TRY(rt_copy_options(&ours, sizeof ours, options, error));
    for (size_t i = 0; i < ours.module_count; i++)
        RT_REQUIRE(ours.modules && ours.modules[i], error);

    struct search search = { calloc(1, sizeof *search.divergence), { before, after }, .code.options = &ours };
    if (!search.divergence)
        return rt_fail_memory(error);
    search.divergence->leaves_out_system_code = !ours.module_count;
    search.divergence->places.sources.folder = ours.source_folder;

    enum retread_status status = search_runs(&search, error);
    for (int side = 0; side < RETREAD_SIDES; side++) {
        status = retread_image_check(retread_recording_image(search.flows[side]->recording), error) ?: status;
        RT_RELEASE(&search.tids[side]);
    }
    rt_compared_code_release(&search.code);
    if (status == RETREAD_OK)
        *divergence = search.divergence;
    else
        retread_divergence_destroy(search.divergence);
    return status;
}

void retread_divergence_destroy(struct retread_divergence *divergence)
{
    if (!divergence)
        return;
    rt_places_release(&divergence->places);
    rt_arena_release(&divergence->arena);
    free(divergence);
}

const struct retread_divergence_result *retread_divergence_result(const struct retread_divergence *divergence)
{
    return divergence ? &divergence->result : NULL;
}
