/* How often each block ran within some items of batches, and how long that took. */
#ifndef RT_CALLSTACK_BLOCK_WEIGHTS_H
#define RT_CALLSTACK_BLOCK_WEIGHTS_H

#include "callstack/batch.h"

enum { RT_PACE_FRACTION_BITS = 12 };

/* Integers, so that the sums do not depend on how the work was divided. */
struct rt_block_weight {
    uint64_t runs;
    uint64_t pace; /* the sum, over its runs, of the time for each instruction, in fixed point */
};

/* One worker's. A zeroed one is empty. */
struct rt_block_weights {
    RT_ARRAY(struct rt_block_weight) blocks; /* by id; whole only after rt_block_weights_finish() */
    /* A whole walk is counted as one, by its place in this memo, and its blocks get their shares later. */
    struct rt_memo *memo;
    RT_ARRAY(struct rt_block_weight) walks;
};

/* These give false when memory runs out. The item must hold some code. `last_exit` is that of its last block.
 */
bool rt_block_weights_add(struct rt_block_weights *weights, const struct rt_item *item, bool keeps_time,
                          uint32_t *last_exit);
bool rt_block_weights_finish(struct rt_block_weights *weights);
/* Both must be finished. */
bool rt_block_weights_absorb(struct rt_block_weights *sum, const struct rt_block_weights *other);

void rt_block_weights_release(struct rt_block_weights *weights);

#endif
