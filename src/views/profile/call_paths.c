/* Call paths, down to lines and inlined functions. */
#include "callstack/plain_code.h"
#include "views/profile/collector.h"

/* What a frame's notes hold. */
struct place {
    uint32_t base; /* the node that the frame's sites hang from */
    uint32_t site; /* where it last ran */
    uint32_t node; /* that site's */
    uint32_t hash; /* of the functions on the stack up to here */
} __attribute__((may_alias));

_Static_assert(sizeof(struct place) <= sizeof((struct rt_open_frame *)0)->notes, "a place fits in a frame");

RT_INLINE struct place *place_of(struct rt_open_frame *frame)
{
    return (struct place *)frame->notes;
}

RT_INLINE struct rt_paths *paths_of(const struct rt_profile_part *part)
{
    return &part->sites.profile->paths;
}

/* The root when memory runs out. */
RT_INLINE uint32_t descend(struct rt_profile_part *part, struct rt_replay *replay, uint32_t node,
                           uint32_t site)
{
    node = site ? rt_site_path(&part->sites, site, paths_of(part), node) : 0;
    replay->out_of_memory |= !node;
    return node;
}

static struct rt_known_child find_child(struct rt_profile_part *part, struct rt_replay *replay, uint32_t node,
                                        uint32_t function)
{
    uint32_t site = rt_site_of_function(&part->sites, function);
    return (struct rt_known_child){ (uint64_t)node << 32 | function, descend(part, replay, node, site),
                                    site };
}

RT_INLINE uint32_t hash_below(const struct place *place, uint32_t function)
{
    return ((place->hash >> 15 | place->hash << 17) + function) * 0x9e3779b1;
}

/* A path's place in the cache follows from its functions alone, so one lookup need not wait for the one
 * before. */
RT_INLINE struct rt_known_child *known_child(const struct rt_profile_part *part, const struct place *place,
                                             uint32_t function)
{
    return &part->known_children[hash_below(place, function) >> (32 - RT_KNOWN_CHILD_BITS)];
}

/* The node below a frame's for a function's site with no line. */
RT_INLINE const struct rt_known_child *child_of(struct rt_profile_part *part, struct rt_replay *replay,
                                                const struct place *place, uint32_t function)
{
    uint32_t node = place->node;
    uint64_t key = (uint64_t)node << 32 | function;
    struct rt_known_child *known = known_child(part, place, function);

    if (RT_UNLIKELY(known->parent_and_function != key))
        *known = find_child(part, replay, node, function);
    return known;
}

RT_INLINE void open_frame(struct rt_profile_part *part, struct rt_replay *replay, const struct rt_moment *now,
                          bool is_new, bool is_fine)
{
    struct rt_sites *sites = &part->sites;
    struct rt_open_frame *frame = now->top;
    uint32_t base = place_of(frame - 1)->node, site, node;

    if (is_fine) {
        site = rt_site_at(sites, frame->function, frame->joined ? frame->joined->site : frame->offset);
        node = descend(part, replay, base, site);
    } else {
        const struct rt_known_child *child = child_of(part, replay, place_of(frame - 1), frame->function);
        site = child->site;
        node = child->node;
    }
    *place_of(frame) = (struct place){ base, site, node, hash_below(place_of(frame - 1), frame->function) };
    /* The call is the function's, not that of one that was inlined at its start. */
    for (; is_fine && node && sites->by_id.items[site].outer; site = sites->by_id.items[site].outer)
        node = paths_of(part)->nodes.items[node].parent;
    paths_of(part)->nodes.items[node].calls += is_new && rt_open_frame_is_call(frame);
}

RT_INLINE void charge(struct rt_profile_part *part, struct rt_replay *replay, struct rt_open_frame *top,
                      struct rt_piece piece, uint64_t weight)
{
    struct place *place = place_of(top);
    uint32_t node = place->node;

    if (RT_UNLIKELY(piece.function != top->function)) {
        node = descend(part, replay, node, piece.site);
    } else if (piece.site != place->site) {
        place->site = piece.site;
        place->node = node = descend(part, replay, place->base, piece.site);
    }
    paths_of(part)->nodes.items[node].self += weight;
}

static void charge_pieces(struct rt_profile_part *part, struct rt_replay *replay, struct rt_moment now,
                          struct rt_span span, bool by_time)
{
    rt_profile_each_piece(part, replay, &now, &span, by_time, charge);
}

RT_INLINE void add_span(struct rt_profile_part *part, struct rt_replay *replay, const struct rt_moment *now,
                        const struct rt_span *span, bool by_time, bool is_fine)
{
    uint64_t weight = by_time ? span->time : span->instructions;
    uint32_t node = place_of(now->top)->node;

    if (span->kind == RT_SPAN_CODE && is_fine) {
        rt_profile_each_piece(part, replay, now, span, by_time, charge);
    } else if (RT_UNLIKELY(span->straddles)) {
        charge_pieces(part, replay, *now, *span, by_time);
    } else if (span->end_position > span->start.position || weight) {
        if (RT_UNLIKELY(span->function != now->top->function))
            node = child_of(part, replay, place_of(now->top), span->function)->node;
        paths_of(part)->nodes.items[node].self += weight;
    }
}

/* A call's weight is the clock's reading at its end minus that at its start, and is taken from its caller's
 * own. */
