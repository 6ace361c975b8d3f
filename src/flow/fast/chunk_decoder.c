#include "flow/fast/chunk_decoder.h"

#include "base/error.h"
#include "base/pages.h"
#include "flow/fast/chunk_builder.h"

enum {
    BUFFER_SIZE = 96 << 10,
    /* A chunk that has no PSB to end at is decoded in parts. A part ends when it passes one of these limits.
     */
    LONGEST_PART = 1 << 24, /* in instructions */
    MOST_MARKS =
        1 << 10, /* which counts only once it is USUAL_OVERRUN bytes past the place where it should end */
    USUAL_OVERRUN = 16 << 10,
};

enum slot_state {
    FREE,
    STEPPING,
    IN_LANE,
    AWAITS_MEMO, /* the memo is full, and can be replaced only when no lane runs */
};

/* A chunk that is being decoded. */
struct slot {
    struct rt_lane lane;
    struct rt_chunk *chunk;
    struct rt_cursor *cursor;
    struct rt_chunk_builder builder;
    bool has_begun, has_overrun;
};

struct rt_chunk_decoder {
    struct rt_lanes lanes;
    struct retread_flow *flow;
    struct rt_decoding decoding;
    struct rt_image_fetcher *fetcher;
    enum slot_state states[RT_LANES];

    struct rt_block_counts counts;
    int32_t last_tid;
    uint32_t *walk_counts; /* by walk id; if some code is not kept, as many follow for that */
    uint64_t counted_walks;
    struct edge_slot {
        uint64_t key, runs;
    } edges[1 << 12];

    struct slot slots[RT_LANES];
};

static const size_t DECODER_SIZE =
    (sizeof(struct rt_chunk_decoder) + RT_HUGE_PAGE - 1) / RT_HUGE_PAGE * RT_HUGE_PAGE;

static void flush_edge(struct rt_chunk_decoder *decoder, struct edge_slot *slot)
{
    if (!slot->runs)
        return;
    struct rt_memo_user *user = &decoder->lanes.memo;
    const struct rt_code_range *range = &user->memo->ranges[rt_memo_range_at(user, (uint32_t)slot->key)];
    uint64_t offset = range->unit->first + ((uint32_t)slot->key - range->first);
    rt_block_counts_add_edge(&decoder->counts,
                             (struct rt_edge){ slot->key >> 32, 0, range->unit->binary, offset, slot->runs });
    slot->runs = 0;
}

static void take_edge(struct rt_lanes *lanes, struct rt_lane *lane, uint32_t from, uint32_t to)
{
    struct rt_chunk_decoder *decoder = (struct rt_chunk_decoder *)lanes;
    uint64_t key = (uint64_t)from << 32 | to;
    struct edge_slot *slot = &decoder->edges[(rt_hash(key) >> 40) % RT_COUNT(decoder->edges)];

    if (slot->key != key)
        flush_edge(decoder, slot);
    slot->key = key;
    slot->runs += ((struct slot *)lane)->cursor->kept;
}

/* The counts of walks become counts of their blocks. */
void rt_chunk_decoder_flush(struct rt_chunk_decoder *decoder)
{
    const struct rt_memo *memo = decoder->lanes.memo.memo;

    if (!decoder->counted_walks ||
        !rt_block_counts_grow(&decoder->counts, 2 * (size_t)rt_code_id_limit(decoder->flow->code)))
        return;
    for (uint32_t index = 0, walk_limit = memo->walk_limit; index < walk_limit; index++) {
        uint32_t runs = decoder->walk_counts[index];
        if (!runs)
            continue;
        const struct rt_walk *walk = memo->walks[index];
        const uint32_t *exits = rt_walk_exits(walk);
        for (size_t i = 0; i < walk->block_count; i++)
            decoder->counts.exits[exits[i]] += runs;
        decoder->walk_counts[index] = 0;
    }
    for (size_t i = 0; decoder->decoding.wants_edges && i < RT_COUNT(decoder->edges); i++)
        flush_edge(decoder, &decoder->edges[i]);
    decoder->counted_walks = 0;
}

static bool is_too_long(const struct slot *slot)
{
    return slot->builder.position > LONGEST_PART || slot->chunk->walks.count > RT_CHUNK_MOST_WALKS;
}

static void take_walks(struct rt_lanes *lanes, struct rt_lane *lane, size_t count)
{
    struct rt_chunk_decoder *decoder = (struct rt_chunk_decoder *)lanes;
    struct slot *slot = (struct slot *)lane;

    if (!slot->cursor->kept)
        return;
    if (!slot->chunk->is_only_counted) {
        rt_builder_add_walks(&slot->builder, lanes->memo.memo, lane, count);
        lane->must_stop = is_too_long(slot);
        return;
    }
    for (size_t i = 0; !lanes->counts_walks && i < count; i++)
        decoder->walk_counts[lane->walks[i]]++;
    decoder->counted_walks += count;
    if (decoder->counted_walks > UINT32_MAX / 2)
        rt_chunk_decoder_flush(decoder); /* so that no count wraps */
}

