/* Taking a stepper's state into a lane, and handing it back. */
#include "flow/fast/lane.h"

#include "flow/step/stepper_private.h"

enum { LEAST_BYTES = 24, SHORTEST_REACH = 256 };

void rt_lanes_init(struct rt_lanes *lanes, struct rt_memos *memos, enum rt_memo_kind kind,
                   struct rt_fetcher *fetcher, bool portable)
{
    lanes->portable = portable || !rt_unpack_avx2_pays();
    lanes->unpack = lanes->portable           ? rt_unpack_portable
                    : rt_unpack_avx512_pays() ? rt_unpack_avx512
                                              : rt_unpack_avx2;
    lanes->memo.memos = memos;
    lanes->memo.kind = kind;
    lanes->memo.writer = &fetcher->writer;
    lanes->translator.memo = &lanes->memo;
    lanes->translator.fetcher = fetcher;
}

void rt_lanes_release(struct rt_lanes *lanes)
{
    rt_memo_detach(&lanes->memo);
    rt_translator_release(&lanes->translator);
}

bool rt_lanes_attach_memo(struct rt_lanes *lanes)
{
    rt_memo_detach(&lanes->memo);
    rt_translator_retire_all(&lanes->translator);
    return rt_memo_attach(&lanes->memo);
}

static uint64_t target_of(const struct rt_lane *lane, uint32_t tip)
{
    uint32_t code_id = lane->unpacker.tips[tip + RT_TIP_CODE_ID];
    return code_id == RT_CODE_ID_UNKNOWN ? lane->unpacker.unknown_targets[tip]
                                         : rt_address_of(lane->translation, code_id);
}

static void advance_clock(struct rt_clock *clock, const struct rt_lane *lane, const struct rt_tick *tick)
{
    const struct rt_event_reader *events = &lane->stepper->events;
    const uint8_t *packet = rt_window_at(&events->window, lane->start + tick->offset);
    uint64_t cycles = *packet >> 3;

    if (*packet == RT_OP_MTC) {
        rt_clock_mtc(clock, events->options.processor, packet[1]);
        return;
    }
    for (unsigned shift = 5, more = *packet & 4; more; shift += 7, more = *packet & 1)
        cycles |= (uint64_t)(*++packet >> 1) << shift;
    rt_clock_cyc(clock, events->options.processor, cycles);
}

/* Drops a timing packet and all that was unpacked after it. */
static void end_before(struct rt_lane *lane, const struct rt_tick *end)
{
    struct rt_unpacker *unpacker = &lane->unpacker;

    unpacker->at = unpacker->start + end->offset;
    unpacker->tick_count = end - unpacker->ticks;
    unpacker->tnt_count = end->trace_before % (1U << RT_TIP_SHIFT);
    unpacker->tip_count = end->trace_before >> RT_TIP_SHIFT;
    unpacker->last_ip =
        unpacker->tip_count ? target_of(lane, unpacker->tip_count - 1) : lane->stepper->events.last_ip;
    lane->clock_at_end = lane->stepper->events.clock;
    for (const struct rt_tick *tick = unpacker->ticks + 1; tick < end; tick++)
        advance_clock(&lane->clock_at_end, lane, tick);
    lane->reach = RT_MAX(end->offset, (uint32_t)SHORTEST_REACH);
}

static void date_ticks(struct rt_lane *lane, uint64_t deadline)
{
    struct rt_tick *tick = lane->unpacker.ticks, *end = tick + lane->unpacker.tick_count;
    struct rt_clock *clock = &lane->clock_at_end;

    *clock = lane->stepper->events.clock;
    *tick = (struct rt_tick){ .tsc = clock->tsc };
    while (++tick < end) {
        advance_clock(clock, lane, tick);
        tick->tsc = clock->tsc;
        if (clock->coarse >= deadline) {
            end_before(lane, tick);
            return;
        }
    }
}

/* False if there is no branch to take. */
static bool unpack(const struct rt_lanes *lanes, struct rt_lane *lane, struct rt_lane_options options)
{
    const struct rt_event_reader *events = &lane->stepper->events;
    const struct rt_window *window = &events->window;
    struct rt_unpacker *unpacker = &lane->unpacker;
    uint64_t limit = RT_MIN(window->limit, options.end_offset);

    if (window->position + LEAST_BYTES > limit)
        return false;
    lane->reach = lane->has_rest ? SHORTEST_REACH : lane->reach;
    lane->has_rest = false;
    lane->start = window->position;
    lane->epoch = lane->translation->epoch;
    lane->tip = lane->position = lane->tick = 0;
    limit = RT_MIN(limit, RT_MIN(lane->start + lane->reach, window->end - RT_LONGEST_PLAIN_PACKET));
    unpacker->start = unpacker->at = rt_window_at(window, lane->start);
    unpacker->limit = rt_window_at(window, limit);
    unpacker->boundary = rt_window_at(window, window->boundary);
    unpacker->last_ip = events->last_ip;
    unpacker->translation = lane->translation;
    unpacker->lists_mtc = options.needs_clock || options.needs_ticks;
    unpacker->lists_cyc = options.needs_ticks;
    unpacker->tnt_count = unpacker->tip_count = 0;
    unpacker->tick_count = 1;
    lanes->unpack(unpacker);
    date_ticks(lane, options.deadline);

    /* A step that would take this TIP is left to the stepper. */
    unpacker->tips[unpacker->tip_count + RT_TIP_CODE_ID] = RT_CODE_ID_NONE;
    unpacker->tips[unpacker->tip_count + RT_TIP_POSITION] = unpacker->tnt_count;
    unpacker->ticks[unpacker->tick_count] = (struct rt_tick){ UINT32_MAX, UINT32_MAX };
    return unpacker->tnt_count || unpacker->tip_count;
}

