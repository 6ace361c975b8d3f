/*
 * Steppers and lanes without a recording: a fuzzer's run has one thread, and needs no time. The trace is cut
 * at PSBs into chunks, so that several lanes can take turns.
 *
 * A chunk does not know what ran before it, so it counts nothing before its first block. The chunk before it
 * goes on past the PSB up to that block, and counts the edge or the gap that leads there.
 */
#include "views/bitmap/bitmap.h"

#include "base/error.h"
#include "flow/code/regions.h"
#include "flow/fast/lane.h"
#include "views/bitmap/edges.h"

enum {
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
    SHORTEST_CHUNK = 64, /* so that small inputs have several */
#else
    SHORTEST_CHUNK = 1 << 10,
#endif
    LONGEST_CHUNK = 64 << 10,
    /* Cutting takes a copy of the bitmap, which must cost less than it gains. */
    BITMAP_BYTES_PER_TRACE_BYTE = 16,
    LARGEST_COPY = 64 << 20,
    RUNS_BEFORE_RETRY = 64,
};

enum slot_state { FREE, STEPPING, IN_LANE };

/* A chunk that is being decoded. */
struct slot {
    struct rt_lane lane;
    struct rt_stepper stepper;
    enum slot_state state;
    uint64_t until; /* it ends at the first PSB from here on that a chunk can start at */
    rt_edge_source source;
    bool has_block, in_gap, is_past_end;
};

struct retread_bitmap_decoder {
    struct rt_lanes lanes;
    struct retread_processor processor;
    struct rt_code *code;
    struct rt_regions *regions;
    struct rt_image_fetcher *fetcher;
    struct rt_memos memos;
    struct rt_edge_counter counter;
    RT_ARRAY(uint8_t) bitmap_copy;
    bool stepper_only;
    unsigned uncut_runs; /* how many more are not cut, after one in which that failed */

    /* Of the current run. */
    struct retread_bitmap_run run;
    uint64_t chunk_size, next_chunk, gaps;
    bool returns_cross_psbs; /* a chunk has met a compressed return to a call from before its start */

    struct slot slots[RT_LANES];
};

static bool *out_of_memory(const struct retread_bitmap_decoder *decoder)
{
    return &decoder->fetcher->fetcher.writer.out_of_memory;
}

static void take_walks(struct rt_lanes *lanes, struct rt_lane *lane, size_t count)
{
    struct retread_bitmap_decoder *decoder = (struct retread_bitmap_decoder *)lanes;
    struct slot *slot = (struct slot *)lane;

    if (!rt_count_edges_of_walks(&decoder->counter, &slot->source, &lanes->memo, lane->walks, count))
        *out_of_memory(decoder) = true;
    slot->has_block = true;
    slot->in_gap = false;
}

enum retread_status retread_bitmap_decoder_create(const struct retread_image *image,
                                                  const struct retread_processor *processor,
                                                  struct retread_bitmap_decoder **decoder,
                                                  struct retread_error *error)
{
    struct retread_processor ours;

    RT_REQUIRE(image && decoder, error);
    RT_TRY(rt_copy_options(&ours, sizeof ours, processor, error));
    RT_REQUIRE(ours.filter_count <= RETREAD_MAX_FILTERS && ours.mtc_period < 16, error);
    ours.errata = ours.errata ?: retread_errata_of(ours.family, ours.model);

    struct retread_bitmap_decoder *made = rt_pages_alloc(sizeof *made, false);
    if (!made)
        return rt_fail_memory(error);
    rt_memos_init(&made->memos, 0);
    if (!(made->code = rt_code_create(false)) || !(made->regions = rt_regions_create(image, made->code)) ||
        !(made->fetcher = rt_image_fetcher_create(made->regions))) {
        retread_bitmap_decoder_destroy(made);
        return rt_fail_memory(error);
    }
    made->processor = ours;
    made->counter.code = made->code;
    rt_lanes_init(&made->lanes, &made->memos, RT_MEMO_FOR_COUNTS, &made->fetcher->fetcher, false);
    made->lanes.take_walks = take_walks;
    for (struct slot *slot = made->slots; slot < made->slots + RT_LANES; slot++) {
        slot->stepper.fetcher = &made->fetcher->fetcher;
        slot->stepper.distrust_targets = true;
        slot->stepper.events.options.processor = &made->processor;
    }
    *decoder = made;
    return RETREAD_OK;
}