static size_t counts_size(const struct rt_chunk_decoder *decoder)
{
    return (rt_cursor_keeps_all(decoder->flow) ? 1 : 2) * sizeof *decoder->walk_counts * RT_MEMO_MOST_WALKS;
}

struct rt_chunk_decoder *rt_chunk_decoder_create(struct retread_flow *flow, struct rt_decoding decoding,
                                                 struct rt_run_cutter *cutter)
{
    /* Clearing huge pages can take longer than decoding a short span of time. */
    struct rt_chunk_decoder *decoder =
        rt_pages_alloc(DECODER_SIZE, rt_flow_is_large(flow) && !flow->options.until);
    if (!decoder)
        return NULL;

    struct rt_lanes *lanes = &decoder->lanes;
    decoder->flow = flow;
    decoder->decoding = decoding;
    decoder->fetcher = rt_image_fetcher_create(flow->regions);
    decoder->walk_counts = decoding.counts ? rt_pages_alloc(counts_size(decoder), false) : NULL;
    if (decoder->fetcher && (decoder->walk_counts || !decoding.counts)) {
        rt_lanes_init(lanes, flow->memos, decoding.kind, &decoder->fetcher->fetcher,
                      flow->options.flags & RETREAD_FLOW_PORTABLE);
        lanes->take_walks = take_walks;
        lanes->take_edge = decoding.wants_edges ? take_edge : NULL;
        lanes->counts_walks = decoding.kind == RT_MEMO_FOR_COUNTS;
        lanes->memo.cutter = cutter;
        if (rt_lanes_attach_memo(lanes))
            return decoder;
    }
    rt_chunk_decoder_destroy(decoder);
    return NULL;
}

void rt_chunk_decoder_destroy(struct rt_chunk_decoder *decoder)
{
    if (!decoder)
        return;
    for (size_t i = 0; i < RT_LANES; i++)
        rt_cursor_destroy(decoder->slots[i].cursor);
    rt_lanes_release(&decoder->lanes);
    rt_block_counts_release(&decoder->counts);
    rt_pages_free(decoder->walk_counts, counts_size(decoder));
    free(decoder->fetcher);
    rt_pages_free(decoder, DECODER_SIZE);
}

struct rt_block_counts *rt_chunk_decoder_counts(struct rt_chunk_decoder *decoder)
{
    return &decoder->counts;
}

static size_t slots_in(const struct rt_chunk_decoder *decoder, enum slot_state state)
{
    size_t count = 0;
    for (size_t i = 0; i < RT_LANES; i++)
        count += decoder->states[i] == state;
    return count;
}

/* RT_LANES if there is none. */
static size_t first_slot_in(const struct rt_chunk_decoder *decoder, enum slot_state state)
{
    size_t index = 0;
    while (index < RT_LANES && decoder->states[index] != state)
        index++;
    return index;
}

size_t rt_chunk_decoder_room(const struct rt_chunk_decoder *decoder)
{
    return slots_in(decoder, FREE);
}

void rt_chunk_decoder_add(struct rt_chunk_decoder *decoder, struct rt_chunk *chunk)
{
    size_t index = first_slot_in(decoder, FREE);
    struct slot *slot = &decoder->slots[index];

    decoder->states[index] = STEPPING;
    slot->chunk = chunk;
    slot->has_begun = false;
}

static void count_thread(struct rt_chunk_decoder *decoder, const struct rt_cursor *cursor)
{
    if (cursor->turn.tid != decoder->last_tid || !decoder->counts.tids.count)
        rt_block_counts_add_thread(&decoder->counts, decoder->last_tid = cursor->turn.tid);
}

static bool is_taken(struct rt_cursor *cursor)
{
    struct rt_stepper *stepper = &cursor->stepper;

    if (cursor->step.place.block->shown.branch != RETREAD_BRANCH_CONDITIONAL)
        return false;
    if (stepper->bit_count)
        return stepper->bits >> (stepper->bit_count - 1) & 1;
    const struct rt_trace_event *item = rt_events_peek(&stepper->events);
    return item->kind == RT_TRACE_TNT && item->tnt.bits >> (item->tnt.count - 1);
}

