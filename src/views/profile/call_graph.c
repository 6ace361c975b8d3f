/* The calls from each source line to each function, with the instructions that they ran. It keeps no paths.
 */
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

RT_INLINE uint32_t edge_of(struct rt_profile_part *part, struct rt_replay *replay,
                           struct rt_open_frame *frame)
{
    const struct rt_run *call = place_of(frame - 1)->run;

    if (RT_UNLIKELY(!call || frame->joined))
        return find_edge(part, replay, frame);

    uint64_t from = (uint64_t)call->last_block << 32 | call->function, to = frame->offset << 32 | frame->function;
    struct rt_known_edge *known = &part->known_edges[rt_hash(from + to * 31) >> (64 - RT_KNOWN_EDGE_BITS)];
    if (RT_UNLIKELY(known->from != from || known->to != to))
        *known = (struct rt_known_edge){ from, to, find_edge(part, replay, frame) };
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
    if (!call || span->straddles || span->end_run != rt_run_after(chunk, span->start.run) || span->start.block) {
        charge_pieces(part, replay, *now, *span);
        return;
    }
    /* A stub is almost as common as a call, so its edge is remembered like a call's. */
    const struct rt_run *stub = rt_chunk_run(chunk, span->start.run);
    uint64_t from = (uint64_t)call->last_block << 32 | call->function,
             to = (uint64_t)stub->start << 32 | stub->function;
    struct rt_known_edge *known = &part->known_edges[rt_hash(from + to * 31) >> (64 - RT_KNOWN_EDGE_BITS)];
    if (known->from != from || known->to != to)
        *known = (struct rt_known_edge){ from, to,
                                         edge_to(part, replay, now->top,
                                                 rt_site_at(&part->sites, stub->function,
                                                            rt_run_offset(replay->code, stub))) };
    part->sites.profile->edges.items[known->edge].total += span->instructions;
}

bool rt_profile_replay_call_graph(struct rt_profile_part *part, struct rt_replay *replay,
                                  const struct rt_batch *batch)
{
    static const struct rt_replay_hooks hooks = { carry_in, enter,     leave,
                                                  leave,    take_span, .needs_offsets = true };

    part->known_edges = part->known_edges ?: calloc(1 << RT_KNOWN_EDGE_BITS, sizeof *part->known_edges);
    place_of(replay->frames.items)->run = NULL;
    return part->known_edges && RT_EXTEND(&part->sites.profile->edges, 1) &&
           rt_replay_batch(replay, batch, &hooks, part);
}
