/* The calls from each source line to each function, with the instructions that they ran. It keeps no paths.
 */
#include "callstack/plain_code.h"
#include "views/profile/collector.h"

/* What a frame's notes hold. */
struct place {
    const struct rt_run *run; /* of its own code, that ran last; NULL if `site` is more recent */
    uint32_t site;
    uint32_t edge; /* that leads to it; 0 for an outermost frame */
} __attribute__((may_alias));

RT_INLINE struct place *place_of(struct rt_open_frame *frame)
{
    return (struct place *)frame->notes;
}

static uint32_t site_of(struct rt_profile_part *part, const struct rt_replay *replay,
                        struct rt_open_frame *frame)
{
    const struct place *place = place_of(frame);

    if (place->run)
        return rt_site_at(&part->sites, frame->function, rt_run_last_offset(replay->code, place->run));
    return place->site
               ?: rt_site_at(&part->sites, frame->function,
                             frame->joined ? frame->joined->site : frame->offset);
}

/* 0 when memory runs out. */
static uint32_t edge_to(struct rt_profile_part *part, struct rt_replay *replay, struct rt_open_frame *caller,
                        uint32_t callee)
{
    const struct rt_sites *sites = &part->sites;
    uint32_t from = caller->function && callee ? site_of(part, replay, caller) : 0, edge = 0;

    if (callee && (from || !caller->function))
        edge = rt_profile_edge(sites->profile, from ? sites->by_id.items[from].row : RETREAD_NO_PARENT,
                               sites->by_id.items[callee].row);
    replay->out_of_memory |= !edge;
    return edge;
}

static uint32_t find_edge(struct rt_profile_part *part, struct rt_replay *replay, struct rt_open_frame *frame)
{
    return edge_to(part, replay, frame - 1, site_of(part, replay, frame));
}

/* The cache's entry for an edge from a run to code at this offset. Its `edge` is 0 if that is not known. */
RT_INLINE struct rt_known_edge *known_edge(struct rt_profile_part *part, const struct rt_run *call,
                                           uint64_t offset, uint32_t function)
{
    uint64_t from = (uint64_t)call->last_block << 32 | call->function, to = offset << 32 | function;
    struct rt_known_edge *known = &part->known_edges[rt_hash(from + to * 31) >> (64 - RT_KNOWN_EDGE_BITS)];

    if (RT_UNLIKELY(known->from != from || known->to != to))
        *known = (struct rt_known_edge){ from, to };
    return known;
}

RT_INLINE uint32_t edge_of(struct rt_profile_part *part, struct rt_replay *replay,
                           struct rt_open_frame *frame)
{
    const struct rt_run *call = place_of(frame - 1)->run;

    if (RT_UNLIKELY(!call || frame->joined))
        return find_edge(part, replay, frame);

    struct rt_known_edge *known = known_edge(part, call, frame->offset, frame->function);
    if (RT_UNLIKELY(!known->edge))
        known->edge = find_edge(part, replay, frame);
    return known->edge;
}

RT_INLINE void open_frame(struct rt_profile_part *part, struct rt_replay *replay, const struct rt_moment *now,
                          bool is_new)
{
    struct place *place = place_of(now->top);

    *place = (struct place){ 0 };
    place->edge = edge_of(part, replay, now->top);

    struct rt_call_edge *edge = &part->sites.profile->edges.items[place->edge];
    edge->calls += is_new && rt_open_frame_is_call(now->top);
    edge->total -= now->instructions;
}

RT_INLINE void carry_in(void *part, struct rt_replay *replay, const struct rt_moment *now)
{
    open_frame(part, replay, now, false);
}

RT_INLINE void enter(void *part, struct rt_replay *replay, const struct rt_moment *now)
{
    open_frame(part, replay, now, true);
}

RT_INLINE void leave(void *part, struct rt_replay *replay, const struct rt_moment *now)
{
    (void)replay;
    ((struct rt_profile_part *)part)->sites.profile->edges.items[place_of(now->top)->edge].total +=
        now->instructions;
}

/* Code of another function, such as a PLT entry, counts as called from where the frame is. */
static void charge(struct rt_profile_part *part, struct rt_replay *replay, struct rt_open_frame *top,
                   struct rt_piece piece, uint64_t weight)
{
    if (piece.function == top->function) {
        place_of(top)->run = NULL;
        place_of(top)->site = piece.site;
    } else {
        uint32_t edge = edge_to(part, replay, top, piece.site);
        part->sites.profile->edges.items[edge].total += weight;
    }
}

static void charge_pieces(struct rt_profile_part *part, struct rt_replay *replay, struct rt_moment now,
                          struct rt_span span)
{
    rt_profile_each_piece(part, replay, &now, &span, false, charge);
}