/* After a gap, the stepper goes on from a TIP. If that one has been unpacked already, the lane moves to it.
 */
static bool resume(struct rt_lane *lane, struct rt_lane_options options)
{
    const struct rt_event_reader *events = &lane->stepper->events;
    const struct rt_unpacker *unpacker = &lane->unpacker;
    uint64_t offset = events->packet_offset - lane->start;
    uint32_t tip = lane->tip;

    if (!lane->has_rest || lane->epoch != lane->translation->epoch ||
        lane->clock_at_end.coarse >= options.deadline || (options.needs_clock && !unpacker->lists_mtc))
        return false;
    while (tip < unpacker->tip_count && unpacker->tips[tip + RT_TIP_OFFSET] < offset)
        tip++;
    if (tip == unpacker->tip_count || unpacker->tips[tip + RT_TIP_OFFSET] != offset) {
        lane->has_rest = offset < (uint64_t)(unpacker->at - unpacker->start);
        return false;
    }
    lane->tip = tip + 1;
    lane->position = unpacker->tips[tip + RT_TIP_POSITION];
    while (unpacker->ticks[lane->tick + 1].offset < offset)
        lane->tick++;
    return true;
}

static uint64_t *return_entry(struct rt_return_stack *returns, uint32_t below_top)
{
    return &returns->entries[(returns->top - below_top) % RT_RETURN_STACK_RING];
}

bool rt_lanes_enter(struct rt_lanes *lanes, struct rt_lane *lane, struct rt_stepper *stepper,
                    struct rt_lane_options options)
{
    if (stepper->bit_count || stepper->events.clock.coarse >= options.deadline)
        return false;

    struct rt_translation *translation = lane->translation =
        rt_translation_for(&lanes->translator, lane->translation, stepper->view, rt_stepper_mode(stepper));
    uint32_t code_id = rt_code_id_of(translation, stepper->ip);
    lane->stepper = stepper;
    if (code_id == RT_CODE_ID_UNKNOWN || !(resume(lane, options) || unpack(lanes, lane, options)))
        return false;

    uint32_t *top = lane->stack + RT_LANE_STACK_BASE;
    for (uint32_t i = 1; i <= stepper->returns.depth; i++)
        *(top - i) = rt_code_id_of(translation, *return_entry(&stepper->returns, i));

    struct rt_lane_head *head = &lanes->heads[lanes->running++];
    *head = (struct rt_lane_head){ .stack = top,
                                   .tip = lane->unpacker.tips + lane->tip,
                                   .tnt_bits = lane->unpacker.tnt_bits,
                                   .next_walk = lane->walks,
                                   .position = lane->position,
                                   .walk_counts = options.walk_counts,
                                   .lane = lane };
    lane->drift = 0;
    lane->stop = RT_STOP_AT_KEY;
    lane->has_walked = lane->must_stop = false;
    rt_lane_aim(lanes, head, code_id);
    return true;
}

/* It also leaves the lane's stack empty for the next time. */
static void hand_back_stack(const struct rt_lane_head *head)
{
    struct rt_lane *lane = head->lane;
    struct rt_return_stack *returns = &lane->stepper->returns;
    uint32_t *base = lane->stack + RT_LANE_STACK_BASE, *lowest = head->stack;

    /* The ring moves as far as the stack did, so an entry that has no code id is still in its place. */
    returns->top += lane->drift + (head->stack - base);
    for (returns->depth = 0; returns->depth < RT_RETURN_STACK_DEPTH && lowest[-1];) {
        returns->depth++;
        if (*--lowest != RT_CODE_ID_UNKNOWN)
            *return_entry(returns, returns->depth) = rt_address_of(lane->translation, *lowest);
    }
    if (lowest < base)
        memset(lowest, 0, (base - lowest) * sizeof *base);
}

/* Moves the event reader, whose clock is at the lane's `tick`, on to just before a TIP. */
static void seek_tip(struct rt_lane *lane, uint32_t tip)
{
    struct rt_event_reader *events = &lane->stepper->events;
    const struct rt_unpacker *unpacker = &lane->unpacker;
    uint32_t offset = unpacker->tips[tip + RT_TIP_OFFSET];

    while (unpacker->ticks[lane->tick + 1].offset < offset)
        advance_clock(&events->clock, lane, &unpacker->ticks[++lane->tick]);
    events->window.position = lane->start + offset;
    events->last_ip =
        target_of(lane, tip); /* expanding the packet against its own address gives that again */
    lane->tip = tip;
    lane->position = unpacker->tips[tip + RT_TIP_POSITION];
}

