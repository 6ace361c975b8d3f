#include "views/report/weigher.h"

#include "flow/flow.h"

enum { FRACTION_BITS = 12, SLOT_BITS = 16 };

/* Integers, so that the sums do not depend on how the work was divided. */
struct block_weights {
    uint64_t runs;
    uint64_t pace; /* the sum, over its runs, of the time for each instruction, in fixed point */
};

struct run_weights {
    const struct rt_run *run;
    struct block_weights weights; /* that each of its blocks is owed */
};

struct rt_worker_weights {
    _Alignas(64) struct rt_weighed_paths paths;
    RT_ARRAY(struct block_weights) blocks; /* by id */
    /* Time outside the code belongs to the last instruction before it. The key is a function << 40 | an
     * offset. */
    struct rt_map waits;
    /* A run of blocks is counted as one, for as long as it keeps its slot. The memo keeps those runs alive.
     */
    struct rt_memo *memo;
    struct run_weights *slots;
};

RT_INLINE uint32_t descend(struct rt_worker_weights *own, struct rt_replay *replay, uint32_t node,
                           uint32_t function)
{
    node = rt_weighed_paths_child(&own->paths, node, function);
    replay->out_of_memory |= !node;
    return node;
}

RT_INLINE uint32_t node_of(const struct rt_replay *replay, const struct rt_open_frame *frame)
{
    return rt_replay_depth(replay, frame) ? frame->notes[0] : 0;
}

RT_INLINE void carry_in(void *own, struct rt_replay *replay, const struct rt_moment *now)
{
    now->top->notes[0] = descend(own, replay, node_of(replay, now->top - 1), now->top->function);
}

RT_INLINE void enter(void *view, struct rt_replay *replay, const struct rt_moment *now)
{
    struct rt_worker_weights *own = view;

    carry_in(own, replay, now);
    own->paths.nodes.items[now->top->notes[0]].calls += rt_open_frame_is_call(now->top);
}

/* A stub, a cold part without a parent, or a gap is a path of its own below the top frame. */
RT_INLINE void charge(struct rt_worker_weights *own, struct rt_replay *replay,
                      const struct rt_open_frame *top, uint32_t function, uint64_t instructions,
                      uint64_t time)
{
    uint32_t node = RT_LIKELY(function == top->function)
                        ? top->notes[0]
                        : descend(own, replay, node_of(replay, top), function);

    own->paths.nodes.items[node].self[RT_BY_INSTRUCTIONS] += instructions;
    own->paths.nodes.items[node].self[RT_BY_TIME] += time;
}

static void charge_each_instruction(struct rt_worker_weights *own, struct rt_replay *replay,
                                    struct rt_moment now, struct rt_span span)
{
    struct rt_code_clock clock = *span.clock;
    uint64_t time = now.time - span.time;

    for (struct rt_chunk_place place = span.start; place.position < span.end_position;) {
        uint32_t position = place.position;
        const struct retread_block *block =
            rt_block_of_exit(replay->code, rt_chunk_next_block(span.chunk, &place));
        for (uint64_t i = 0, offset = block->offset; i < block->instructions; offset += block->lengths[i++]) {
            const struct rt_extent *extent =
                rt_functions_find(replay->functions, retread_block_binary(block), offset);
            uint64_t start = time;
            time = rt_code_time(&clock, ++position);
            replay->out_of_memory |= !extent;
            if (extent)
                charge(own, replay, now.top, extent->function, !!span.instructions, time - start);
        }
    }
}

RT_INLINE void add_span(void *own, struct rt_replay *replay, const struct rt_moment *now,
                        const struct rt_span *span)
{
    if (RT_UNLIKELY(span->straddles))
        charge_each_instruction(own, replay, *now, *span);
    else if (span->kind == RT_SPAN_CODE || span->time)
        charge(own, replay, now->top, span->function, span->instructions, span->time);
}

RT_INLINE bool add_to_blocks(struct rt_worker_weights *own, const uint32_t *exits, size_t count,
                             struct block_weights added)
{
    for (size_t i = 0; i < count; i++) {
        size_t id = exits[i] / 2;
        if (!RT_EXTEND(&own->blocks, id + 1))
            return false;
        own->blocks.items[id].runs += added.runs;
        own->blocks.items[id].pace += added.pace;
    }
    return true;
}

