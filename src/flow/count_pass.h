/* Counting blocks on the pipeline. */
#ifndef RT_FLOW_COUNT_PASS_H
#define RT_FLOW_COUNT_PASS_H

#include "flow/fast/block_counts.h"
#include "flow/flow.h"

/* Adds what all workers have counted to `counts`, which must be empty. */
enum retread_status rt_count_blocks(struct retread_flow *flow, struct rt_block_counts *counts,
                                    struct retread_error *error);

#endif
