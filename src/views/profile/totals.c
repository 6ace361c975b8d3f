/* Self, total and calls by function, without call paths. */
#include "callstack/plain_code.h"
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

/* In plain code, a function's own weight is a sum of such readings too. */
struct plain_state {
    struct rt_function_tally *tallies, *top;
    bool by_time;
};

RT_INLINE void enter_plainly(void *context, struct rt_open_frame *frame, const struct rt_stack_op *op,
                             struct rt_plain_moment now)
{
    struct plain_state *state = context;
    struct rt_function_tally *tally = &state->tallies[op->function];
    uint64_t weight = rt_plain_weight(now, state->by_time);

    frame->notes[0] = (uintptr_t)state->top;
    state->top->self += weight;
    state->top = tally;
    tally->self -= weight;
    tally->calls++;
    if (RT_LIKELY(!tally->open++))
        tally->total -= weight;
}

RT_INLINE void leave_plainly(void *context, struct rt_open_frame *frame, struct rt_plain_moment now)
{
    struct plain_state *state = context;
    uint64_t weight = rt_plain_weight(now, state->by_time);

    state->top->self += weight;
    if (RT_LIKELY(!--state->top->open))
        state->top->total += weight;
    state->top = (struct rt_function_tally *)frame->notes[0];
    state->top->self -= weight;
}

RT_INLINE void run_in_plainly(void *context, struct rt_open_frame *top, const struct rt_stack_op *next,
                              uint32_t function, struct rt_plain_moment start, struct rt_plain_moment end)
{
    struct plain_state *state = context;
    uint64_t weight = rt_plain_weight(end, state->by_time) - rt_plain_weight(start, state->by_time);

    (void)top, (void)next;
    state->top->self -= weight;
    add_weight(&state->tallies[function], weight);
}

RT_INLINE void add_plain_code(struct rt_profile_part *part, struct rt_open_frame *top,
                              const struct rt_item *item, bool by_time)
{
    static const struct rt_plain_hooks hooks = { enter_plainly, leave_plainly, run_in_plainly };
    struct plain_state state = { part->tallies.items, &part->tallies.items[top->function], by_time };
    uint64_t weight =
        rt_plain_weight(rt_plain_end(item), by_time) - rt_plain_weight(rt_plain_start(item), by_time);

    state.top->self += weight;
    part->counted_time += by_time ? weight : 0;
    rt_replay_plain_code(top, item, &hooks, &state, by_time);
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
    RT_NOINLINE void name##_plain_code(void *part, struct rt_replay *replay, struct rt_open_frame *top,      \
                                       const struct rt_item *item)                                           \
    {                                                                                                        \
        (void)replay;                                                                                        \
        add_plain_code(part, top, item, by_time);                                                            \
    }                                                                                                        \
    static bool name(struct rt_profile_part *part, struct rt_replay *replay, const struct rt_batch *batch)   \
    {                                                                                                        \
        static const struct rt_replay_hooks hooks = { name##_carry_in,                                       \
                                                      name##_enter,                                          \
                                                      name##_leave,                                          \
                                                      name##_leave,                                          \
                                                      name##_span,                                           \
                                                      .needs_time = (by_time),                               \
                                                      .plain_code = name##_plain_code };                     \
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
        if (!tally->is_seen && !tally->calls)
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
