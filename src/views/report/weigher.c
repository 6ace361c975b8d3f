#include "views/report/weigher.h"

#include "callstack/block_weights.h"
#include "callstack/plain_code.h"
#include "flow/flow.h"

struct rt_worker_weights {
    _Alignas(64) struct rt_weighed_paths paths;
    struct rt_block_weights code;
    /* Time outside the code belongs to the last instruction before it. The key is a function << 40 | an
     * offset. */
    struct rt_map waits;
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
    struct rt_code_clock clock = rt_span_clock(&span);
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
    else if (span->end_position > span->start.position || span->time)
        charge(own, replay, now->top, span->function, span->instructions, span->time);
}

/* In plain code, a call's weights are taken from its caller's own when it ends. */
struct plain_state {
    struct rt_worker_weights *own;
    struct rt_replay *replay;
};

RT_INLINE void move_weights(struct rt_weighed_path *from, struct rt_weighed_path *to,
                            struct rt_plain_moment start, struct rt_plain_moment end)
{
    for (size_t weight = 0; weight < RT_WEIGHTS; weight++) {
        uint64_t moved =
            rt_plain_weight(end, weight == RT_BY_TIME) - rt_plain_weight(start, weight == RT_BY_TIME);
        from->self[weight] -= moved;
        to->self[weight] += moved;
    }
}

RT_INLINE void enter_plainly(void *context, struct rt_open_frame *frame, const struct rt_stack_op *op,
                             struct rt_plain_moment now)
{
    const struct plain_state *state = context;

    frame->notes[0] = descend(state->own, state->replay, frame[-1].notes[0], op->function);
    frame->start_instructions = now.position;
    frame->start_time = now.time;
}

RT_INLINE void leave_plainly(void *context, struct rt_open_frame *frame, struct rt_plain_moment now)
{
    struct rt_weighed_path *nodes = ((struct plain_state *)context)->own->paths.nodes.items;

    nodes[frame->notes[0]].calls++;
    move_weights(&nodes[frame[-1].notes[0]], &nodes[frame->notes[0]],
                 (struct rt_plain_moment){ frame->start_instructions, frame->start_time }, now);
}

RT_INLINE void run_in_plainly(void *context, struct rt_open_frame *top, const struct rt_stack_op *next,
                              uint32_t function, struct rt_plain_moment from, struct rt_plain_moment until)
{
    const struct plain_state *state = context;
    uint32_t node = descend(state->own, state->replay, top->notes[0], function);
    struct rt_weighed_path *nodes = state->own->paths.nodes.items;

    (void)next;
    move_weights(&nodes[top->notes[0]], &nodes[node], from, until);
}

RT_NOINLINE void weigh_plain_code(void *own, struct rt_replay *replay, struct rt_open_frame *top,
                                  const struct rt_item *item)
{
    static const struct rt_plain_hooks hooks = { enter_plainly, leave_plainly, run_in_plainly };

    charge(own, replay, top, top->function, item->code.end_position - item->code.start.position,
           item->end_time - item->time);
    rt_replay_plain_code(top, item, &hooks, &(struct plain_state){ own, replay }, true);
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
        if (!rt_block_weights_add(&own->code, item, true, &exit))
            return false;
        const struct retread_block *last = rt_block_of_exit(replay->code, exit);
        site = last->offset + last->size - last->lengths[last->instructions - 1];
    }
    return true;
}

static bool weigh_batch(void *context, struct rt_replay *replay, const struct rt_batch *batch, void **result)
{
    static const struct rt_replay_hooks hooks = { carry_in, enter, .span = add_span,
                                                  .plain_code = weigh_plain_code, .needs_time = true };
    struct rt_worker_weights *own = &((struct rt_weigher *)context)->workers[replay->worker];

    (void)result;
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
        rt_block_weights_release(&weigher->workers[i].code);
        rt_map_release(&weigher->workers[i].waits);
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
    return rt_block_weights_absorb(&sum->code, &other->code) &&
           rt_weighed_paths_add(&sum->paths, &other->paths, UINT32_MAX);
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
        if (!functions || !rt_block_weights_finish(&weigher->workers[i].code) ||
            (i && !merge(sum, &weigher->workers[i])) ||
            !list_waits(&weigher->workers[i].waits, functions, profile))
            return false;
    RT_EACH (weights, &sum->code.blocks) {
        if (!weights->runs && !weights->pace)
            continue;
        const struct retread_block *block =
            rt_block_of_exit(flow->code, 2 * (weights - sum->code.blocks.items));
        struct rt_weighed_code code = { retread_block_binary(block),
                                        block->offset,
                                        block,
                                        { weights->runs * block->instructions,
                                          (weights->pace * block->instructions +
                                           (1 << RT_PACE_FRACTION_BITS) / 2) >>
                                              RT_PACE_FRACTION_BITS } };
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