static void count_move(struct rt_chunk_decoder *decoder, struct rt_cursor *cursor, enum rt_move move)
{
    struct rt_block_counts *counts = &decoder->counts;

    if (move == RT_MOVE_BLOCK)
        rt_block_counts_add(counts, rt_exit_id(&cursor->step.place.block->shown, is_taken(cursor)), 1);
    else if (move == RT_MOVE_GAP)
        counts->out_of_memory |= !rt_gap_groups_add(&counts->gaps, &cursor->gap, 1);
    else if (move != RT_MOVE_EVENT || !rt_event_shows_thread(&cursor->step.item->event))
        return;
    count_thread(decoder, cursor);
}

static void take_move(struct rt_chunk_decoder *decoder, struct slot *slot, enum rt_move move)
{
    struct rt_cursor *cursor = slot->cursor;

    if (slot->chunk->is_only_counted) {
        if (cursor->kept)
            count_move(decoder, cursor, move);
    } else if (move != RT_MOVE_BLOCK) {
        rt_builder_add_move(&slot->builder, move);
        if (move == RT_MOVE_EVENT || move == RT_MOVE_GAP)
            slot->has_overrun = cursor->stepper.events.packet_offset > cursor->stop + USUAL_OVERRUN;
    } else if (cursor->kept) {
        const struct retread_block *block = &cursor->step.place.block->shown;
        rt_builder_add_block(&slot->builder,
                             rt_memo_single_block(&decoder->lanes.memo, block, is_taken(cursor)));
    }
}

/* Takes the indirect branch that the stepper has just followed, if any. `kept` is from before it. */
static void take_jump(struct rt_chunk_decoder *decoder, struct slot *slot, bool kept)
{
    struct rt_cursor *cursor = slot->cursor;
    const struct rt_block *from = RT_TAKE(cursor->stepper.last_jump.from);
    if (!from || !kept || !decoder->decoding.wants_edges ||
        (from->shown.branch != RETREAD_BRANCH_INDIRECT_JUMP &&
         from->shown.branch != RETREAD_BRANCH_INDIRECT_CALL))
        return;

    /* The cursor's view may be of a moment just before or after the jump. */
    const struct retread_flow *flow = decoder->flow;
    const struct retread_image *image = retread_recording_image(flow->recording);
    struct retread_view view = cursor->view;
    uint64_t time = retread_time_of_tsc(flow->processor, cursor->stepper.last_jump.coarse_tsc);
    if (flow->timed && cursor->stepper.has_tsc && (time < view.from || time >= view.until))
        view = retread_image_view(image, cursor->turn.pid, time);

    uint64_t address = cursor->stepper.last_jump.to;
    const struct retread_mapping *mapping = retread_image_find(image, view.id, address);
    struct rt_edge edge = { from->shown.id,
                            slot->builder.position - RT_MIN(slot->builder.position, from->shown.instructions),
                            mapping ? mapping->binary : NULL,
                            mapping ? address - mapping->start + mapping->offset : address, 1 };
    if (slot->chunk->is_only_counted)
        rt_block_counts_add_edge(&decoder->counts, edge);
    else
        slot->builder.out_of_memory |= !RT_PUSH(&slot->chunk->edges, edge);
}

static bool enter_lane(struct rt_chunk_decoder *decoder, struct slot *slot)
{
    struct rt_cursor *cursor = slot->cursor;
    bool is_listed = !slot->chunk->is_only_counted;
    struct rt_lane_options options = rt_cursor_lane_options(cursor);

    if (decoder->lanes.counts_walks)
        options.walk_counts = decoder->walk_counts + (cursor->kept ? 0 : RT_MEMO_MOST_WALKS);
    options.needs_ticks = is_listed && decoder->decoding.keeps_time;
    /* A lane does not say at which position each edge lies. Only the ends of a span of time need that. */
    if ((is_listed && decoder->decoding.wants_edges) ||
        !rt_lanes_enter(&decoder->lanes, &slot->lane, &cursor->stepper, options))
        return false;
    rt_builder_begin_lane(&slot->builder, &slot->lane);
    return true;
}

static enum retread_status fail_as_cursor(const struct rt_cursor *cursor, struct retread_error *error)
{
    return rt_fail_at(error, cursor->error.code, cursor->error.position, "%s", cursor->error.message);
}

static bool is_overlong(const struct slot *slot)
{
    return is_too_long(slot) || (slot->has_overrun && slot->chunk->marks.count > MOST_MARKS);
}

/* Moves the stepper until a lane takes over or the chunk ends, and gives the slot's new state. */
static enum retread_status run_stepper(struct rt_chunk_decoder *decoder, struct slot *slot,
                                       enum slot_state *state, struct retread_error *error)
{
    struct rt_cursor *cursor = slot->cursor;

