/* Call paths, down to lines and inlined functions. */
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

/*
 * The node below a frame's for a function's site with no line. Its place in the cache follows from the functions
 * alone, so one lookup need not wait for the one before.
 */
RT_INLINE const struct rt_known_child *child_of(struct rt_profile_part *part, struct rt_replay *replay,
                                                const struct place *place, uint32_t function)
{
    uint32_t node = place->node;
    uint64_t key = (uint64_t)node << 32 | function;
    struct rt_known_child *known = &part->known_children[hash_below(place, function) >> (32 - RT_KNOWN_CHILD_BITS)];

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
    } else if (span->kind == RT_SPAN_CODE || weight) {
        if (RT_UNLIKELY(span->function != now->top->function))
            node = child_of(part, replay, place_of(now->top), span->function)->node;
        paths_of(part)->nodes.items[node].self += weight;
    }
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
    static bool name(struct rt_profile_part *part, struct rt_replay *replay, const struct rt_batch *batch)   \
    {                                                                                                        \
        static const struct rt_replay_hooks hooks = { name##_carry_in, name##_enter, .span = name##_span,    \
                                                      .needs_time = (by_time), .needs_offsets = (is_fine), .omits_starts = true }; \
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
