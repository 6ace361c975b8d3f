/*
 * The fast path for counting. A lane borrows a cursor's stepper for a stretch of plain packets, and replays
 * memo entries over it. Each step waits for memory, so several lanes take turns.
 */
#ifndef RT_FLOW_FAST_LANE_H
#define RT_FLOW_FAST_LANE_H

#include "flow/fast/memo.h"
#include "flow/fast/unpack.h"
#include "flow/step/cursor.h"

enum {
    RT_LANES = 8,
    RT_LANE_ROUND = 256, /* steps between checks on the stack's room */
    /* The stack may move this far either way in a round, and is wiped a full depth below its top. */
    RT_LANE_STACK_BASE = 2 * RT_LANE_ROUND + 2 * RT_RETURN_STACK_DEPTH + 8,
    RT_LANE_STACK = RT_LANE_STACK_BASE + (2 * RT_LANE_ROUND + 1) * (RT_MEMO_MOST_PUSHES + 1),
};

/* What a step touches: one cache line. */
struct rt_lane_head {
    _Alignas(64) struct rt_memo_entry *slot; /* the key's home */
    uint64_t key;
    uint32_t *stack; /* above the top entry; below the lowest is RT_STATE_NONE */
    uint32_t *target;
    const uint8_t *outcomes;
    uint32_t position;
    struct rt_lane *lane;
};

struct rt_lane {
    struct rt_cursor *cursor;
    size_t reach; /* how many bytes to unpack: few after a hand-back, since the rest would be wasted */

    struct rt_unpacker unpacker; /* as it ended */
    struct rt_clock clock;
    ptrdiff_t drift; /* how far the stack had moved when it was last centered */
    struct rt_translation translation;
    uint32_t stack[RT_LANE_STACK];
    uint8_t outcomes[RT_UNPACK_OUTCOME_BYTES];
    uint32_t targets[2 * RT_UNPACK_TARGETS];
};

struct rt_lanes {
    struct rt_lane_head heads[RT_LANES]; /* the first `running` */
    size_t running;
    bool portable, counts_edges;
    struct rt_memo memo;
    struct rt_edge_count_slot {
        uint64_t key, runs;
    } edges[1 << 12];
};

/* After rt_cursor_allows_fast_path(). False, with the cursor as it was, if there is nothing for a lane. */
bool rt_lanes_enter(struct rt_lanes *lanes, struct rt_lane *lane);

/* Runs until a lane has handed back to its cursor, and returns that one. */
struct rt_lane *rt_lanes_run(struct rt_lanes *lanes);

/* Moves all that was counted to the tally. */
void rt_lanes_flush(struct rt_lanes *lanes);

/* Between lane.c and lane_walk.c. Returns the head that cannot go on. */
struct rt_lane_head *rt_lanes_walk(struct rt_lanes *lanes);
void rt_lane_aim(const struct rt_memo *memo, struct rt_lane_head *head, uint32_t state);

#endif
