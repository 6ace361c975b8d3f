/*
 * A chunk is a part of one stretch of trace that is decoded on its own. It runs from a PSB that states the
 * address, the mode and the time to another such PSB. A position in it is a number of instructions. Its
 * runs have rising numbers, with holes: RT_RUNS_A_WALK times the index of the walk, plus the index within
 * that.
 */
#ifndef RT_FLOW_FAST_CHUNK_H
#define RT_FLOW_FAST_CHUNK_H

#include "flow/fast/memo.h"

/* A position whose time is known. Between two of them, time is spread evenly over the instructions. */
struct rt_anchor {
    uint64_t time;
    uint32_t position;
    uint32_t listed_from; /* listings show the time from here on: the blocks that lead up to its packet */
};

enum rt_mark_kind {
    RT_MARK_CONTEXT, /* says only who runs from here on, and when */
    RT_MARK_EVENT,
    RT_MARK_GAP,
    RT_MARK_SNAPSHOT,
    RT_MARK_END, /* every chunk ends with one */
};

enum rt_mark_flag {
    /* Beside enum retread_record_flag. */
    RT_MARK_FOREIGN = 1 << 7,      /* the options leave its thread out */
    RT_MARK_AFTER_IDLE = 1 << 6,   /* tracing was off before it */
    RT_MARK_ENDS_STRETCH = 1 << 5, /* for RT_MARK_END */
};

/* Anything but code. The code up to the next mark belongs to its thread. */
struct rt_mark {
    uint8_t kind, flags;
    int32_t pid, tid;
    uint32_t position, run;
    uint32_t anchor;      /* its own; those up to the next mark's belong to the code in between */
    uint64_t time;        /* as views show it, which may be an estimate */
    uint64_t packet_time; /* as the trace states it */
    union {
        struct retread_event event;
        struct retread_gap gap;
    };
};

/*
 * From this walk on, an address in the walks of this range is the bias plus an offset. Each time that a lane
 * hands over walks, all their ranges are placed anew, so the placement of a walk is never far back.
 */
struct rt_placement {
    uint32_t walk; /* an index */
    uint32_t range;
    uint64_t bias;
};

/* An indirect jump or call. `binary` is NULL, and `offset` an address, if nothing is mapped at its target. */
struct rt_edge {
    uint32_t from; /* a block's id */
    uint32_t position;
    struct retread_binary *binary;
    uint64_t offset, runs;
};

struct rt_chunk {
    uint64_t number; /* see chunk_plan.h */
    size_t stretch;
    uint32_t stream;
    uint64_t from, until; /* within the stretch */
    bool is_only_counted; /* its blocks go straight to the worker's counts, and its arrays stay empty */

    RT_ARRAY(const struct rt_walk *) walks;
    RT_ARRAY(struct rt_placement) placements;
    RT_ARRAY(struct rt_anchor) anchors; /* without time, only those at marks */
    RT_ARRAY(struct rt_mark) marks;
    RT_ARRAY(struct rt_edge) edges;   /* only if they are wanted; `position` is that of the block */
    RT_ARRAY(struct rt_memo *) memos; /* that hold its walks */

    /* A chunk without PSBs can be of any length. It is decoded in parts, and this cursor goes on. */
    struct rt_cursor *rest;
    bool is_later_part;  /* it goes on from the `rest` of the part before */
    uint64_t start_time; /* of a later part */

    /* What the pass has made of it: items, and for each a key from rt_order_key(). */
    void *reduced;
    RT_ARRAY(uint64_t) order;

    bool is_ready;
    size_t references;
    uint64_t last_batch; /* the number of the latest batch that holds a reference */
};

/* Streams are merged by this. At equal times, a thread must leave one CPU before it comes to another. */
static inline uint64_t rt_order_key(uint64_t time, bool after_idle)
{
    return RT_MIN(time, UINT64_MAX / 2) * 2 + after_idle;
}

enum {
    RT_RUNS_A_WALK = RT_WALK_MOST_BLOCKS,
    RT_CHUNK_MOST_WALKS =
        1 << 22, /* a part ends soon after so many, so that the numbers of its runs stay small */
};

