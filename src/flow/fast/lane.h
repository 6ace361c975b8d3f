/*
 * The fast path. A lane borrows a stepper's state for a run of plain packets, and follows memo entries
 * through them, one walk a step. Each lookup waits for memory, so a thread runs several lanes in turn, each
 * on its own part of the trace.
 */
#ifndef RT_FLOW_FAST_LANE_H
#define RT_FLOW_FAST_LANE_H

#include "flow/fast/unpack.h"
#include "flow/step/stepper.h"

enum {
    RT_LANE_ROUND = 256, /* steps between checks that a lane's arrays have room */
    /* The return stack may move this far either way in a round, and is wiped a full depth below its top. */
    RT_LANE_STACK_BASE = 2 * RT_LANE_ROUND + 2 * RT_RETURN_STACK_DEPTH + 8,
    RT_LANE_STACK = RT_LANE_STACK_BASE + (2 * RT_LANE_ROUND + 1) * (RT_MEMO_MOST_PUSHES + 1),
};

/* The part of a running lane that each step touches. All but `lane` is one cache line. */
struct rt_lane_head {
    _Alignas(64) size_t home; /* of the key: see rt_memo_home() */
    uint64_t key;             /* of the next step */
    uint32_t *stack;          /* above the top entry; all below the lowest is RT_CODE_ID_NONE */
    uint32_t *tip;            /* the next one */
    const uint8_t *tnt_bits;
    uint32_t *next_walk; /* in the lane's `walks` */
    uint32_t position;   /* of the next TNT bit */
    uint32_t *walk_counts;
    struct rt_lane *lane;
};

/* How far a lane may go, and what it does with timing packets. */
struct rt_lane_options {
    uint64_t end_offset;   /* it leaves the packets that start here or later */
    uint64_t deadline;     /* and those from the MTC on that brings the coarse TSC value to this */
    bool needs_clock;      /* else it passes over timing packets */
    uint32_t *walk_counts; /* by walk id, for lanes that count walks; room for RT_MEMO_MOST_WALKS */
    bool needs_ticks;      /* the time of each MTC and CYC packet is wanted */
};

/* Where a lane has stopped. */
enum rt_lane_stop {
    RT_STOP_AT_KEY,
    RT_STOP_AT_UNKNOWN_TARGET, /* its last walk took a TIP to an address that has no code id */
    RT_STOP_IN_RETURN,         /* its last walk ends in a compressed return whose caller has no code id */
};

struct rt_lane {
    struct rt_stepper *stepper;
    struct rt_translation *translation;
    bool has_walked; /* since it was entered */
    bool must_stop;  /* whoever takes its walks may set this */

    /* Where it was entered, or has handed back: indexes into what it has unpacked. */
    uint32_t tip, position, tick;
    enum rt_lane_stop stop;
    uint32_t last_walk; /* for RT_STOP_IN_RETURN */
    ptrdiff_t drift;    /* how far the stack had moved when it was last centered */

    /* About what it has unpacked. */
    bool has_rest;  /* it handed back midway, and can go on from any later TIP */
    size_t reach;   /* how many bytes to unpack: few after some were unpacked in vain */
    uint64_t start; /* the offset in the trace */
    uint64_t epoch; /* of the translation */
    struct rt_clock clock_at_end;

    uint32_t walks[RT_LANE_ROUND]; /* of this round, by their ids in the memo */
    uint32_t stack[RT_LANE_STACK];
    struct rt_unpacker unpacker; /* its first tick is the time at its start, and a tick follows the last */
};

/* One thread's lanes. */
struct rt_lanes {
    /* Takes the walks that a lane has just run. */
    void (*take_walks)(struct rt_lanes *lanes, struct rt_lane *lane, size_t count);
    /* May be NULL. Takes each indirect jump and call, as a block id and the code id of its target. */
    void (*take_edge)(struct rt_lanes *lanes, struct rt_lane *lane, uint32_t from, uint32_t to);
    /*
     * If set, a step adds one to its walk's count in the lane's `walk_counts`, and `take_walks` is given only
     * the number of steps. That is quicker than listing the walks.
     */
    bool counts_walks;
    rt_unpack_function *unpack;
    bool portable;
    struct rt_memo_user memo;

    size_t running;
    size_t rounds_left;                  /* for which all that run have room */
    struct rt_lane_head heads[RT_LANES]; /* the first `running` */
    struct rt_translator translator;
};

/*
 * For zeroed memory. The caller sets the two functions, and attaches a memo. With `portable`, no
 * optional instruction is used.
 */
void rt_lanes_init(struct rt_lanes *lanes, struct rt_memos *memos, enum rt_memo_kind kind,
                   struct rt_fetcher *fetcher, bool portable);
void rt_lanes_release(struct rt_lanes *lanes);

/* Takes the current memo, in the place of one that is full. No lane may be running. False when memory runs
 * out. */
bool rt_lanes_attach_memo(struct rt_lanes *lanes);

/* Due for a new lane, which must be zeroed, and whenever its stepper starts on another part of a trace. */
static inline void rt_lane_restart(struct rt_lane *lane)
{
    lane->has_rest = false;
    lane->reach = RT_UNPACK_MOST_BYTES;
}

/* If the lane's stepper has lost track, moves it to the next TIP, provided that the lane has unpacked that.
 */
void rt_lane_skip_gap(struct rt_lane *lane);

/* After rt_stepper_prepare_for_lane(). False, with the stepper as it was, if there is nothing for a lane. */
bool rt_lanes_enter(struct rt_lanes *lanes, struct rt_lane *lane, struct rt_stepper *stepper,
                    struct rt_lane_options options);

/* Runs until a lane has handed back to its stepper, and returns that one. */
struct rt_lane *rt_lanes_run(struct rt_lanes *lanes);

/* Between lane.c and lane_walk.c. The first returns the head that cannot go on. */
struct rt_lane_head *rt_lanes_walk(struct rt_lanes *lanes);
void rt_lane_aim(const struct rt_lanes *lanes, struct rt_lane_head *head, uint32_t code_id);
void rt_lane_hand_over_walks(struct rt_lanes *lanes, struct rt_lane_head *head);

#endif
