/* Taking a stepper's state into a lane, and handing it back. */
#include "flow/fast/lane.h"

#include "flow/step/stepper_private.h"

enum { LEAST_BYTES = 24, SHORTEST_REACH = 256 };

static void unpack(const struct rt_lanes *lanes, struct rt_lane *lane)
{
    struct rt_cursor *cursor = lane->cursor;
    struct rt_event_reader *events = &cursor->stepper.events;
    const struct rt_window *window = &events->window;

    lane->reach = lane->reach ?: RT_UNPACK_MOST_BYTES;
    lane->clock = events->clock;
    lane->unpacker = (struct rt_unpacker){
        .at = rt_window_at(window, window->position),
        .limit = rt_window_at(window, RT_MIN(window->limit, window->position + lane->reach)),
        .boundary = rt_window_at(window, window->boundary),
        .last_ip = events->last_ip,
        .translation = &lane->translation,
        .clock = rt_cursor_needs_clock(cursor) ? &lane->clock : NULL,
        .processor = events->options.processor,
        .deadline = rt_cursor_deadline(cursor),
        .outcomes = lane->outcomes,
        .targets = lane->targets,
    };
    if (events->clock.coarse < lane->unpacker.deadline)
        (lanes->portable ? rt_unpack_portable : rt_unpack_avx2)(&lane->unpacker);
    /* A step that would take this one is left to the stepper. */
    lane->unpacker.targets[RT_TARGET_STATE] = RT_STATE_NONE;
    lane->unpacker.targets[RT_TARGET_POSITION] = lane->unpacker.outcome_count;
}

static uint64_t *return_entry(struct rt_return_stack *returns, uint32_t below_top)
{
    return &returns->entries[(returns->top - below_top) % RT_RETURN_STACK_RING];
}

bool rt_lanes_enter(struct rt_lanes *lanes, struct rt_lane *lane)
{
    struct rt_stepper *stepper = &lane->cursor->stepper;
    const struct rt_window *window = &stepper->events.window;
    struct rt_translation *translation = &lane->translation;
    const uint8_t *hints = lanes->memo.states.hints;

    if (stepper->bit_count || window->position + LEAST_BYTES > window->limit)
        return false;
    translation->states = &lanes->memo.states;
    translation->fetcher = stepper->fetcher;
    rt_translation_use(translation, stepper->view, rt_stepper_mode(stepper));
    uint32_t state = rt_state_of(translation, hints, stepper->ip);
    if (state < RT_STATE_FIRST)
        return false;
    unpack(lanes, lane);
    if (!lane->unpacker.outcome_count && lane->unpacker.targets == lane->targets)
        return false;

    uint32_t *top = lane->stack + RT_LANE_STACK_BASE;
    memset(lane->stack, 0, RT_LANE_STACK_BASE * sizeof *top);
    for (uint32_t i = 1; i <= stepper->returns.depth; i++)
        *(top - i) = rt_state_of(translation, hints, *return_entry(&stepper->returns, i));

    struct rt_lane_head *head = &lanes->heads[lanes->running++];
    *head = (struct rt_lane_head){
        .stack = top, .target = lane->targets, .outcomes = lane->outcomes, .lane = lane
    };
    lane->drift = 0;
    rt_lane_aim(&lanes->memo, head, state);
    return true;
}

static void return_stack(const struct rt_lane_head *head)
{
    const struct rt_lane *lane = head->lane;
    struct rt_return_stack *returns = &lane->cursor->stepper.returns;
    uint32_t depth = 0;

    /* The ring moves as far as the stack did, so an entry that has no state is still in its place. */
    returns->top += lane->drift + (head->stack - lane->stack - RT_LANE_STACK_BASE);
    for (const uint32_t *entry = head->stack - 1; depth < RT_RETURN_STACK_DEPTH && *entry; entry--) {
        depth++;
        if (*entry != RT_STATE_FOREIGN)
            *return_entry(returns, depth) = rt_address_of(&lane->translation, *entry);
    }
    returns->depth = depth;
}

/* Reads the packets again, as far as the lane came. */
static void return_midway(struct rt_stepper *stepper, uint32_t outcomes, size_t targets)
{
    while (outcomes || targets) {
        const struct rt_trace_event *item = rt_events_peek(&stepper->events);
        if (item->kind == RT_TRACE_TNT) {
            unsigned used = RT_MIN(outcomes, item->tnt.count);
            rt_stepper_load_tnt_bits(stepper, item);
            stepper->bit_count -= used;
            outcomes -= used;
        } else {
            rt_stepper_use(stepper, item);
            targets--;
        }
    }
}

static void return_at_end(struct rt_stepper *stepper, const struct rt_lane *lane)
{
    struct rt_event_reader *events = &stepper->events;

    events->window.position = events->window.start + (lane->unpacker.at - events->window.bytes);
    events->last_ip = lane->unpacker.last_ip;
    events->clock = lane->clock;
}

static void flush_edge(struct rt_lanes *lanes, struct rt_edge_count_slot *slot)
{
    if (!slot->runs)
        return;
    const struct rt_state_range *range = rt_states_range(&lanes->memo.states, (uint32_t)slot->key);
    uint64_t offset = range->unit->first + ((uint32_t)slot->key - range->first);
    rt_tally_add_edge(lanes->memo.tally,
                      (struct rt_edge){ slot->key >> 32, range->unit->binary, offset, slot->runs });
    slot->runs = 0;
}

/* The walk has left the id of each branch in the place of its target's position. */
static void count_edges(struct rt_lanes *lanes, const struct rt_lane_head *head)
{
    for (const uint32_t *target = head->lane->targets; target < head->target; target++) {
        if (!target[RT_TARGET_POSITION])
            continue;
        uint64_t key = (uint64_t)target[RT_TARGET_POSITION] << 32 | target[RT_TARGET_STATE];
        struct rt_edge_count_slot *slot = &lanes->edges[(rt_hash(key) >> 40) % RT_COUNT(lanes->edges)];
        if (slot->key != key)
            flush_edge(lanes, slot);
        slot->key = key;
        slot->runs++;
    }
}

struct rt_lane *rt_lanes_run(struct rt_lanes *lanes)
{
    struct rt_lane_head *head = rt_lanes_walk(lanes);
    struct rt_lane *lane = head->lane;
    struct rt_stepper *stepper = &lane->cursor->stepper;

    if (head->position == lane->unpacker.outcome_count && head->target == lane->unpacker.targets) {
        return_at_end(stepper, lane);
        lane->reach = RT_MIN(2 * lane->reach, (size_t)RT_UNPACK_MOST_BYTES);
    } else {
        return_midway(stepper, head->position, head->target - lane->targets);
        lane->reach = SHORTEST_REACH;
    }
    return_stack(head);
    uint64_t ip = rt_address_of(&lane->translation, (uint32_t)head->key);
    if (head->position || head->target > lane->targets || ip != stepper->ip)
        rt_cursor_close_gap(lane->cursor);
    rt_stepper_jump(stepper, ip);
    if (lanes->counts_edges)
        count_edges(lanes, head);
    *head = lanes->heads[--lanes->running];
    return lane;
}

void rt_lanes_flush(struct rt_lanes *lanes)
{
    rt_memo_flush(&lanes->memo);
    for (size_t i = 0; lanes->counts_edges && i < RT_COUNT(lanes->edges); i++)
        flush_edge(lanes, &lanes->edges[i]);
}
