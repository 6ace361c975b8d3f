/* Taking a stepper's state into a lane, and handing it back. */
#include "flow/fast/lane.h"

#include "flow/step/stepper_private.h"

enum { LEAST_BYTES = 24, SHORTEST_REACH = 256 };

static void unpack(const struct rt_lanes *lanes, struct rt_lane *lane, struct rt_lane_timing timing)
{
    struct rt_event_reader *events = &lane->stepper->events;
    const struct rt_window *window = &events->window;
    struct rt_unpacker *unpacker = &lane->unpacker;

    lane->reach = lane->reach ?: RT_UNPACK_MOST_BYTES;
    lane->clock = events->clock;
    lane->ticks[0] = (struct rt_tick){ 0, events->clock.tsc };
    *unpacker = (struct rt_unpacker){
        .at = rt_window_at(window, window->position),
        .limit = rt_window_at(window, RT_MIN(window->limit, window->position + lane->reach)),
        .boundary = rt_window_at(window, window->boundary),
        .last_ip = events->last_ip,
        .translation = &lane->translation,
        .clock = timing.needs_clock || timing.lists_ticks ? &lane->clock : NULL,
        .processor = events->options.processor,
        .deadline = timing.deadline,
        .tnt_bits = lane->tnt_bits,
        .first_tip = lane->tip_targets,
        .tip_targets = lane->tip_targets,
        .tick = timing.lists_ticks ? lane->ticks : NULL,
    };
    if (events->clock.coarse < timing.deadline)
        (lanes->portable ? rt_unpack_portable : rt_unpack_avx2)(unpacker);
    /* A step that would take this TIP is left to the stepper. */
    unpacker->tip_targets[RT_TIP_CODE_ID] = RT_CODE_ID_NONE;
    unpacker->tip_targets[RT_TIP_POSITION] = unpacker->tnt_count;
    (unpacker->tick ? unpacker->tick + 1 : lane->ticks)->trace_before = UINT32_MAX;
}

static uint64_t *return_entry(struct rt_return_stack *returns, uint32_t below_top)
{
    return &returns->entries[(returns->top - below_top) % RT_RETURN_STACK_RING];
}

bool rt_lanes_enter(struct rt_lanes *lanes, struct rt_lane *lane, struct rt_stepper *stepper,
                    struct rt_lane_timing timing)
{
    const struct rt_window *window = &stepper->events.window;
    struct rt_translation *translation = &lane->translation;
    const uint8_t *hints = translation->cache->hints;

    if (stepper->bit_count || window->position + LEAST_BYTES > window->limit)
        return false;
    rt_translation_use(translation, stepper->view, rt_stepper_mode(stepper));
    uint32_t code_id = rt_code_id_of(translation, hints, stepper->ip);
    if (code_id < RT_CODE_ID_FIRST)
        return false;
    lane->stepper = stepper;
    unpack(lanes, lane, timing);
    if (!lane->unpacker.tnt_count && lane->unpacker.tip_targets == lane->tip_targets)
        return false;

    uint32_t *top = lane->stack + RT_LANE_STACK_BASE;
    memset(lane->stack, 0, RT_LANE_STACK_BASE * sizeof *top);
    for (uint32_t i = 1; i <= stepper->returns.depth; i++)
        *(top - i) = rt_code_id_of(translation, hints, *return_entry(&stepper->returns, i));

    struct rt_lane_head *head = &lanes->heads[lanes->running++];
    *head = (struct rt_lane_head){ .stack = top,
                                   .tip = lane->tip_targets,
                                   .tnt_bits = lane->tnt_bits,
                                   .next_walk = lane->walks,
                                   .lane = lane };
    lane->drift = 0;
    lane->has_walked = lane->must_stop = false;
    rt_lane_aim(lanes, head, code_id);
    return true;
}

static void return_stack(const struct rt_lane_head *head)
{
    const struct rt_lane *lane = head->lane;
    struct rt_return_stack *returns = &lane->stepper->returns;
    uint32_t depth = 0;

    /* The ring moves as far as the stack did, so an entry that has no code id is still in its place. */
    returns->top += lane->drift + (head->stack - lane->stack - RT_LANE_STACK_BASE);
    for (const uint32_t *entry = head->stack - 1; depth < RT_RETURN_STACK_DEPTH && *entry; entry--) {
        depth++;
        if (*entry != RT_CODE_ID_UNKNOWN)
            *return_entry(returns, depth) = rt_address_of(&lane->translation, *entry);
    }
    returns->depth = depth;
}

/* Reads the packets again, as far as the lane came. */
static void return_midway(struct rt_stepper *stepper, uint32_t tnt_bits, size_t tips)
{
    while (tnt_bits || tips) {
        const struct rt_trace_event *item = rt_events_peek(&stepper->events);
        if (item->kind == RT_TRACE_TNT) {
            unsigned used = RT_MIN(tnt_bits, item->tnt.count);
            rt_stepper_load_tnt_bits(stepper, item);
            stepper->bit_count -= used;
            tnt_bits -= used;
        } else {
            rt_stepper_use(stepper, item);
            tips--;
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

/* The steps have left the block id of each indirect branch in the place of its TIP's position. */
static void hand_over_edges(struct rt_lanes *lanes, const struct rt_lane_head *head)
{
    for (const uint32_t *tip = head->lane->tip_targets; tip < head->tip; tip++)
        if (tip[RT_TIP_POSITION])
            lanes->take_edge(lanes, head->lane, tip[RT_TIP_POSITION], tip[RT_TIP_CODE_ID]);
}

void rt_lane_hand_over_walks(struct rt_lanes *lanes, struct rt_lane_head *head)
{
    struct rt_lane *lane = head->lane;

    if (head->next_walk == lane->walks)
        return;
    lanes->take_walks(lanes, lane, head->next_walk - lane->walks);
    head->next_walk = lane->walks;
    lane->has_walked = true;
}

struct rt_lane *rt_lanes_run(struct rt_lanes *lanes)
{
    struct rt_lane_head *head = rt_lanes_walk(lanes);
    struct rt_lane *lane = head->lane;

    rt_lane_hand_over_walks(lanes, head);
    if (head->position == lane->unpacker.tnt_count && head->tip == lane->unpacker.tip_targets) {
        return_at_end(lane->stepper, lane);
        lane->reach = RT_MIN(2 * lane->reach, (size_t)RT_UNPACK_MOST_BYTES);
    } else {
        return_midway(lane->stepper, head->position, head->tip - lane->tip_targets);
        lane->reach = SHORTEST_REACH;
    }
    return_stack(head);
    rt_stepper_jump(lane->stepper, rt_address_of(&lane->translation, (uint32_t)head->key));
    if (lanes->take_edge)
        hand_over_edges(lanes, head);
    *head = lanes->heads[--lanes->running];
    return lane;
}
