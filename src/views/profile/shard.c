#include "shard/results.h"
#include "views/profile/shard_chain.h"

void rt_profile_encode(struct rt_encoder *encoder, const struct retread_profile *profile)
{
    rt_encode(encoder, profile->options.detail);
    rt_encode(encoder, profile->options.by);
    rt_encode(encoder, profile->options.weight);
    rt_encode(encoder, profile->options.inlined);
    rt_encode(encoder, profile->emulated);

    rt_encode(encoder, profile->rows.count);
    RT_EACH (row, &profile->rows) {
        rt_encode_text(encoder, row->linker_name);
        rt_encode_text(encoder, row->path);
        rt_encode_text(encoder, row->build_id);
        rt_encode_text(encoder, row->file);
        rt_encode(encoder, row->line);
        rt_encode(encoder, row->inlined);
        rt_encode_text(encoder, profile->details.items[row - profile->rows.items].qualifier);
        rt_encode_text(encoder, profile->details.items[row - profile->rows.items].folded_names);
        rt_encode(encoder, row->self);
        rt_encode(encoder, row->total);
        rt_encode(encoder, row->calls);
    }

    rt_encode(encoder, profile->paths.nodes.count - 1);
    for (size_t i = 1; i < profile->paths.nodes.count; i++) {
        const struct rt_path *path = &profile->paths.nodes.items[i];
        rt_encode(encoder, i - 1 - path->parent);
        rt_encode(encoder, path->row);
        rt_encode(encoder, path->self);
        rt_encode(encoder, path->calls);
    }
    rt_profile_links_encode(encoder, profile->links);
}

static void decode_rows(struct rt_decoder *decoder, struct retread_profile *profile)
{
    RT_DECODE_EACH (decoder) {
        struct retread_profile_row like = { .linker_name = rt_decode_text(decoder) };
        struct rt_row_details details = { "", "" };
        size_t known = profile->rows.count;
        uint32_t index;

        like.path = rt_decode_text(decoder);
        like.build_id = rt_decode_text(decoder);
        like.file = rt_decode_text(decoder);
        like.line = rt_decode_up_to(decoder, UINT32_MAX);
        like.inlined = rt_decode_up_to(decoder, 1);
        if (decoder->version >= 2) {
            details.qualifier = rt_decode_text(decoder);
            details.folded_names = rt_decode_text(decoder);
        }
        if (!rt_decoder_has(decoder, rt_profile_detailed_row(profile, &like, details, &index)) ||
            !rt_decoder_expect(decoder, index == known, "a row is there twice"))
            return;
        profile->rows.items[index].self = rt_decode(decoder);
        profile->rows.items[index].total = rt_decode(decoder);
        profile->rows.items[index].calls = rt_decode(decoder);
    }
}

static void decode_paths(struct rt_decoder *decoder, struct retread_profile *profile)
{
    struct rt_paths *paths = &profile->paths;

    RT_DECODE_EACH (decoder) {
        size_t last = paths->nodes.count - 1, parent = last - rt_decode_up_to(decoder, last);
        uint64_t row = rt_decode(decoder);
        if (!rt_decoder_expect(decoder, row < profile->rows.count, "a call path names no row"))
            return;

        uint32_t node = rt_paths_child(paths, parent, row);
        if (!rt_decoder_has(decoder, node) ||
            !rt_decoder_expect(decoder, node > last, "a call path is there twice"))
            return;
        paths->nodes.items[node].self = rt_decode(decoder);
        paths->nodes.items[node].calls = rt_decode(decoder);
    }
}

struct retread_profile *rt_profile_decode(struct rt_decoder *decoder)
{
    struct retread_profile_options options = { sizeof options };
    struct retread_profile *profile;

    options.detail = rt_decode_up_to(decoder, RETREAD_PROFILE_STACKS);
    options.by = rt_decode_up_to(decoder, RETREAD_BY_MODULE);
    options.weight = rt_decode_up_to(decoder, RETREAD_WEIGHT_SAMPLES);
    options.inlined = rt_decode_up_to(decoder, 1);
    if (rt_decoder_has(decoder, retread_profile_create(&options, &profile, NULL) == RETREAD_OK)) {
        profile->emulated = rt_decode_up_to(decoder, 1);
        profile->joins_namesakes = decoder->version < 2;
        decode_rows(decoder, profile);
        decode_paths(decoder, profile);
        if (decoder->version >= 2)
            rt_profile_links_decode(decoder, profile);
    }
    return profile;
}
