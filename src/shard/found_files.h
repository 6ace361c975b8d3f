/*
 * What a shard found of the binaries that it needed. Shards that found different things, as when one machine
 * lacks a debug file, would add up to something that no whole run gives.
 */
#ifndef RT_SHARD_FOUND_FILES_H
#define RT_SHARD_FOUND_FILES_H

#include "shard/codec.h"

#include <retread/image.h>

/* What the shards of one recording have found so far. A zeroed one is empty. */
struct rt_found_files {
    RT_ARRAY(struct rt_found_file {
        uint64_t value;
        const char *shard;
    })
    all;
    struct rt_map places; /* from a binary and a topic, to an index plus one */
};

void rt_found_files_encode(struct rt_encoder *encoder, const struct retread_image *image);

/* Fails if a shard found something else than an earlier one did. Its name must last. Damage goes to the
 * decoder. */
enum retread_status rt_found_files_decode(struct rt_decoder *decoder, const char *shard,
                                          struct rt_found_files *found_files, struct retread_error *error);

void rt_found_files_release(struct rt_found_files *found_files);

#endif
