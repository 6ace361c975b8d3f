/*
 * Where the chunks lie, and which of them a pass needs. Each stretch is cut at equal distances, and the
 * chunks are numbered in order of stream and offset. A chunk really begins at the first PSB after its cut.
 */
#ifndef RT_FLOW_FAST_CHUNK_PLAN_H
#define RT_FLOW_FAST_CHUNK_PLAN_H

#include "base/array.h"

#include <retread/flow.h>

struct rt_chunk;
struct rt_cursor;

struct rt_chunk_plan {
    uint64_t chunk_size;
    uint32_t stream_count;
    size_t stretch_count;
    /* For each stretch, and then for the end. */
    struct rt_stretch_start {
        uint64_t chunk, place; /* see shard_plan.h for places */
    } * starts;
};

/* False when memory runs out. Free `starts` either way. */
bool rt_chunk_plan_init(struct rt_chunk_plan *plan, const struct retread_recording *recording);

/* Sets the chunk's stretch and its cuts from its number, and returns the place of its start. */
uint64_t rt_chunk_locate(const struct rt_chunk_plan *plan, struct rt_chunk *chunk);

/* The number of the first chunk that starts at this place or later. */
uint64_t rt_first_chunk_from(const struct rt_chunk_plan *plan, uint64_t place);

/* The chunks of one stream that a pass has yet to take. */
struct rt_stream_range {
    uint64_t next, end;
    uint64_t time;                    /* at which `next` begins */
    uint64_t inner_from, inner_until; /* these chunks lie wholly inside the span of time */
    uint32_t stream;
    bool omits_start; /* only its last chunks were asked for, and it has more */
};

typedef RT_ARRAY(struct rt_stream_range) rt_stream_ranges;

enum rt_shard_division {
    RT_NOT_DIVIDED,
    RT_DIVIDED_BY_POSITION,
    RT_DIVIDED_BY_THREAD,
    RT_DIVIDED_BY_CHUNK, /* the chunks that start in the shard, and in each stream the one before them */
};

struct rt_chunk_choice {
    enum rt_shard_division division;
    uint64_t from, until; /* a span of time; `until` is left out, and 0 means no end */
    uint64_t last_chunks; /* of each stream; 0 for all */
};

/* The following use `probe` to read times. They give false if it fails, or when memory runs out. */

/* Lists the ranges in order of stream, without their times. */
bool rt_choose_chunks(const struct retread_flow *flow, struct rt_cursor *probe, struct rt_chunk_choice choice,
                      rt_stream_ranges *ranges);

/* Moves the range's `next` past stretches that hold no thread that is wanted. */
void rt_skip_unwanted_chunks(const struct retread_flow *flow, enum rt_shard_division division,
                             struct rt_stream_range *range);

/* The time at which the chunk begins or, if it has no PSB, a later one before `end`; else UINT64_MAX. */
uint64_t rt_chunk_time(struct rt_cursor *probe, uint64_t number, uint64_t end);

#endif
