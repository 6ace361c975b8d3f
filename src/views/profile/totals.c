/* Self, total and calls by function, without call paths. */
#include "views/profile/collector.h"

/*
 * A function's total is the sum of the clock's readings at its ends, minus the sum of those at its starts.
 * The thread's own time would not do as that clock, since it also moves by time that no function is given.
 */
RT_INLINE uint64_t weight_at(const struct rt_profile_part *part, const struct rt_moment *now, bool by_time)
{
    return by_time ? part->counted_time : now->instructions;
}

RT_INLINE void open_frame(struct rt_profile_part *part, const struct rt_moment *now, bool is_new,
                          bool by_time)
{
    struct rt_function_tally *tally = &part->tallies.items[now->top->function];

    tally->calls += is_new && rt_open_frame_is_call(now->top);
    tally->total -= tally->open++ ? 0 : weight_at(part, now, by_time);
    tally->is_seen = true;
}

RT_INLINE void close_frame(struct rt_profile_part *part, const struct rt_moment *now, bool by_time)
{
    struct rt_function_tally *tally = &part->tallies.items[now->top->function];

    tally->total += --tally->open ? 0 : weight_at(part, now, by_time);
}

/* For code that may have no frame of its own. */
RT_INLINE void add_weight(struct rt_function_tally *tally, uint64_t weight)
{
    tally->self += weight;
    tally->total += tally->open ? 0 : weight;
    tally->is_seen = true;
}

/* A piece may be of a function that no batch has named. */
static void charge(struct rt_profile_part *part, struct rt_replay *replay, struct rt_open_frame *top,
                   struct rt_piece piece, uint64_t weight)
{
    (void)top;
    if (RT_EXTEND(&part->tallies, (size_t)piece.function + 1))
        add_weight(&part->tallies.items[piece.function], weight);
    else
        replay->out_of_memory = true;
}

static void charge_pieces(struct rt_profile_part *part, struct rt_replay *replay, struct rt_moment now,
                          struct rt_span span, bool by_time)
{
    rt_profile_each_piece(part, replay, &now, &span, by_time, charge);
}

RT_INLINE void add_span(struct rt_profile_part *part, struct rt_replay *replay, const struct rt_moment *now,
                        const struct rt_span *span, bool by_time)
{
    uint64_t weight = by_time ? span->time : span->instructions;

    if (by_time)
        part->counted_time += weight;
    if (RT_UNLIKELY(span->straddles))
        charge_pieces(part, replay, *now, *span, by_time);
    else if (RT_LIKELY(span->function == now->top->function))
        part->tallies.items[span->function].self += weight;
    else if (span->kind == RT_SPAN_CODE || weight)
        add_weight(&part->tallies.items[span->function], weight);
}

#define DEFINE_REPLAY(name, by_time)                                                                         \
    RT_INLINE void name##_carry_in(void *part, struct rt_replay *replay, const struct rt_moment *now)        \
    {                                                                                                        \
        (void)replay;                                                                                        \
        open_frame(part, now, false, by_time);                                                               \
    }                                                                                                        \
    RT_INLINE void name##_enter(void *part, struct rt_replay *replay, const struct rt_moment *now)           \
    {                                                                                                        \
        (void)replay;                                                                                        \
        open_frame(part, now, true, by_time);                                                                \
    }                                                                                                        \
    RT_INLINE void name##_leave(void *part, struct rt_replay *replay, const struct rt_moment *now)           \
    {                                                                                                        \
        (void)replay;                                                                                        \
        close_frame(part, now, by_time);                                                                     \
    }                                                                                                        \
    RT_INLINE void name##_span(void *part, struct rt_replay *replay, const struct rt_moment *now,            \
                               const struct rt_span *span)                                                   \
    {                                                                                                        \
        add_span(part, replay, now, span, by_time);                                                          \
    }                                                                                                        \
    static bool name(struct rt_profile_part *part, struct rt_replay *replay, const struct rt_batch *batch)   \
    {                                                                                                        \
        static const struct rt_replay_hooks hooks = {                                                        \
            name##_carry_in, name##_enter, name##_leave, name##_leave, name##_span, .needs_time = (by_time), .omits_starts = true \
        };                                                                                                   \
        return rt_replay_batch(replay, batch, &hooks, part);                                                 \
    }

DEFINE_REPLAY(replay_instructions, false)
DEFINE_REPLAY(replay_time, true)

bool rt_profile_replay_totals(struct rt_profile_part *part, struct rt_replay *replay,
                              const struct rt_batch *batch)
{
    bool by_time = part->sites.profile->options.weight == RETREAD_WEIGHT_TIME;

    return RT_EXTEND(&part->tallies, replay->functions->by_id.count) &&
           (by_time ? replay_time : replay_instructions)(part, replay, batch);
}

bool rt_profile_add_tallies(struct rt_profile_part *part)
{
    struct rt_sites *sites = &part->sites;

    RT_EACH (tally, &part->tallies) {
        if (!tally->is_seen)
            continue;
        uint32_t site = rt_site_of_function(sites, tally - part->tallies.items);
        if (!site)
            return false;
        struct retread_profile_row *row = &sites->profile->rows.items[sites->by_id.items[site].row];
        row->self += tally->self;
        row->total += tally->total;
        row->calls += tally->calls;
    }
    return true;
}
