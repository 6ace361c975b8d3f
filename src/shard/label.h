/* What a shard is a part of. */
#ifndef RT_SHARD_LABEL_H
#define RT_SHARD_LABEL_H

#include "shard/codec.h"

#include <retread/flow.h>

enum rt_result_kind { RT_RESULT_STATS, RT_RESULT_PROFILE, RT_RESULT_COVERAGE, RT_RESULT_PGO };

struct rt_shard_label {
    enum rt_result_kind kind;
    uint32_t shard, shard_count;
    uint32_t rules;     /* one of RT_SHARD_RULES_FOR_*, as the writer knew it */
    uint64_t recording; /* a digest of its contents, so that its path does not matter */
    uint32_t selection; /* a digest of the threads, the span of time, the processor and the mappings */
    const char *name;   /* of the recording */
    bool emulated;
    bool selects; /* only some threads, or a span of time */
};

/* Fills in all but the kind. */
enum retread_status rt_label_make(struct rt_shard_label *label, const struct retread_recording *recording,
                                  const struct retread_flow_options *options, struct retread_error *error);

void rt_label_encode(struct rt_encoder *encoder, const struct rt_shard_label *label);
struct rt_shard_label rt_label_decode(struct rt_decoder *decoder);

#endif
