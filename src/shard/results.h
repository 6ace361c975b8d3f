/* The parts of a shard's body, each in a file that both writes and reads it. Failures go to the decoder. */
#ifndef RT_SHARD_RESULTS_H
#define RT_SHARD_RESULTS_H

#include "flow/gap_summary.h"
#include "shard/codec.h"

#include <retread/shard.h>

void rt_gaps_encode(struct rt_encoder *encoder, const struct rt_gap_summary *gaps);
/* Adds to the summary. */
void rt_gaps_decode(struct rt_decoder *decoder, const char *recording, struct rt_gap_summary *gaps);

void rt_stats_encode(struct rt_encoder *encoder, const struct retread_stats *stats);
/* Adds to the sums, but for the threads, whose ids become keys of the map. */
void rt_stats_decode(struct rt_decoder *decoder, struct retread_stats *stats, struct rt_map *tids);

void rt_profile_encode(struct rt_encoder *encoder, const struct retread_profile *profile);
/* Destroy the result, also after a failure. */
struct retread_profile *rt_profile_decode(struct rt_decoder *decoder);

void rt_coverage_encode(struct rt_encoder *encoder, const struct retread_coverage *coverage);
/* The same. */
struct retread_coverage *rt_coverage_decode(struct rt_decoder *decoder);

void rt_pgo_encode(struct rt_encoder *encoder, const struct retread_pgo *pgo);
/* The same. */
struct retread_pgo *rt_pgo_decode(struct rt_decoder *decoder);

#endif