void rt_lane_skip_gap(struct rt_lane *lane)
{
    if (!lane->has_rest || !lane->stepper->lost || lane->epoch != lane->translation->epoch)
        return;

    struct rt_event_reader *events = &lane->stepper->events;
    const struct rt_unpacker *unpacker = &lane->unpacker;
    uint64_t offset = events->window.position - lane->start;
    uint32_t tip = lane->tip;
    while (tip < unpacker->tip_count && unpacker->tips[tip + RT_TIP_OFFSET] < offset)
        tip++;
    /* A reader that has not passed that TIP has met only plain packets, and holds at most one of them. */
    if (tip == unpacker->tip_count || (events->queued && rt_events_peek(events)->kind != RT_TRACE_TNT))
        return;
    events->queued = 0;
    while (unpacker->ticks[lane->tick + 1].offset < offset)
        lane->tick++;
    seek_tip(lane, tip);
}

/* Has the stepper read as many TIPs and TNT bits as the lane has used, from the last TIP that is not
 * deferred. */
static void hand_back_midway(struct rt_lane *lane, uint32_t tip, uint32_t position)
{
    struct rt_stepper *stepper = lane->stepper;
    uint32_t passed = tip;

    while (passed > lane->tip && lane->unpacker.tips[passed - 1 + RT_TIP_POSITION] > position)
        passed--;
    if (passed > lane->tip)
        seek_tip(lane, passed - 1);
    while (lane->position < position || lane->tip < tip) {
        const struct rt_trace_event *item = rt_events_peek(&stepper->events);
        if (item->kind == RT_TRACE_TNT) {
            unsigned used = RT_MIN(position - lane->position, item->tnt.count);
            rt_stepper_load_tnt_bits(stepper, item);
            stepper->bit_count -= used;
            lane->position += used;
        } else {
            rt_stepper_use(stepper, item);
            lane->tip++;
        }
    }
    lane->has_rest = true;
}

static void hand_back_at_end(struct rt_lane *lane)
{
    struct rt_event_reader *events = &lane->stepper->events;

    events->window.position = lane->start + (lane->unpacker.at - lane->unpacker.start);
    events->last_ip = lane->unpacker.last_ip;
    events->clock = lane->clock_at_end;
    lane->has_rest = false;
    lane->reach = RT_MIN(2 * lane->reach, (size_t)RT_UNPACK_MOST_BYTES);
}

static void hand_back_address(const struct rt_lanes *lanes, const struct rt_lane_head *head)
{
    const struct rt_lane *lane = head->lane;
    const struct rt_code *code = lanes->memo.writer->code;
    struct rt_stepper *stepper = lane->stepper;

    if (lane->stop == RT_STOP_AT_KEY) {
        rt_stepper_jump(stepper, rt_address_of(lane->translation, (uint32_t)head->key));
    } else if (lane->stop == RT_STOP_AT_UNKNOWN_TARGET) {
        uint32_t source = lanes->take_edge ? head->tip[RT_TIP_SOURCE - 1] : 0;
        rt_stepper_jump(stepper, target_of(lane, head->tip - 1 - lane->unpacker.tips));
        stepper->last_jump.from = source ? rt_code_block(code, source) : NULL;
        stepper->last_jump.to = stepper->ip;
        stepper->last_jump.coarse_tsc = stepper->coarse_tsc;
    } else {
        const struct rt_walk *walk = rt_memo_walk(lanes->memo.memo, lane->last_walk);
        struct rt_block *block = rt_code_block(code, rt_walk_exits(walk)[walk->block_count - 1] / 2);
        rt_stepper_jump(stepper, rt_address_of_block(lane->translation, block));
        rt_stepper_hold(stepper, block);
    }
}

/* An edge to an unknown target is left to the stepper's `last_jump`. */
static void hand_over_edges(struct rt_lanes *lanes, const struct rt_lane_head *head)
{
    for (const uint32_t *tip = head->lane->unpacker.tips + head->lane->tip; tip < head->tip; tip++)
        if (tip[RT_TIP_SOURCE] && tip[RT_TIP_CODE_ID] != RT_CODE_ID_UNKNOWN)
            lanes->take_edge(lanes, head->lane, tip[RT_TIP_SOURCE], tip[RT_TIP_CODE_ID]);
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
    uint32_t tip = head->tip - lane->unpacker.tips;

    rt_lane_hand_over_walks(lanes, head);
    if (lanes->take_edge)
        hand_over_edges(lanes, head);
    if (head->position == lane->unpacker.tnt_count && tip == lane->unpacker.tip_count)
        hand_back_at_end(lane);
    else
        hand_back_midway(lane, tip, head->position);
    hand_back_stack(head);
    hand_back_address(lanes, head);
    *head = lanes->heads[--lanes->running];
    return lane;
}
