/* For a cursor that is after events, gaps or the return stack: one lane, whose blocks nobody looks at. */
#include "flow/step/cursor.h"

#include "base/error.h"

struct rt_skipper {
    struct rt_lanes lanes;
    struct rt_lane lane;
    bool counts_deferrals;
};

static void take_walks(struct rt_lanes *lanes, struct rt_lane *lane, size_t count)
{
    for (size_t i = 0; ((struct rt_skipper *)lanes)->counts_deferrals && i < count; i++)
        lane->stepper->deferred_targets += lanes->memo.memo->walks[lane->walks[i]]->defers_tip;
}

void rt_skipper_restart(struct rt_skipper *skipper)
{
    if (skipper)
        rt_lane_restart(&skipper->lane);
}

void rt_skipper_destroy(struct rt_skipper *skipper)
{
    if (!skipper)
        return;
    rt_lanes_release(&skipper->lanes);
    rt_pages_free(skipper, sizeof *skipper);
}

/* False when memory runs out. */
static bool prepare(struct rt_cursor *cursor)
{
    struct rt_skipper *skipper = cursor->skipper;

    if (!skipper) {
        skipper = cursor->skipper = rt_pages_alloc(sizeof *skipper, false);
        if (!skipper)
            return false;
        rt_lanes_init(&skipper->lanes, cursor->flow->memos, RT_MEMO_FOR_COUNTS, cursor->stepper.fetcher,
                      cursor->flow->options.flags & RETREAD_FLOW_PORTABLE);
        rt_lane_restart(&skipper->lane);
        skipper->lanes.take_walks = take_walks;
        skipper->counts_deferrals = cursor->probing;
    }
    return (skipper->lanes.memo.memo && !skipper->lanes.memo.memo->is_full) ||
           rt_lanes_attach_memo(&skipper->lanes);
}

/* False when memory runs out. */
static bool skip(struct rt_cursor *cursor, uint64_t end_offset)
{
    struct rt_lane_options options = rt_cursor_lane_options(cursor);

    if (!prepare(cursor))
        return false;
    options.end_offset = end_offset;
    options.needs_clock |= !cursor->replaying; /* a replay does not report times */
    if (rt_lanes_enter(&cursor->skipper->lanes, &cursor->skipper->lane, &cursor->stepper, options) &&
        rt_lanes_run(&cursor->skipper->lanes)->has_walked)
        rt_cursor_close_gap(cursor);
    return !cursor->stepper.fetcher->writer.out_of_memory;
}

enum rt_move rt_cursor_skip_to_move(struct rt_cursor *cursor, uint64_t end_offset)
{
    if (cursor->stepper.events.window.position < end_offset && rt_cursor_allows_fast_path(cursor) &&
        !skip(cursor, end_offset)) {
        (void)rt_fail_memory(&cursor->error);
        return RT_MOVE_FAILED;
    }
    return rt_cursor_move(cursor);
}
