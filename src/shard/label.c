#include "shard/label.h"

#include "base/error.h"
#include "flow/fast/shard_plan.h"
#include "image/image.h"
#include "recording/recording.h"

#include <zlib.h>

/* No shard should have to read the whole recording to say which it is. */
enum { EXCERPTS = 256, EXCERPT_SIZE = 16 << 10 };

static uint32_t mix(uint32_t digest, uint64_t number)
{
    return crc32_z(digest, (const uint8_t *)&number, sizeof number);
}

/* Both ends, and evenly between them. A small file is read whole. */
static enum retread_status digest_file(const struct rt_store *store, uint64_t start, uint64_t excerpts,
                                       uint32_t *digest, struct retread_error *error)
{
    uint64_t size = rt_store_file(store, start)->size, length = RT_MIN(size, (uint64_t)EXCERPT_SIZE);
    uint8_t bytes[EXCERPT_SIZE];

    excerpts = RT_MAX(RT_MIN(excerpts, size / EXCERPT_SIZE + 1), 2);
    for (uint32_t i = 0; i < excerpts && length; i++) {
        RT_TRY(rt_store_read(store, start + rt_shard_start(size - length, i, excerpts - 1), bytes, length,
                             error));
        *digest = crc32_z(*digest, bytes, length);
    }
    return RETREAD_OK;
}

static enum retread_status digest_recording(const struct retread_recording *recording, uint64_t *digest,
                                            struct retread_error *error)
{
    size_t files = recording->part_count + 1;
    uint32_t contents = 0, outline = 0;

    for (size_t i = 0; i < files; i++) {
        uint64_t start = recording->start + rt_place(i, 0);
        RT_TRY(digest_file(&recording->store, start, EXCERPTS / files, &contents, error));
        outline = mix(outline, rt_store_file(&recording->store, start)->size);
    }
    RT_EACH (stretch, &recording->stretches)
        outline = mix(mix(mix(outline, stretch->public.size), stretch->public.reference), stretch->tid);
    *digest = (uint64_t)outline << 32 | contents;
    return RETREAD_OK;
}

static uint32_t digest_processor(const struct retread_processor *processor)
{
    uint32_t digest = mix(mix(0, processor->errata), processor->nominal_ratio);

    digest = mix(mix(mix(digest, processor->tsc_ctc_numerator), processor->tsc_ctc_denominator),
                 processor->mtc_period);
    digest = mix(mix(mix(digest, processor->time_zero), processor->time_mult), processor->time_shift);
    for (size_t i = 0; i < processor->filter_count && i < RETREAD_MAX_FILTERS; i++)
        digest = mix(mix(digest, processor->filters[i].first), processor->filters[i].last);
    return digest;
}

/* The threads are a set: neither their order nor a repeat makes a difference. */
static bool digest_selection(const struct retread_recording *recording,
                             const struct retread_flow_options *options, uint32_t *digest)
{
    __attribute__((cleanup(rt_map_release))) struct rt_map seen = { 0 };
    uint64_t threads = 0;

    for (size_t i = 0; i < options->tid_count; i++) {
        uint64_t *times = rt_map_insert(&seen, (uint32_t)options->tids[i]);
        if (!times)
            return false;
        threads += (*times)++ ? 0 : mix(1, options->tids[i]) + 1ULL;
    }
    *digest = mix(digest_processor(&recording->processor), recording->image->layout);
    *digest = mix(mix(mix(*digest, threads), options->from), options->until);
    return true;
}

enum retread_status rt_label_make(struct rt_shard_label *label, const struct retread_recording *recording,
                                  const struct retread_flow_options *options, struct retread_error *error)
{
    *label = (struct rt_shard_label){
        .shard = options->shard,
        .shard_count = options->shard_count,
        .rules =
            options->from || options->until ? RT_SHARD_RULES_FOR_STACKS_AND_TIME : RT_SHARD_RULES_FOR_COUNTS,
        .name = recording->name,
        .selects = options->tid_count || options->from || options->until,
        .emulated = recording->flags & RETREAD_RECORDING_EMULATED,
    };
    if (!digest_selection(recording, options, &label->selection))
        return rt_fail_memory(error);
    return digest_recording(recording, &label->recording, error);
}

void rt_label_encode(struct rt_encoder *encoder, const struct rt_shard_label *label)
{
    rt_encode(encoder, label->kind);
    rt_encode(encoder, label->shard);
    rt_encode(encoder, label->shard_count);
    rt_encode(encoder, label->rules);
    rt_encode(encoder, label->recording);
    rt_encode(encoder, label->selection);
    rt_encode_text(encoder, label->name);
    rt_encode(encoder, label->emulated);
    rt_encode(encoder, label->selects);
}

struct rt_shard_label rt_label_decode(struct rt_decoder *decoder)
{
    struct rt_shard_label label;

    label.kind = rt_decode_up_to(decoder, RT_RESULT_PGO);
    label.shard = rt_decode_up_to(decoder, RETREAD_MOST_SHARDS);
    label.shard_count = rt_decode_up_to(decoder, RETREAD_MOST_SHARDS);
    rt_decoder_expect(decoder, label.shard < label.shard_count,
                      "its number is not below the number of shards");
    label.rules = rt_decode_up_to(decoder, UINT32_MAX);
    label.recording = rt_decode(decoder);
    label.selection = rt_decode_up_to(decoder, UINT32_MAX);
    label.name = rt_decode_text(decoder);
    label.emulated = rt_decode_up_to(decoder, 1);
    label.selects = rt_decode_up_to(decoder, 1);
    return label;
}
