/*
 * The fast path. A lane borrows a cursor's stepper for a stretch of plain packets, and follows memo entries
 * through them. Each lookup waits for memory, so a thread runs several lanes in turn, each on its own chunk.
 */
#ifndef RT_FLOW_FAST_LANE_H
#define RT_FLOW_FAST_LANE_H

#include "flow/fast/unpack.h"
#include "flow/step/stepper.h"

enum {
    RT_LANES = 8,
    RT_LANE_ROUND = 256, /* steps between checks that a lane's arrays have room */
    /* The stack may move this far either way in a round, and is wiped a full depth below its top. */
    RT_LANE_STACK_BASE = 2 * RT_LANE_ROUND + 2 * RT_RETURN_STACK_DEPTH + 8,
    RT_LANE_STACK = RT_LANE_STACK_BASE + (2 * RT_LANE_ROUND + 1) * (RT_MEMO_MOST_PUSHES + 1),
};

/* What a step touches: one cache line. */
struct rt_lane_head {
    _Alignas(64) const struct rt_memo_entry *home; /* of the key */
    uint64_t key;
    uint32_t *stack; /* above the top entry; below the lowest is RT_CODE_ID_NONE */
    uint32_t *tip;
    const uint8_t *tnt_bits;
    uint32_t *next_walk; /* in the lane's `walks` */
    uint32_t position;   /* among the TNT bits */
    struct rt_lane *lane;
};

/* Zero it, and set `translation.cache`. */
struct rt_lane {
    struct rt_stepper *stepper;
    size_t reach; /* how many bytes to unpack: few after stopping midway, since the rest would be wasted */
    bool has_walked;
    bool must_stop; /* whoever takes its walks may set this */

    struct rt_unpacker unpacker; /* as it ended */
    struct rt_clock clock;
    ptrdiff_t drift; /* how far the stack had moved when it was last centered */
    struct rt_translation translation;
    uint32_t walks[RT_LANE_ROUND]; /* of this round, by their index in the memo */
    uint32_t stack[RT_LANE_STACK];
    uint8_t tnt_bits[RT_UNPACK_TNT_BYTES];
    uint32_t tip_targets[2 * RT_UNPACK_TIPS];
    struct rt_tick ticks[RT_UNPACK_TICKS]; /* the last has more trace before it than there is */
};

/* Zero it, and set everything up to `memo`, which must be attached. */
struct rt_lanes {
    /* Takes the walks that a lane has just run. */
    void (*take_walks)(struct rt_lanes *lanes, struct rt_lane *lane, size_t count);
    /* May be NULL. Takes each indirect jump and call, as a block id and the code id of its target. */
    void (*take_edge)(struct rt_lanes *lanes, struct rt_lane *lane, uint32_t from, uint32_t to);
    bool portable;
    struct rt_memo_user memo;

    size_t running;
    struct rt_lane_head heads[RT_LANES]; /* the first `running` */
};

/* What a lane does with timing packets. */
struct rt_lane_timing {
    bool needs_clock; /* else it passes over them */
    bool lists_ticks;
    uint64_t deadline; /* the coarse TSC value at which it must hand back, or UINT64_MAX */
};

/* The stepper must be plain. False, with the stepper as it was, if there is nothing for a lane. */
bool rt_lanes_enter(struct rt_lanes *lanes, struct rt_lane *lane, struct rt_stepper *stepper,
                    struct rt_lane_timing timing);

/* Runs until a lane has handed back to its stepper, and returns that one. */
struct rt_lane *rt_lanes_run(struct rt_lanes *lanes);

/* Between lane.c and lane_walk.c. The first returns the head that cannot go on. */
struct rt_lane_head *rt_lanes_walk(struct rt_lanes *lanes);
void rt_lane_aim(const struct rt_lanes *lanes, struct rt_lane_head *head, uint32_t code_id);
void rt_lane_hand_over_walks(struct rt_lanes *lanes, struct rt_lane_head *head);

#endif
