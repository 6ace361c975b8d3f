/* Records in order: every stream is decoded as far as the time of the others. */
#ifndef RT_FLOW_MERGE_H
#define RT_FLOW_MERGE_H

#include "flow/flow.h"

enum { RT_BATCH_RECORDS = 2048, RT_BATCH_BLOCKS = 16384, RT_BATCH_EVENTS = 256 };

struct rt_batch {
    size_t record_count, block_count, event_count, gap_count;
    uint64_t trace_done;
    struct retread_record records[RT_BATCH_RECORDS];
    const struct retread_block *blocks[RT_BATCH_BLOCKS];
    struct retread_event events[RT_BATCH_EVENTS];
    struct rt_batch_gap {
        struct retread_gap gap;
        bool is_foreign;
    } gaps[RT_BATCH_EVENTS];
};

struct rt_merge;

/* NULL when memory runs out. */
struct rt_merge *rt_merge_create(struct retread_flow *flow);
void rt_merge_destroy(struct rt_merge *merge);

/* A batch is empty if the options leave all of it out. Gives RETREAD_END after the last record. */
enum retread_status rt_merge_fill(struct rt_merge *merge, struct rt_batch *batch,
                                  struct retread_error *error);

/* The times of the kept threads so far. */
struct rt_time_span rt_merge_span(const struct rt_merge *merge);

#endif