void rt_bitmap_decoder_use_stepper_only(struct retread_bitmap_decoder *decoder)
{
    decoder->stepper_only = true;
}

void retread_bitmap_decoder_destroy(struct retread_bitmap_decoder *decoder)
{
    if (!decoder)
        return;
    rt_lanes_release(&decoder->lanes);
    rt_memos_release(&decoder->memos);
    rt_edge_counter_release(&decoder->counter);
    RT_RELEASE(&decoder->bitmap_copy);
    free(decoder->fetcher);
    rt_regions_destroy(decoder->regions);
    rt_code_destroy(decoder->code);
    rt_pages_free(decoder, sizeof *decoder);
}

/* Moves the stepper to the PSB at which a chunk starts. The first chunk can start at any. */
static bool find_start(struct rt_stepper *stepper, uint64_t from, uint64_t until)
{
    struct rt_event_reader *events = &stepper->events;

    rt_stepper_restart(stepper, from);
    while (rt_window_find_psb(&events->window, from ? until : UINT64_MAX)) {
        uint64_t psb = events->window.position;
        const struct rt_trace_event *item = rt_events_peek(events);
        if (!from || (item->kind == RT_TRACE_PSB && item->psb.stands_alone))
            return true;
        rt_events_restart(events, psb + 1);
    }
    return false;
}

/* Leaves the slot free if no chunk is left. */
static void begin_chunk(struct retread_bitmap_decoder *decoder, struct slot *slot)
{
    struct rt_stepper *stepper = &slot->stepper;

    for (slot->state = FREE; slot->state == FREE && decoder->next_chunk < decoder->run.trace_size;) {
        uint64_t from = decoder->next_chunk;
        rt_stepper_set_view(stepper, decoder->run.view);
        stepper->events.window = rt_window_of(decoder->run.trace, decoder->run.trace_size);
        stepper->events.window.psb_cuts_packets = true;
        bool found = find_start(stepper, from, from + decoder->chunk_size);
        decoder->gaps += !from && !found;
        slot->until = decoder->next_chunk =
            RT_MAX(from + decoder->chunk_size, from ? 0 : stepper->events.window.position);
        slot->state = found ? STEPPING : FREE;
        slot->source = 0;
        slot->has_block = !from;
        slot->in_gap = stepper->returns.partial = from;
        slot->is_past_end = false;
        rt_lane_restart(&slot->lane);
    }
}

static void note_gap(struct retread_bitmap_decoder *decoder, struct slot *slot)
{
    decoder->gaps += !slot->in_gap;
    slot->in_gap = true;
    slot->source = 0;
}

/* Moves the stepper once. False at the end of the chunk. */
static bool step(struct retread_bitmap_decoder *decoder, struct slot *slot)
{
    struct rt_stepper_result result;
    enum rt_stepper_outcome outcome = rt_stepper_poll(&slot->stepper, &result);

    switch (outcome == RT_STEPPER_READY ? rt_stepper_walk(&slot->stepper, &result) : outcome) {
    case RT_STEPPER_BLOCK:
        if (!rt_count_edge_to_block(&decoder->counter, &slot->source, result.place.block))
            *out_of_memory(decoder) = true;
        slot->has_block = true;
        slot->in_gap = false;
        return !slot->is_past_end;
    case RT_STEPPER_PSB:
        slot->is_past_end |= result.item->psb.stands_alone && result.item->offset >= slot->until;
        return !slot->is_past_end || slot->has_block;
    case RT_STEPPER_EVENT:
        if (result.item->event.type == RETREAD_EVENT_OVERFLOW)
            note_gap(decoder, slot);
        else if (result.item->event.type == RETREAD_EVENT_INTERRUPT)
            slot->source = 0;
        return true;
    case RT_STEPPER_FAULT: note_gap(decoder, slot); return true;
    case RT_STEPPER_NEEDS_CALLER: decoder->returns_cross_psbs = true; return false;
    default: return false;
    }
}

static bool enter_lane(struct retread_bitmap_decoder *decoder, struct slot *slot)
{
    return !decoder->stepper_only && !slot->is_past_end && rt_stepper_prepare_for_lane(&slot->stepper) &&
           rt_lanes_enter(&decoder->lanes, &slot->lane, &slot->stepper,
                          (struct rt_lane_options){ UINT64_MAX, UINT64_MAX });
}