    for (*state = FREE; !slot->builder.out_of_memory;) {
        if (RT_UNLIKELY(is_overlong(slot))) {
            rt_builder_end_part(&slot->builder);
            slot->chunk->rest = RT_TAKE(slot->cursor);
            break;
        }
        if (RT_UNLIKELY(decoder->lanes.memo.memo->is_full)) {
            *state = AWAITS_MEMO;
            break;
        }
        bool kept = cursor->kept;
        enum rt_move move = rt_cursor_move(cursor);
        if (move == RT_MOVE_FAILED)
            return fail_as_cursor(cursor, error);
        take_jump(decoder, slot, kept);
        take_move(decoder, slot, move);
        if (move == RT_MOVE_END)
            break;

        kept = cursor->kept;
        if (!cursor->pending)
            rt_lane_skip_gap(&slot->lane);
        bool is_plain = rt_cursor_allows_fast_path(cursor);
        take_jump(decoder, slot, kept);
        if (is_plain && !is_overlong(slot) && enter_lane(decoder, slot)) {
            *state = IN_LANE;
            break;
        }
    }
    bool lacks_memory = slot->builder.out_of_memory || decoder->fetcher->fetcher.writer.out_of_memory;
    return lacks_memory ? rt_fail_memory(error) : RETREAD_OK;
}

static bool hold_memo(struct rt_chunk_decoder *decoder, struct rt_chunk *chunk)
{
    if (!chunk->is_only_counted && !RT_PUSH(&chunk->memos, decoder->lanes.memo.memo))
        return false;
    if (!chunk->is_only_counted)
        rt_memo_retain(decoder->lanes.memo.memo);
    return true;
}

/* RETREAD_END if no PSB in the chunk is one to start at. */
static enum retread_status begin_chunk(struct rt_chunk_decoder *decoder, struct slot *slot,
                                       struct retread_error *error)
{
    struct rt_chunk *chunk = slot->chunk;

    slot->has_begun = true;
    slot->has_overrun = false;
    rt_lane_restart(&slot->lane);
    if (chunk->is_later_part) {
        rt_cursor_destroy(slot->cursor);
        slot->cursor = RT_TAKE(chunk->rest);
        slot->cursor->stepper.fetcher = &decoder->fetcher->fetcher;
    }
    slot->cursor = slot->cursor ?: rt_cursor_create(decoder->flow, &decoder->fetcher->fetcher, BUFFER_SIZE);
    if (!slot->cursor || !hold_memo(decoder, chunk))
        return rt_fail_memory(error);
    if (!chunk->is_later_part && (chunk->from > chunk->until ||
                                  !rt_cursor_start(slot->cursor, chunk->stretch, chunk->from, chunk->until)))
        return RETREAD_END;
    if (!chunk->is_later_part && !chunk->is_only_counted && !rt_cursor_recall_resume_address(slot->cursor))
        return fail_as_cursor(slot->cursor, error);
    rt_builder_begin(&slot->builder, chunk, slot->cursor, decoder->decoding.keeps_time);
    return RETREAD_OK;
}

static bool replace_memo(struct rt_chunk_decoder *decoder)
{
    rt_chunk_decoder_flush(decoder);
    if (!rt_lanes_attach_memo(&decoder->lanes))
        return false;
    for (size_t i = 0; i < RT_LANES; i++) {
        if (decoder->states[i] != AWAITS_MEMO)
            continue;
        decoder->states[i] = STEPPING;
        if (!hold_memo(decoder, decoder->slots[i].chunk))
            return false;
    }
    return true;
}

/* Gives the index of the slot whose lane has handed back. */
static size_t run_lanes(struct rt_chunk_decoder *decoder)
{
    struct slot *slot = (struct slot *)rt_lanes_run(&decoder->lanes);

    if (slot->lane.has_walked) {
        rt_cursor_close_gap(slot->cursor);
        if (slot->chunk->is_only_counted && slot->cursor->kept)
            count_thread(decoder, slot->cursor);
    }
    return slot - decoder->slots;
}

enum retread_status rt_chunk_decoder_run(struct rt_chunk_decoder *decoder, struct rt_chunk **finished,
                                         struct retread_error *error)
{
    for (;;) {
        size_t index = first_slot_in(decoder, STEPPING);
        if (index == RT_LANES && decoder->lanes.running)
            index = run_lanes(decoder);
        if (index == RT_LANES) {
            if (!slots_in(decoder, AWAITS_MEMO))
                return RETREAD_END;
            if (!replace_memo(decoder))
                return rt_fail_memory(error);
            continue;
        }

        struct slot *slot = &decoder->slots[index];
        enum retread_status status = slot->has_begun ? RETREAD_OK : begin_chunk(decoder, slot, error);
        if (status == RETREAD_END)
            decoder->states[index] = FREE;
        else
            RT_TRY(status ?: run_stepper(decoder, slot, &decoder->states[index], error));
        if (decoder->states[index] == FREE) {
            *finished = slot->chunk;
            return RETREAD_OK;
        }
    }
}
