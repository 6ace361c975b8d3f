#include "shard/results.h"
#include "views/stats/stats.h"

void rt_stats_encode(struct rt_encoder *encoder, const struct retread_stats *stats)
{
    rt_encode(encoder, stats->instructions);
    rt_encode(encoder, stats->conditionals);
    rt_encode(encoder, stats->calls);
    rt_encode(encoder, stats->returns);
    rt_encode(encoder, stats->trace_bytes);
    rt_encode(encoder, stats->timed);
    rt_encode(encoder, stats->tids.count);
    RT_EACH (tid, &stats->tids)
        rt_encode(encoder, (uint32_t)*tid);
}

void rt_stats_decode(struct rt_decoder *decoder, struct retread_stats *stats, struct rt_map *tids)
{
    stats->instructions += rt_decode(decoder);
    stats->conditionals += rt_decode(decoder);
    stats->calls += rt_decode(decoder);
    stats->returns += rt_decode(decoder);
    stats->trace_bytes += rt_decode(decoder);
    stats->timed |= rt_decode_up_to(decoder, 1);
    RT_DECODE_EACH (decoder)
        rt_decoder_has(decoder, rt_map_insert(tids, rt_decode_up_to(decoder, UINT32_MAX)));
}
