/*
 * What a shard found of the binaries that it needed. Shards that found different things, as when one machine
 * lacks a debug file, would add up to something that no whole run gives.
 */
#ifndef RT_SHARD_FINDINGS_H
#define RT_SHARD_FINDINGS_H

#include "shard/codec.h"

#include <retread/image.h>

/* Those of one recording's shards so far. A zeroed one is empty. */
struct rt_findings {
    RT_ARRAY(struct rt_finding {
        uint64_t value;
        const char *shard;
    })
    all;
    struct rt_map places; /* from a binary and a topic, to an index plus one */
};

void rt_findings_encode(struct rt_encoder *encoder, const struct retread_image *image);

/* Adds a shard's, and fails if they contradict another's. Its name must last. Damage goes to the decoder. */
enum retread_status rt_findings_decode(struct rt_decoder *decoder, const char *shard,
                                       struct rt_findings *findings, struct retread_error *error);

void rt_findings_release(struct rt_findings *findings);

#endif