static bool empty_slot(struct rt_worker_weights *own, struct run_weights *slot)
{
    size_t count = 0;
    const uint32_t *exits = slot->run ? rt_run_exits(slot->run, &count) : NULL;
    bool fits = add_to_blocks(own, exits, count, slot->weights);

    *slot = (struct run_weights){ 0 };
    return fits;
}

/* Empties the slots, and from then on lets them hold the runs of `memo`, which may be NULL. */
static bool change_memo(struct rt_worker_weights *own, struct rt_memo *memo)
{
    bool fits = true;

    for (size_t i = 0; own->memo && i < 1 << SLOT_BITS; i++)
        fits &= empty_slot(own, &own->slots[i]);
    rt_memo_release(own->memo);
    own->memo = memo ? rt_memo_retain(memo) : NULL;
    return fits;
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
    pacer->pace = ((pacer->time - before) << FRACTION_BITS) / (pacer->until - position);
}

/* Also gives the last block's exit id. */
static bool add_blocks(struct rt_worker_weights *own, const struct rt_item *item, uint32_t *last_exit)
{
    const struct rt_item_code *code = &item->code;
    const struct rt_run *const *run = code->chunk->runs.items + code->start.run;
    struct rt_memo *memo = code->chunk->memos.count == 1 ? code->chunk->memos.items[0] : NULL;
    uint32_t position = code->start.position;
    struct pacer pacer = { { rt_interpolation_from(code->anchor), item->time, item->end_time },
                           item->time,
                           0,
                           position,
                           code->end_position };
    uint64_t runs = !code->is_uncounted;

    if (memo != own->memo && !change_memo(own, memo))
        return false;
    for (size_t first = code->start.block; position < code->end_position; first = 0, run++) {
        if (RT_UNLIKELY(position >= pacer.until))
            move_pacer(&pacer, position);
        uint32_t end = position + (*run)->instructions;
        if (RT_LIKELY(end <= pacer.until && end < code->end_position && !first && memo)) {
            struct run_weights *slot = &own->slots[rt_hash((uintptr_t)*run) >> (64 - SLOT_BITS)];
            if (RT_UNLIKELY(slot->run != *run) && !empty_slot(own, slot))
                return false;
            *slot =
                (struct run_weights){ *run, { slot->weights.runs + runs, slot->weights.pace + pacer.pace } };
            position = end;
            continue;
        }
        size_t count;
        const uint32_t *exits = rt_run_exits(*run, &count);
        const uint8_t *lengths = rt_walk_lengths(rt_walk_of_run(*run)) + (*run)->first_block;
        for (size_t i = first; i < count && position < code->end_position;
             position += lengths[i++] & ~RT_NEEDS_TRACE) {
            if (position >= pacer.until)
                move_pacer(&pacer, position);
            if (!add_to_blocks(own, &exits[i], 1, (struct block_weights){ runs, pacer.pace }))
                return false;
            *last_exit = exits[i];
        }
    }
    return true;
}

static bool add_wait(struct rt_worker_weights *own, const struct rt_item *item, uint64_t offset)
{
    uint64_t *time =
        rt_map_insert(&own->waits, (uint64_t)item->idle.function << 40 | (offset & ((1ULL << 40) - 1)));

    if (time)
        *time += item->end_time - item->time;
    return time;
}

static bool add_code(struct rt_worker_weights *own, const struct rt_replay *replay,
                     const struct rt_batch_part *part)
{
    uint64_t site = 0;

    RT_EACH (item, &part->items) {
        uint32_t exit = 0;
        if (item->kind == RT_ITEM_ENTER && item->is_carried)
            site = item->frame.site;
        if (item->kind == RT_ITEM_IDLE && item->idle.kind != RT_SPAN_GAP && !add_wait(own, item, site))
            return false;
        if (item->kind != RT_ITEM_CODE || item->code.start.position >= item->code.end_position)
            continue;
        if (!add_blocks(own, item, &exit))
            return false;
        const struct retread_block *last = rt_block_of_exit(replay->code, exit);
        site = last->offset + last->size - last->lengths[last->instructions - 1];
    }
    return true;
}

