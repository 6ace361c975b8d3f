#include "shard/results.h"

void rt_gaps_encode(struct rt_encoder *encoder, const struct rt_gap_summary *gaps)
{
    rt_encode(encoder, gaps->groups.count);
    RT_EACH (group, &gaps->groups) {
        rt_encode(encoder, group->count);
        rt_encode_text(encoder, group->file);
        rt_encode_text(encoder, group->build_id);
        rt_encode(encoder, group->cause);
        rt_encode(encoder, group->stream);
        rt_encode(encoder, group->offset);
        rt_encode(encoder, group->address);
        rt_encode_text(encoder, group->text);
    }
}

void rt_gaps_decode(struct rt_decoder *decoder, const char *recording, struct rt_gap_summary *gaps)
{
    RT_DECODE_EACH (decoder) {
        struct rt_summed_gaps group = { rt_decode(decoder), .recording = recording };
        group.file = rt_decode_text_or_null(decoder);
        group.build_id = rt_decode_text_or_null(decoder);
        group.cause = rt_decode_up_to(decoder, INT32_MAX);
        rt_decoder_expect(decoder, retread_gap_name(group.cause), "a gap has an unknown cause");
        group.stream = rt_decode_up_to(decoder, UINT32_MAX);
        group.offset = rt_decode(decoder);
        group.address = rt_decode(decoder);
        group.text = rt_decode_text(decoder);
        rt_decoder_has(decoder, rt_gap_summary_add(gaps, group));
    }
}
