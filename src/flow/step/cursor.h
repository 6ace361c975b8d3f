/*
 * A stepper on a recording: it knows which thread runs and what is mapped, and turns faults into gaps. It can
 * start in mid-stretch and still give exactly what one that came from the start would.
 */
#ifndef RT_FLOW_STEP_CURSOR_H
#define RT_FLOW_STEP_CURSOR_H

#include "flow/fast/lane.h"
#include "flow/flow.h"
#include "recording/segments.h"

enum rt_move {
    RT_MOVE_READY, /* from rt_cursor_poll() only: call rt_cursor_walk() */
    RT_MOVE_BLOCK,
    RT_MOVE_EVENT,
    RT_MOVE_GAP,
    RT_MOVE_SNAPSHOT,
    RT_MOVE_PSB,     /* one at which a chunk could begin */
    RT_MOVE_NOTHING, /* it moved, with nothing to tell */
    RT_MOVE_END,
    RT_MOVE_FAILED,
    RT_MOVE_NEEDS_PAST, /* only in a replay that seeks callers */
};

/* What the cursor must give before the stepper moves again. */
enum rt_pending_move {
    RT_PENDING_NOTHING,
    RT_PENDING_SNAPSHOT,   /* at the start of a stretch */
    RT_PENDING_START_GAP,  /* the same */
    RT_PENDING_LOST_TURNS, /* a gap for each further thread that ran during an overflow or damage */
    RT_PENDING_RESUMPTION, /* the start of tracing that a gap was put before */
};

/* The last fault, if no code has run since. Faults like it are part of its gap. */
struct rt_open_gap {
    bool known, exists;
    enum retread_gap_cause cause;
    struct retread_binary *binary;
    int32_t tid;
};

struct rt_cursor {
    struct retread_flow *flow;
    size_t stretch_index;
    const struct retread_stretch *stretch;
    uint64_t from, first_psb;
    struct rt_timed_psb segment; /* the last PSB that was read */
    uint64_t stop;               /* it ends at the first PSB from here on at which a chunk can begin */

    bool ended_at_psb; /* and not at the end of the stretch */

    struct retread_turn turn;
    struct retread_view view;
    bool kept;           /* the options want this thread */
    uint64_t located_at; /* the TSC value for which those three were last checked */

    struct rt_stepper_result step; /* BLOCK and EVENT */
    struct retread_gap gap;        /* GAP */
    struct rt_open_gap open_gap;
    enum rt_pending_move pending;
    uint64_t loss_until;              /* RT_PENDING_LOST_TURNS: the time at which the trace goes on */
    unsigned lost_turns;              /* how many it has passed so far */
    struct rt_trace_event resumption; /* RT_PENDING_RESUMPTION */
    uint64_t junk_offset;
    /* If not 0, `nearby_defers` is known for the trace before this offset: see rt_cursor_probe_deferral(). */
    uint64_t nearby_until;
    bool nearby_defers;
    bool replaying;     /* it decodes for another cursor: see cursor_replay.c */
    bool seeks_callers; /* a replay that recovers the return stack */
    bool probing;       /* a replay that finds out whether TIPs are deferred */

    struct rt_skipper *skipper; /* made by rt_cursor_skip_to_move() */

    struct retread_error error; /* FAILED */
    struct rt_stepper stepper;
};

/* Whether `kept` is always true for a cursor of this flow. */
bool rt_cursor_keeps_all(const struct retread_flow *flow);

/* NULL when memory runs out. The buffer has room for at least twice RT_WINDOW_LEAST. */
struct rt_cursor *rt_cursor_create(struct retread_flow *flow, struct rt_fetcher *fetcher, size_t buffer_size);
void rt_cursor_destroy(struct rt_cursor *cursor);

/*
 * Makes it decode one chunk of a stretch. Chunks from `from` to `until` that lie end to end give the whole.
 * False if there is nothing in this one.
 */
bool rt_cursor_start(struct rt_cursor *cursor, size_t stretch, uint64_t from, uint64_t until);

enum rt_move rt_cursor_poll(struct rt_cursor *cursor);
enum rt_move rt_cursor_walk(struct rt_cursor *cursor);

static inline enum rt_move rt_cursor_move(struct rt_cursor *cursor)
{
    enum rt_move move = rt_cursor_poll(cursor);
    return move == RT_MOVE_READY ? rt_cursor_walk(cursor) : move;
}

/* Whether a lane may take the stepper now. It may move the stepper past a branch, or past a gap. */
bool rt_cursor_allows_fast_path(struct rt_cursor *cursor);

/* The coarse TSC value at which the thread or the view changes, so that a lane must stop; or UINT64_MAX. */
uint64_t rt_cursor_deadline(const struct rt_cursor *cursor);

/* Whether time can still change the thread or the view, or is to be checked. */
static inline bool rt_cursor_needs_clock(const struct rt_cursor *cursor)
{
    return cursor->flow->timed && ((cursor->turn.until & cursor->view.until) != UINT64_MAX ||
                                   cursor->flow->options.flags & RETREAD_FLOW_CHECK_TIME);
}

static inline struct rt_lane_options rt_cursor_lane_options(const struct rt_cursor *cursor)
{
    return (struct rt_lane_options){ UINT64_MAX, rt_cursor_deadline(cursor), rt_cursor_needs_clock(cursor) };
}

/* Code has run, so the next fault begins a new gap. */
static inline void rt_cursor_close_gap(struct rt_cursor *cursor)
{
    cursor->open_gap = (struct rt_open_gap){ .known = true };
}

/* cursor_skip.c. The next move, after as many blocks as a lane can pass over before the offset. */
enum rt_move rt_cursor_skip_to_move(struct rt_cursor *cursor, uint64_t end_offset);
void rt_skipper_restart(struct rt_skipper *skipper);
void rt_skipper_destroy(struct rt_skipper *skipper);

/* cursor_time.c. The first is the event reader's `start_segment`, whose context is the cursor. */
void rt_cursor_start_segment(void *context, uint64_t psb_offset, uint64_t packet_value);
void rt_cursor_end_segment(struct rt_cursor *cursor);

/* resumptions.c: the places at which a thread's trace goes on although it ran while PT was off. */
enum retread_status rt_find_late_resumptions(struct retread_flow *flow, struct retread_error *error);
bool rt_is_late_resumption(const struct retread_flow *flow, struct rt_trace_place place);

/* cursor_replay.c: learning what came before by decoding it again. Each gives false if the cursor failed. */
bool rt_cursor_recall_callers(struct rt_cursor *cursor);
bool rt_cursor_recall_gap(struct rt_cursor *cursor);
/* Due right after rt_cursor_start(), if RETREAD_EVENT_RESUMED is wanted. */
bool rt_cursor_recall_resume_address(struct rt_cursor *cursor);
bool rt_cursor_probe_deferral(struct rt_cursor *cursor);
enum retread_status rt_cursor_probe_time(struct retread_flow *flow, struct retread_error *error);

/* Moves each edge of the flow's shard to the next PSB with tracing on, where stored shards have theirs. */
enum retread_status rt_cursor_align_shard(struct retread_flow *flow, struct retread_error *error);

#endif
