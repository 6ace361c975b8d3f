/* A stepper and its fast path, without a recording: a fuzzer's run has one thread, and needs no time. */
#include <retread/bitmap.h>

#include "base/error.h"
#include "base/map.h"
#include "flow/code/regions.h"
#include "flow/fast/fast_walk.h"

enum { SPRINT_BLOCKS = 2048, SPRINT_RUNS = 256 };

struct retread_bitmap_decoder {
    struct retread_processor processor;
    struct rt_code *code;
    struct rt_regions *regions;
    struct rt_image_fetcher *fetcher;
    struct rt_map salts; /* by binary */
    struct rt_stepper stepper;
    const struct retread_block *blocks[SPRINT_BLOCKS];
    struct rt_fast_walk_run runs[SPRINT_RUNS];
};

struct painter {
    struct retread_bitmap_decoder *decoder;
    uint8_t *bitmap;
    uint32_t mask;
    uint64_t source; /* a hash of the last block's end */
    bool branched;   /* whether the trace decided where that block went */
    bool in_gap;
    const struct retread_binary *binary;
    uint64_t salt;
    struct retread_bitmap_result result;
};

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

    struct retread_bitmap_decoder *made = calloc(1, sizeof *made);
    if (!made || !(made->code = rt_code_create(false)) ||
        !(made->regions = rt_regions_create(image, made->code)) ||
        !(made->fetcher = rt_image_fetcher_create(made->regions))) {
        retread_bitmap_decoder_destroy(made);
        return rt_fail_memory(error);
    }
    made->processor = ours;
    *decoder = made;
    return RETREAD_OK;
}

void retread_bitmap_decoder_destroy(struct retread_bitmap_decoder *decoder)
{
    if (!decoder)
        return;
    free(decoder->fetcher);
    rt_regions_destroy(decoder->regions);
    rt_code_destroy(decoder->code);
    rt_map_release(&decoder->salts);
    free(decoder);
}

/* Equal offsets in two files must not share their bytes of the bitmap. */
static bool enter_binary(struct painter *painter, struct retread_binary *binary)
{
    uint64_t *salt = rt_map_insert(&painter->decoder->salts, (uintptr_t)binary);

    if (!salt)
        return false;
    if (!*salt) {
        const char *path = retread_binary_path(binary);
        const uint8_t *id;
        size_t id_size = retread_binary_build_id(binary, &id);
        *salt = id_size ? rt_hash_bytes(id, id_size) : rt_hash_bytes(path, strlen(path));
    }
    painter->binary = binary;
    painter->salt = *salt;
    return true;
}

/* The blocks are all of one binary. False when memory runs out. */
static bool paint(struct painter *painter, const struct retread_block *const *blocks, size_t count)
{
    if (!count)
        return true;
    struct retread_binary *binary = rt_block_of(blocks[0])->unit->binary;
    if (binary != painter->binary && !enter_binary(painter, binary))
        return false;

    /* A copy, since a store to the bitmap might change anything else. */
    struct painter own = *painter;
    for (size_t i = 0; i < count; i++) {
        const struct retread_block *block = blocks[i];
        uint64_t start = own.salt + block->offset;
        uint8_t *byte = &own.bitmap[rt_hash(own.source ^ start) >> 32 & own.mask];
        own.source = rt_hash(start + block->size) >> 16;
        *byte += own.branched & (*byte != UINT8_MAX);
        own.result.edges += own.branched;
        own.branched = rt_block_needs_trace(rt_block_of(block));
    }
    own.in_gap = false;
    *painter = own;
    return true;
}

static bool sprint_ahead(struct painter *painter)
{
    struct retread_bitmap_decoder *decoder = painter->decoder;

    rt_stepper_settle(&decoder->stepper);
    while (rt_stepper_is_plain(&decoder->stepper)) {
        struct rt_fast_walk walk = { decoder->blocks, decoder->blocks + SPRINT_BLOCKS,
                                     decoder->runs,   decoder->runs + SPRINT_RUNS,
                                     UINT64_MAX,      UINT64_MAX,
                                     UINT64_MAX };
        rt_fast_walk(&decoder->stepper, &walk);
        if (walk.blocks == decoder->blocks)
            break;
        for (const struct rt_fast_walk_run *run = decoder->runs; run < walk.runs; run++)
            if (!paint(painter, run->first, (run + 1 < walk.runs ? run[1].first : walk.blocks) - run->first))
                return false;
    }
    return true;
}

static void note_gap(struct painter *painter)
{
    painter->result.gaps += !painter->in_gap;
    painter->in_gap = true;
    painter->branched = false;
}

/* False when memory runs out. */
static bool follow(struct painter *painter)
{
    struct rt_stepper *stepper = &painter->decoder->stepper;

    for (struct rt_stepper_result step; sprint_ahead(painter);) {
        enum rt_stepper_outcome kind = rt_stepper_poll(stepper, &step);
        if (kind == RT_STEPPER_READY)
            kind = rt_stepper_walk(stepper, &step);
        if (kind == RT_STEPPER_END || kind == RT_STEPPER_NO_MEMORY)
            return kind == RT_STEPPER_END;
        if (kind == RT_STEPPER_BLOCK &&
            !paint(painter, &(const struct retread_block *){ &step.place.block->shown }, 1))
            return false;
        if (kind == RT_STEPPER_FAULT ||
            (kind == RT_STEPPER_EVENT && step.item->event.type == RETREAD_EVENT_OVERFLOW))
            note_gap(painter);
        else if (kind == RT_STEPPER_EVENT && step.item->event.type == RETREAD_EVENT_INTERRUPT)
            painter->branched = false;
    }
    return false;
}

/* Nothing but the code is left of the run before. False if the trace has no PSB. */
static bool start(struct retread_bitmap_decoder *decoder, const struct retread_bitmap_run *run)
{
    struct rt_stepper *stepper = &decoder->stepper;

    *stepper = (struct rt_stepper){ &decoder->fetcher->fetcher, run->view, .distrust_targets = true };
    stepper->events.options.processor = &decoder->processor;
    stepper->events.window = rt_window_of(run->trace, run->trace_size);
    stepper->events.window.psb_cuts_packets = true;
    if (!rt_window_find_psb(&stepper->events.window, UINT64_MAX))
        return false;
    rt_stepper_restart(stepper, stepper->events.window.position);
    return true;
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

    struct painter painter = { decoder, ours.bitmap, ours.bitmap_size - 1 };
    if (ours.trace_size && !start(decoder, &ours))
        note_gap(&painter);
    else if (ours.trace_size && !follow(&painter))
        return rt_fail_memory(error);
    if (result)
        *result = painter.result;
    return RETREAD_OK;
}
