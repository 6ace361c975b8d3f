/*
 * Merges the items of reduced chunks by time. It holds one chunk of each stream that is under way. An item is
 * whatever the pipeline's `reduce` makes, a record or a fragment; the merge sees only its key in the chunk's
 * `order`.
 */
#ifndef RT_FLOW_MERGE_H
#define RT_FLOW_MERGE_H

#include "flow/pipeline.h"

/* Where a merge can go on. A zeroed one is empty. */
struct rt_merge_position {
    struct rt_pipeline_position pipeline;
    RT_ARRAY(uint32_t) items; /* for each chunk that is given again: its next item */
};

struct rt_stream_cursor {
    struct rt_chunk *chunk;
    uint64_t key; /* of the next item */
    uint32_t item, stream;
};

/* Zero it, and set `pipeline`. */
struct rt_merge {
    struct rt_pipeline *pipeline;
    RT_ARRAY(struct rt_stream_cursor) heap;
    RT_ARRAY(bool) is_under_way; /* by stream */
    uint64_t chunks_begun;

    /* The pipeline's next chunk. */
    bool has_peeked, has_next;
    uint32_t next_stream;
    uint64_t next_time;
};

/* Items of one chunk that come next. The chunk lasts until the next call, unless a reference is added. */
struct rt_merged_items {
    struct rt_chunk *chunk;
    uint32_t first, end;
};

/* For a pipeline that was started at this position. */
enum retread_status rt_merge_resume(struct rt_merge *merge, const struct rt_merge_position *position,
                                    struct retread_error *error);

/* RETREAD_END after the last. */
enum retread_status rt_merge_next(struct rt_merge *merge, struct rt_merged_items *items,
                                  struct retread_error *error);

/* False in the middle of a chunk that is decoded in parts. */
bool rt_merge_can_save(const struct rt_merge *merge);
/* False when memory runs out. The position must be released either way. */
bool rt_merge_save(const struct rt_merge *merge, struct rt_merge_position *position);
bool rt_merge_position_copy(struct rt_merge_position *to, const struct rt_merge_position *from);
void rt_merge_position_release(struct rt_merge_position *position);

/* Also closes the pipeline. */
void rt_merge_release(struct rt_merge *merge);

#endif