RT_INLINE const struct rt_run *rt_chunk_run(const struct rt_chunk *chunk, uint32_t run)
{
    return &chunk->walks.items[run / RT_RUNS_A_WALK]->runs[run % RT_RUNS_A_WALK];
}

RT_INLINE uint32_t rt_run_after(const struct rt_chunk *chunk, uint32_t run)
{
    return (rt_chunk_run(chunk, run)->is_last ? run | (RT_RUNS_A_WALK - 1) : run) + 1;
}

/* `run` may be the number after the chunk's last. */
RT_INLINE uint32_t rt_run_before(const struct rt_chunk *chunk, uint32_t run)
{
    uint32_t walk = (run - 1) / RT_RUNS_A_WALK;
    return RT_MIN(run, walk * RT_RUNS_A_WALK + chunk->walks.items[walk]->run_count) - 1;
}

/* The bias of a walk, given the last placement at or before it. */
static inline uint64_t rt_bias_from(const struct rt_placement *placement, const struct rt_walk *walk)
{
    while (placement->range != walk->range)
        placement--;
    return placement->bias;
}

/* What makes addresses of the offsets in a run. */
uint64_t rt_chunk_bias(const struct rt_chunk *chunk, uint32_t run);

/* Reads times off a mark's anchors, for rising positions. */
struct rt_interpolation {
    const struct rt_anchor *first; /* the one at `first_position` */
    uint64_t from, until;
    uint32_t first_position, last_position;
    double step;
};

static inline struct rt_interpolation rt_interpolation_from(const struct rt_anchor *anchor)
{
    return (struct rt_interpolation){ anchor, anchor->time, anchor->time, anchor->position,
                                      anchor->position };
}

RT_INLINE void rt_interpolation_advance(struct rt_interpolation *times, uint32_t position)
{
    const struct rt_anchor *next = times->first + 1;

    while (next->position < position)
        next++;
    *times =
        (struct rt_interpolation){ next - 1, next[-1].time, next->time, next[-1].position, next->position };
    times->step =
        RT_MIN((double)(times->until - times->from), 0x1p62) / (times->last_position - times->first_position);
}

/* The time at which the instruction at `position` starts. It must not lie past the next mark. */
RT_INLINE uint64_t rt_time_at(struct rt_interpolation *times, uint32_t position)
{
    if (RT_UNLIKELY(position >= times->last_position)) {
        if (position > times->last_position)
            rt_interpolation_advance(times, position);
        if (position == times->last_position)
            return times->until;
    }
    return times->from + (int64_t)((int32_t)(position - times->first_position) * times->step);
}

/* A place between two blocks. */
struct rt_chunk_place {
    uint32_t position, run;
    uint32_t block; /* within the run */
};

static inline struct rt_chunk_place rt_place_of_mark(const struct rt_mark *mark)
{
    return (struct rt_chunk_place){ mark->position, mark->run };
}

/* Gives the exit id of the block after the place, and moves past it. */
RT_INLINE uint32_t rt_chunk_next_block(const struct rt_chunk *chunk, struct rt_chunk_place *place)
{
    const struct rt_run *run = rt_chunk_run(chunk, place->run);
    size_t count;
    uint32_t exit = rt_run_exits(run, &count)[place->block];

    place->position +=
        rt_walk_lengths(rt_walk_of_run(run))[run->first_block + place->block] & ~RT_NEEDS_TRACE;
    place->run = ++place->block == count ? rt_run_after(chunk, place->run) : place->run;
    place->block = place->block == count ? 0 : place->block;
    return exit;
}

/*
 * The place before the first block that starts at `time` or later, in the code after a mark. A span of time
 * holds the blocks that start in it, so every view cuts at the same place.
 */
struct rt_chunk_place rt_chunk_place_at(const struct rt_chunk *chunk, const struct rt_mark *mark,
                                        uint64_t time);

/* Empties it for another use, and keeps its memory. */
void rt_chunk_clear(struct rt_chunk *chunk);
/* The caller frees `reduced`. */
void rt_chunk_destroy(struct rt_chunk *chunk);

#endif
