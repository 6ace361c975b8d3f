/*
 * What a pass shows if it is one shard of a trace that is divided by position. It shows the chunks that start
 * in the shard. It may join other chunks too, with the batch writer muted.
 */
#ifndef RT_CALLSTACK_SHARD_PASS_H
#define RT_CALLSTACK_SHARD_PASS_H

#include "callstack/join.h"

/* The numbers of the chunks that start in the shard. `end` is left out. */
struct rt_shard_chunks {
    uint64_t first, end;
};

struct rt_shard_chunks rt_shard_chunks_of(const struct retread_flow *flow);

/*
 * Empties `stacks` and lets the join fill it in, if the shards of this flow can be chained. With
 * `may_be_relative`, the pass then skips the trace before the shard.
 */
void rt_shard_attach_stacks(struct rt_join *join, struct rt_shard_chunks own, struct rt_shard_stacks *stacks,
                            bool may_be_relative);

/* The following hold for any join. One that is not divided by position owns everything. */

bool rt_shard_is_relative(const struct rt_join *join);
bool rt_shard_owns_chunk(const struct rt_join *join, struct rt_shard_chunks own, uint64_t number);
/* Whether the shard shows what a thread does after its last chunk. */
bool rt_shard_owns_end(const struct rt_thread *thread, struct rt_shard_chunks own);
/* Whether the shard has nothing more to show once the join has come to this chunk. */
bool rt_shard_ends_before(const struct rt_join *join, struct rt_shard_chunks own, uint64_t number);

#endif
