/*
 * Fills in a chunk from what the stepper and a lane decode, and gives its code a time. Nothing that it works
 * out reaches across a PSB at which a chunk could begin, so the result does not depend on how the trace is
 * cut.
 */
#ifndef RT_FLOW_FAST_CHUNK_BUILDER_H
#define RT_FLOW_FAST_CHUNK_BUILDER_H

#include "flow/fast/chunk.h"
#include "flow/fast/lane.h"
#include "flow/step/cursor.h"

struct rt_chunk_builder {
    struct rt_chunk *chunk;
    struct rt_cursor *cursor;
    bool keeps_time;
    bool out_of_memory; /* once set, it stays set */

    uint32_t position;
    uint64_t now;
    bool is_tracing;
    const struct rt_region *region; /* of the last block, if the stepper gave it */

    /* Code that ends without a time of its own gets an estimated length, at this rate. */
    uint64_t timed_instructions, timed_duration;
    size_t estimated_mark; /* the index of the mark that ends such code, until a later time limits it; or 0 */
    uint64_t estimate;

    /* While a lane runs. */
    const struct rt_tick *tick;
    uint32_t trace_used;
};

/* The cursor is at the chunk's start. */
void rt_builder_begin(struct rt_chunk_builder *builder, struct rt_chunk *chunk, struct rt_cursor *cursor,
                      bool keeps_time);

/* For a move that gave a block, and for any other up to RT_MOVE_END. */
void rt_builder_add_block(struct rt_chunk_builder *builder, const struct rt_walk *walk);
void rt_builder_add_move(struct rt_chunk_builder *builder, enum rt_move move);

/* Ends the chunk before its trace ends. */
void rt_builder_end_part(struct rt_chunk_builder *builder);

/* Call the first when a lane has been entered, and the second with the walks that it hands over. */
void rt_builder_begin_lane(struct rt_chunk_builder *builder, const struct rt_lane *lane);
void rt_builder_add_walks(struct rt_chunk_builder *builder, const struct rt_memo *memo,
                          const struct rt_lane *lane, size_t count);

#endif
