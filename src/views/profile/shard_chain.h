/*
 * What links a shard's profile to those before and after it: see callstack/shard_stacks.h. Here its frames
 * are rows of the profile.
 */
#ifndef RT_VIEWS_PROFILE_SHARD_CHAIN_H
#define RT_VIEWS_PROFILE_SHARD_CHAIN_H

#include "callstack/shard_stacks.h"
#include "shard/codec.h"
#include "views/profile/sites.h"

struct rt_linked_frame {
    uint32_t first_row, row_count; /* in the links' `rows`: its function's, and those inlined at its site */
    bool is_tail, forwards;
    uint64_t return_address;
};

struct rt_linked_segment {
    uint32_t stand_in; /* a row */
    enum rt_segment_end end;
    bool is_in_part;
    struct rt_linked_frame base;
};

struct rt_profile_links {
    RT_ARRAY(struct rt_linked_segment) segments;
    bool has_last_frames;
    RT_ARRAY(struct rt_linked_frame) last_frames;
    RT_ARRAY(uint32_t) rows;
};

/* Gives the profile its links. False when memory runs out. */
bool rt_profile_link(struct retread_profile *profile, struct rt_functions *functions,
                     const struct rt_shard_stacks *stacks);
void rt_profile_links_destroy(struct rt_profile_links *links);

void rt_profile_links_encode(struct rt_encoder *encoder, const struct rt_profile_links *links);
void rt_profile_links_decode(struct rt_decoder *decoder, struct retread_profile *profile);

/* The stack at the end of the shards that have been added. A zeroed one is before the first. */
struct rt_shard_chain {
    RT_ARRAY(struct rt_chained_frame) frames;
};

/*
 * Adds a recording's next shard with links to the sum, and spoils that shard. RETREAD_ERR_MISMATCH, without a
 * message, if it does not go on from the stack.
 */
enum retread_status rt_shard_chain_add(struct rt_shard_chain *chain, struct retread_profile *sum,
                                       struct retread_profile *shard);

#endif
