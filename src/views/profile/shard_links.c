/* Making, writing and reading the links of a shard's profile. */
#include "views/profile/shard_chain.h"

static bool add_rows(struct rt_profile_links *links, const struct rt_sites *sites, uint32_t site)
{
    const struct rt_site *last = &sites->by_id.items[site];
    return (!last->outer || add_rows(links, sites, last->outer)) && RT_PUSH(&links->rows, last->row);
}

static bool link_frame(struct rt_profile_links *links, struct rt_sites *sites,
                       const struct rt_shard_frame *frame, struct rt_linked_frame *linked)
{
    uint32_t site = rt_site_at(sites, frame->function, frame->site), first = links->rows.count;

    if (!site || !add_rows(links, sites, site))
        return false;
    *linked = (struct rt_linked_frame){ first, links->rows.count - first, frame->is_tail, frame->forwards,
                                        frame->return_address };
    return true;
}

bool rt_profile_link(struct retread_profile *profile, struct rt_functions *functions,
                     const struct rt_shard_stacks *stacks)
{
    __attribute__((cleanup(rt_sites_release))) struct rt_sites sites = { profile, functions };
    struct rt_profile_links *links = profile->links = calloc(1, sizeof *links);

    if (!links || !RT_EXTEND(&links->segments, stacks->segments.count) ||
        !RT_EXTEND(&links->last_frames, stacks->last_frames.count))
        return false;
    links->has_last_frames = stacks->has_last_frames;
    for (size_t i = 0; i < stacks->segments.count; i++) {
        const struct rt_base_segment *segment = &stacks->segments.items[i];
        uint32_t stand_in = rt_site_of_function(&sites, segment->stand_in);
        if (!stand_in)
            return false;
        links->segments.items[i] =
            (struct rt_linked_segment){ sites.by_id.items[stand_in].row, segment->end, segment->is_in_part };
        if (!link_frame(links, &sites, &segment->base, &links->segments.items[i].base))
            return false;
    }
    for (size_t i = 0; i < stacks->last_frames.count; i++)
        if (!link_frame(links, &sites, &stacks->last_frames.items[i], &links->last_frames.items[i]))
            return false;
    return true;
}

void rt_profile_links_destroy(struct rt_profile_links *links)
{
    if (!links)
        return;
    RT_RELEASE(&links->segments);
    RT_RELEASE(&links->last_frames);
    RT_RELEASE(&links->rows);
    free(links);
}

static void encode_frame(struct rt_encoder *encoder, const struct rt_profile_links *links,
                         const struct rt_linked_frame *frame)
{
    rt_encode(encoder, frame->row_count);
    for (uint32_t i = 0; i < frame->row_count; i++)
        rt_encode(encoder, links->rows.items[frame->first_row + i]);
    rt_encode(encoder, frame->is_tail | frame->forwards << 1);
    rt_encode(encoder, frame->return_address);
}

void rt_profile_links_encode(struct rt_encoder *encoder, const struct rt_profile_links *links)
{
    rt_encode(encoder, !!links);
    if (!links)
        return;
    rt_encode(encoder, links->segments.count);
    RT_EACH (segment, &links->segments) {
        rt_encode(encoder, segment->stand_in);
        rt_encode(encoder, segment->end);
        rt_encode(encoder, segment->is_in_part);
        encode_frame(encoder, links, &segment->base);
    }
    rt_encode(encoder, links->has_last_frames);
    rt_encode(encoder, links->last_frames.count);
    RT_EACH (frame, &links->last_frames)
        encode_frame(encoder, links, frame);
}

static uint32_t decode_row(struct rt_decoder *decoder, const struct retread_profile *profile)
{
    uint64_t row = rt_decode(decoder);
    return rt_decoder_expect(decoder, row < profile->rows.count, "a frame names no row") ? row : 0;
}

static struct rt_linked_frame decode_frame(struct rt_decoder *decoder, struct retread_profile *profile)
{
    struct rt_linked_frame frame = { profile->links->rows.count };

    RT_DECODE_EACH (decoder)
        frame.row_count +=
            rt_decoder_has(decoder, RT_PUSH(&profile->links->rows, decode_row(decoder, profile)));
    rt_decoder_expect(decoder, frame.row_count, "a frame has no row");
    unsigned flags = rt_decode_up_to(decoder, 3);
    frame.is_tail = flags & 1;
    frame.forwards = flags & 2;
    frame.return_address = rt_decode(decoder);
    return frame;
}

void rt_profile_links_decode(struct rt_decoder *decoder, struct retread_profile *profile)
{
    if (!rt_decode_up_to(decoder, 1) ||
        !rt_decoder_has(decoder, (profile->links = calloc(1, sizeof *profile->links))))
        return;
    RT_DECODE_EACH (decoder) {
        struct rt_linked_segment segment = { decode_row(decoder, profile) };
        segment.end = rt_decode_up_to(decoder, RT_SEGMENT_GOES_ON);
        segment.is_in_part = rt_decode_up_to(decoder, 1);
        segment.base = decode_frame(decoder, profile);
        rt_decoder_has(decoder, RT_PUSH(&profile->links->segments, segment));
    }
    profile->links->has_last_frames = rt_decode_up_to(decoder, 1);
    RT_DECODE_EACH (decoder)
        rt_decoder_has(decoder, RT_PUSH(&profile->links->last_frames, decode_frame(decoder, profile)));
}