RT_INLINE void take_span(void *context, struct rt_replay *replay, const struct rt_moment *now,
                         const struct rt_span *span)
{
    struct rt_profile_part *part = context;

    if (span->kind != RT_SPAN_CODE || span->end_position == span->start.position)
        return;
    const struct rt_chunk *chunk = span->chunk;
    const struct rt_run *call = place_of(now->top)->run;
    if (RT_LIKELY(span->function == now->top->function && !span->straddles && span->end_run)) {
        place_of(now->top)->run = rt_chunk_run(chunk, rt_run_before(chunk, span->end_run));
        return;
    }
    if (!call || span->straddles || span->end_run != rt_run_after(chunk, span->start.run) ||
        span->start.block) {
        charge_pieces(part, replay, *now, *span);
        return;
    }
    /* A stub is almost as common as a call, so its edge is remembered like a call's. */
    const struct rt_run *stub = rt_chunk_run(chunk, span->start.run);
    struct rt_known_edge *known = known_edge(part, call, stub->start, stub->function);
    if (!known->edge)
        known->edge = edge_to(part, replay, now->top,
                              rt_site_at(&part->sites, stub->function, rt_run_offset(replay->code, stub)));
    part->sites.profile->edges.items[known->edge].total += span->instructions;
}

struct plain_state {
    struct rt_profile_part *part;
    struct rt_replay *replay;
    const struct rt_item_code *code;
};

/* The code before an operation, which may be the item's `end_op`. */
RT_INLINE struct rt_span span_before(const struct rt_item_code *code, const struct rt_stack_op *op)
{
    bool is_first = op == code->first_op, is_last = op == code->end_op;
    struct rt_span span = { RT_SPAN_CODE,
                            is_first ? code->function : op[-1].function,
                            .chunk = code->chunk,
                            .start = is_first ? code->start
                                              : (struct rt_chunk_place){ op[-1].position, op[-1].run },
                            .end_position = is_last ? code->end_position : op->position,
                            .end_run = is_last ? code->end_run : op->run };

    span.instructions = span.end_position - span.start.position;
    return span;
}

RT_INLINE void note_own_code(const struct rt_item_code *code, struct rt_open_frame *top,
                             const struct rt_stack_op *next)
{
    struct rt_span span = span_before(code, next);

    if (RT_LIKELY(span.function == top->function && span.instructions))
        place_of(top)->run = rt_chunk_run(span.chunk, rt_run_before(span.chunk, span.end_run));
}

RT_INLINE void enter_plainly(void *context, struct rt_open_frame *frame, const struct rt_stack_op *op,
                             struct rt_plain_moment now)
{
    const struct plain_state *state = context;

    note_own_code(state->code, frame - 1, op);
    frame->offset = rt_run_offset(state->replay->code, rt_chunk_run(state->code->chunk, op->run));
    frame->joined = NULL;
    frame->start_instructions = now.position;
    *place_of(frame) = (struct place){ 0 };
    place_of(frame)->edge = edge_of(state->part, state->replay, frame);
}

RT_INLINE void leave_plainly(void *context, struct rt_open_frame *frame, struct rt_plain_moment now)
{
    struct rt_call_edge *edge =
        &((struct plain_state *)context)->part->sites.profile->edges.items[place_of(frame)->edge];

    edge->calls++;
    edge->total += now.position - frame->start_instructions;
}

RT_INLINE void run_in_plainly(void *context, struct rt_open_frame *top, const struct rt_stack_op *next,
                              uint32_t function, struct rt_plain_moment from, struct rt_plain_moment until)
{
    const struct plain_state *state = context;
    struct rt_span span = span_before(state->code, next);

    (void)function, (void)from, (void)until;
    if (next > state->code->first_op && next[-1].kind != RT_OP_LEAVE)
        note_own_code(state->code, top, next - 1);
    take_span(state->part, state->replay, &(struct rt_moment){ top }, &span);
}

RT_NOINLINE void take_plain_code(void *part, struct rt_replay *replay, struct rt_open_frame *top,
                                 const struct rt_item *item)
{
    static const struct rt_plain_hooks hooks = { enter_plainly, leave_plainly, run_in_plainly };

    rt_replay_plain_code(top, item, &hooks, &(struct plain_state){ part, replay, &item->code }, false);
    note_own_code(&item->code, top, item->code.end_op);
}

static bool count_blocks(struct rt_profile_part *part, const struct rt_batch *batch)
{
    uint32_t last_exit;

    for (size_t i = 0; i < batch->part_count; i++)
        RT_EACH (item, &batch->parts.items[i].items)
            if (item->kind == RT_ITEM_CODE && item->code.start.position < item->code.end_position &&
                !rt_block_weights_add(&part->blocks, item, false, &last_exit))
                return false;
    return true;
}

bool rt_profile_add_blocks(struct rt_profile_part *part, const struct rt_code *code)
{
    if (!rt_block_weights_finish(&part->blocks))
        return false;
    RT_EACH (weight, &part->blocks.blocks)
        if (weight->runs &&
            !rt_sites_add_block(&part->sites, &rt_code_block(code, weight - part->blocks.blocks.items)->shown,
                                weight->runs))
            return false;
    return true;
}

bool rt_profile_replay_call_graph(struct rt_profile_part *part, struct rt_replay *replay,
                                  const struct rt_batch *batch)
{
    static const struct rt_replay_hooks hooks = {
        carry_in, enter, leave, leave, take_span, .plain_code = take_plain_code, .needs_offsets = true
    };

    part->known_edges = part->known_edges ?: calloc(1 << RT_KNOWN_EDGE_BITS, sizeof *part->known_edges);
    place_of(replay->frames.items)->run = NULL;
    return part->known_edges && RT_EXTEND(&part->sites.profile->edges, 1) && count_blocks(part, batch) &&
           rt_replay_batch(replay, batch, &hooks, part);
}