/* Goes on until the slot's lane runs, or no chunk is left, or the memo must be replaced. */
static void run_stepper(struct retread_bitmap_decoder *decoder, struct slot *slot)
{
    while (slot->state == STEPPING && !decoder->lanes.memo.memo->is_full && !*out_of_memory(decoder)) {
        if (!step(decoder, slot))
            begin_chunk(decoder, slot);
        else if (enter_lane(decoder, slot))
            slot->state = IN_LANE;
    }
}

static void replace_memo(struct retread_bitmap_decoder *decoder)
{
    rt_edge_counter_flush(&decoder->counter);
    rt_edge_counter_forget_walks(&decoder->counter);
    *out_of_memory(decoder) |= !rt_lanes_attach_memo(&decoder->lanes);
}

static void decode(struct retread_bitmap_decoder *decoder, uint64_t chunk_size)
{
    const struct rt_memo_user *user = &decoder->lanes.memo;

    decoder->chunk_size = chunk_size;
    decoder->next_chunk = decoder->gaps = decoder->counter.edges = 0;
    for (size_t i = 0; i < RT_LANES; i++)
        begin_chunk(decoder, &decoder->slots[i]);
    do {
        if (!user->memo || user->memo->is_full)
            replace_memo(decoder);
        for (size_t i = 0; i < RT_LANES && user->memo; i++)
            run_stepper(decoder, &decoder->slots[i]);
        while (decoder->lanes.running) {
            struct slot *slot = (struct slot *)rt_lanes_run(&decoder->lanes);
            slot->state = STEPPING;
            run_stepper(decoder, slot);
        }
    } while (!*out_of_memory(decoder) && user->memo->is_full);
    rt_edge_counter_flush(&decoder->counter);
}

/* False, with the bitmap as it was, if the trace must be decoded in one piece. */
static bool decode_in_chunks(struct retread_bitmap_decoder *decoder)
{
    const struct retread_bitmap_run *run = &decoder->run;

    if (decoder->stepper_only || decoder->uncut_runs || run->trace_size < 2 * SHORTEST_CHUNK ||
        run->bitmap_size / BITMAP_BYTES_PER_TRACE_BYTE > run->trace_size || run->bitmap_size > LARGEST_COPY ||
        !RT_RESERVE(&decoder->bitmap_copy, run->bitmap_size))
        return false;
    memcpy(decoder->bitmap_copy.items, run->bitmap, run->bitmap_size);
    decode(decoder,
           RT_MIN(RT_MAX(run->trace_size / (4 * RT_LANES), (size_t)SHORTEST_CHUNK), (size_t)LONGEST_CHUNK));
    if (!decoder->returns_cross_psbs)
        return true;
    decoder->returns_cross_psbs = false;
    memcpy(run->bitmap, decoder->bitmap_copy.items, run->bitmap_size);
    decoder->uncut_runs = RUNS_BEFORE_RETRY;
    return false;
}

enum retread_status retread_bitmap_add(struct retread_bitmap_decoder *decoder,
                                       const struct retread_bitmap_run *run,
                                       struct retread_bitmap_result *result, struct retread_error *error)
{
    struct retread_bitmap_run ours;

    RT_REQUIRE(decoder && run, error);
    RT_TRY(rt_copy_options(&ours, sizeof ours, run, error));
    RT_REQUIRE(ours.trace || !ours.trace_size, error);
    RT_REQUIRE(ours.bitmap && __builtin_popcountll(ours.bitmap_size) == 1 &&
                   ours.bitmap_size - 1 <= UINT32_MAX,
               error);

    decoder->run = ours;
    decoder->counter.bitmap = ours.bitmap;
    decoder->counter.mask = ours.bitmap_size - 1;
    decoder->uncut_runs -= decoder->uncut_runs > 0;
    *out_of_memory(decoder) = false;
    if (!decode_in_chunks(decoder))
        decode(decoder, ours.trace_size);
    if (*out_of_memory(decoder))
        return rt_fail_memory(error);
    if (result)
        *result = (struct retread_bitmap_result){ decoder->counter.edges, decoder->gaps };
    return RETREAD_OK;
}