struct plain_state {
    struct rt_profile_part *part;
    struct rt_replay *replay;
    struct rt_path *nodes;
    bool by_time;
};

RT_INLINE uint32_t plain_child_of(struct plain_state *state, const struct place *place, uint32_t function)
{
    const struct rt_known_child *known = known_child(state->part, place, function);

    if (RT_UNLIKELY(known->parent_and_function != ((uint64_t)place->node << 32 | function))) {
        child_of(state->part, state->replay, place, function);
        state->nodes = paths_of(state->part)->nodes.items;
    }
    return known->node;
}

RT_INLINE void enter_plainly(void *context, struct rt_open_frame *frame, const struct rt_stack_op *op,
                             struct rt_plain_moment now)
{
    struct plain_state *state = context;
    uint32_t hash = hash_below(place_of(frame - 1), op->function);

    place_of(frame)->node = plain_child_of(state, place_of(frame - 1), op->function);
    place_of(frame)->hash = hash;
    frame->start_time = rt_plain_weight(now, state->by_time);
}

RT_INLINE void leave_plainly(void *context, struct rt_open_frame *frame, struct rt_plain_moment now)
{
    struct plain_state *state = context;
    struct rt_path *node = &state->nodes[place_of(frame)->node];
    uint64_t weight = rt_plain_weight(now, state->by_time) - frame->start_time;

    node->calls++;
    node->self += weight;
    state->nodes[place_of(frame - 1)->node].self -= weight;
}

RT_INLINE void run_in_plainly(void *context, struct rt_open_frame *top, const struct rt_stack_op *next,
                              uint32_t function, struct rt_plain_moment start, struct rt_plain_moment end)
{
    struct plain_state *state = context;
    uint64_t weight = rt_plain_weight(end, state->by_time) - rt_plain_weight(start, state->by_time);

    uint32_t node = plain_child_of(state, place_of(top), function);

    (void)next;
    state->nodes[node].self += weight;
    state->nodes[place_of(top)->node].self -= weight;
}

RT_INLINE void add_plain_code(struct rt_profile_part *part, struct rt_replay *replay,
                              struct rt_open_frame *top, const struct rt_item *item, bool by_time)
{
    static const struct rt_plain_hooks hooks = { enter_plainly, leave_plainly, run_in_plainly };
    struct plain_state state = { part, replay, paths_of(part)->nodes.items, by_time };

    state.nodes[place_of(top)->node].self +=
        rt_plain_weight(rt_plain_end(item), by_time) - rt_plain_weight(rt_plain_start(item), by_time);
    rt_replay_plain_code(top, item, &hooks, &state, by_time);
}

#define DEFINE_REPLAY(name, by_time, is_fine)                                                                \
    RT_INLINE void name##_carry_in(void *part, struct rt_replay *replay, const struct rt_moment *now)        \
    {                                                                                                        \
        open_frame(part, replay, now, false, is_fine);                                                       \
    }                                                                                                        \
    RT_INLINE void name##_enter(void *part, struct rt_replay *replay, const struct rt_moment *now)           \
    {                                                                                                        \
        open_frame(part, replay, now, true, is_fine);                                                        \
    }                                                                                                        \
    RT_INLINE void name##_span(void *part, struct rt_replay *replay, const struct rt_moment *now,            \
                               const struct rt_span *span)                                                   \
    {                                                                                                        \
        add_span(part, replay, now, span, by_time, is_fine);                                                 \
    }                                                                                                        \
    RT_NOINLINE void name##_plain_code(void *part, struct rt_replay *replay, struct rt_open_frame *top,      \
                                       const struct rt_item *item)                                           \
    {                                                                                                        \
        add_plain_code(part, replay, top, item, by_time);                                                    \
    }                                                                                                        \
    static bool name(struct rt_profile_part *part, struct rt_replay *replay, const struct rt_batch *batch)   \
    {                                                                                                        \
        static const struct rt_replay_hooks hooks = { name##_carry_in,                                       \
                                                      name##_enter,                                          \
                                                      .span = name##_span,                                   \
                                                      .needs_time = (by_time),                               \
                                                      .needs_offsets = (is_fine),                            \
                                                      .plain_code = (is_fine) ? NULL : name##_plain_code };  \
        return rt_replay_batch(replay, batch, &hooks, part);                                                 \
    }

DEFINE_REPLAY(replay_instructions, false, false)
DEFINE_REPLAY(replay_time, true, false)
DEFINE_REPLAY(replay_fine_instructions, false, true)
DEFINE_REPLAY(replay_fine_time, true, true)

bool rt_profile_replay_paths(struct rt_profile_part *part, struct rt_replay *replay,
                             const struct rt_batch *batch)
{
    bool by_time = part->sites.profile->options.weight == RETREAD_WEIGHT_TIME;

    part->known_children =
        part->known_children ?: calloc(1 << RT_KNOWN_CHILD_BITS, sizeof *part->known_children);
    if (!part->known_children)
        return false;
    *place_of(replay->frames.items) = (struct place){ 0 };
    if (rt_profile_is_fine(part->sites.profile))
        return (by_time ? replay_fine_time : replay_fine_instructions)(part, replay, batch);
    return (by_time ? replay_time : replay_instructions)(part, replay, batch);
}