static bool weigh_batch(void *context, struct rt_replay *replay, const struct rt_batch *batch, void **result)
{
    static const struct rt_replay_hooks hooks = { carry_in, enter, .span = add_span, .needs_time = true };
    struct rt_worker_weights *own = &((struct rt_weigher *)context)->workers[replay->worker];

    (void)result;
    if (!(own->slots = own->slots ?: calloc(1 << SLOT_BITS, sizeof *own->slots)))
        return false;
    for (size_t i = 0; i < batch->part_count; i++)
        if (!add_code(own, replay, &batch->parts.items[i]))
            return false;
    return rt_weighed_paths_start(&own->paths) && rt_replay_batch(replay, batch, &hooks, own);
}

static void forget(void *context)
{
    const struct rt_weigher *weigher = context;

    for (size_t i = 0; i < weigher->worker_count; i++) {
        rt_weighed_paths_release(&weigher->workers[i].paths);
        RT_RELEASE(&weigher->workers[i].blocks);
        rt_map_release(&weigher->workers[i].waits);
        rt_memo_release(weigher->workers[i].memo);
        free(weigher->workers[i].slots);
        weigher->workers[i] = (struct rt_worker_weights){ 0 };
    }
}

bool rt_weigher_open(struct rt_weigher *weigher, const struct retread_flow *flow, struct rt_view *view)
{
    size_t count = rt_pass_workers(flow);

    if (!(weigher->workers =
              aligned_alloc(_Alignof(struct rt_worker_weights), count * sizeof *weigher->workers)))
        return false;
    memset(weigher->workers, 0, count * sizeof *weigher->workers);
    weigher->worker_count = count;
    *view = (struct rt_view){ weigher, weigh_batch, .start_over = forget };
    return true;
}

static bool merge(struct rt_worker_weights *sum, const struct rt_worker_weights *other)
{
    if (!RT_EXTEND(&sum->blocks, other->blocks.count))
        return false;
    for (size_t id = 0; id < other->blocks.count; id++) {
        sum->blocks.items[id].runs += other->blocks.items[id].runs;
        sum->blocks.items[id].pace += other->blocks.items[id].pace;
    }
    return rt_weighed_paths_add(&sum->paths, &other->paths, UINT32_MAX);
}

static bool list_waits(const struct rt_map *waits, const struct rt_functions *functions,
                       struct rt_report_profile *profile)
{
    const struct rt_map_entry *wait;

    for (size_t cursor = 0; (wait = rt_map_next(waits, &cursor));) {
        const struct rt_function *function = functions->by_id.items[wait->key >> 40];
        struct rt_weighed_code code = { function ? function->shown.binary : NULL,
                                        wait->key & ((1ULL << 40) - 1), .self[RT_BY_TIME] = wait->value };
        if (!RT_PUSH(&profile->code, code))
            return false;
    }
    return true;
}

bool rt_weigher_finish(struct rt_weigher *weigher, struct retread_flow *flow,
                       struct rt_report_profile *profile)
{
    struct rt_functions *functions = rt_pass_functions(flow);
    struct rt_worker_weights *sum = weigher->workers;

    for (size_t i = 0; i < weigher->worker_count; i++)
        if (!functions || !change_memo(&weigher->workers[i], NULL) ||
            (i && !merge(sum, &weigher->workers[i])) ||
            !list_waits(&weigher->workers[i].waits, functions, profile))
            return false;
    RT_EACH (weights, &sum->blocks) {
        if (!weights->runs && !weights->pace)
            continue;
        const struct retread_block *block = rt_block_of_exit(flow->code, 2 * (weights - sum->blocks.items));
        struct rt_weighed_code code = { retread_block_binary(block),
                                        block->offset,
                                        block,
                                        { weights->runs * block->instructions,
                                          (weights->pace * block->instructions + (1 << FRACTION_BITS) / 2) >>
                                              FRACTION_BITS } };
        if (!RT_PUSH(&profile->code, code))
            return false;
    }
    profile->is_timed = retread_flow_is_timed(flow);
    profile->paths = sum->paths;
    sum->paths = (struct rt_weighed_paths){ 0 };
    return true;
}

void rt_weigher_close(struct rt_weigher *weigher)
{
    forget(weigher);
    free(weigher->workers);
}
