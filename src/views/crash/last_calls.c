/* A thread's last calls. Calls of one function that follow each other and call nothing are kept once. */
#include "views/crash/crash.h"

#include "base/error.h"
#include "callstack/pass.h"
#include "flow/flow.h"

enum { FIRST_CHECKPOINTS = 2, CHECKPOINT_GROWTH = 8 };

struct call {
    struct retread_location entry;
    uint64_t count;
    uint32_t function, depth;
    bool returned;
};

struct ring {
    struct call *items;
    size_t size, count; /* the count goes on rising */
};

static struct call *back(const struct ring *ring, size_t distance)
{
    return distance < RT_MIN(ring->count, ring->size)
               ? &ring->items[(ring->count - 1 - distance) % ring->size]
               : NULL;
}

static void add_call(struct ring *ring, struct call call)
{
    struct call *latest = back(ring, 0), *before = back(ring, 1);

    if (before && latest->returned && call.depth <= latest->depth && before->function == latest->function &&
        before->depth == latest->depth && before->returned) {
        before->count += latest->count;
        *latest = call;
    } else {
        ring->items[ring->count++ % ring->size] = call;
    }
}

static void enter(void *view, struct rt_replay *replay, const struct rt_moment *now)
{
    const struct rt_open_frame *frame = now->top;

    /* The frames that were open where the pass began enter too. */
    if (rt_open_frame_is_call(frame) && frame->start_instructions == now->instructions)
        add_call(view, (struct call){ rt_unnamed_frame_of(replay, frame, 0).at, 1, frame->function,
                                      rt_replay_depth(replay, frame) - 1 });
}

static void leave(void *view, struct rt_replay *replay, const struct rt_moment *now)
{
    enum {
        NO_RETURN = RETREAD_FRAME_UNFINISHED | RETREAD_FRAME_UNWOUND | RETREAD_FRAME_SUSPENDED |
                    RETREAD_FRAME_ABORTED | RT_FRAME_CLIPPED_END
    };
    size_t depth = rt_replay_depth(replay, now->top) - 1;
    struct call *call = now->top->flags & NO_RETURN ? NULL : back(view, 0);

    for (size_t distance = 1; call && call->depth > depth; distance++)
        call = back(view, distance);
    if (call && call->depth == depth)
        call->returned = true;
}

static enum retread_status take_batch(void *context, struct rt_replay *replay, const struct rt_batch *batch,
                                      void *result, struct retread_error *error)
{
    static const struct rt_replay_hooks hooks = { .enter = enter, .leave = leave, .needs_offsets = true };

    (void)result;
    return rt_replay_batch(replay, batch, &hooks, context) ? RETREAD_OK : rt_fail_memory(error);
}

/* Begins ever further before the end, until there are enough calls. */
static enum retread_status fill(struct ring *ring, struct retread_flow *flow, struct retread_error *error)
{
    const struct rt_view view = { ring, .take = take_batch };
    struct rt_pass_options options = { .needs_time = true,
                                       .last_checkpoints =
                                           rt_flow_has_time_filter(flow) ? 0 : FIRST_CHECKPOINTS };

    for (bool is_whole = false; !is_whole && ring->count < ring->size;
         options.last_checkpoints *= CHECKPOINT_GROWTH) {
        struct rt_pass *pass;
        uint64_t horizon;
        enum retread_status status = rt_pass_open(flow, &options, &view, 1, &pass, error);
        ring->count = 0;
        while (status == RETREAD_OK)
            status = rt_pass_next(pass, error);
        is_whole = status == RETREAD_END && (!options.last_checkpoints || rt_pass_is_whole(pass, &horizon));
        rt_pass_close(pass);
        RT_TRY(status == RETREAD_END ? RETREAD_OK : status);
    }
    return RETREAD_OK;
}

static bool name_calls(struct retread_crash *crash, struct ring *ring, size_t most)
{
    add_call(ring, (struct call){ 0 }); /* it lets the last call join the one before it */

    size_t count = RT_MIN(ring->count - 1, most);
    struct retread_crash_call *named = rt_arena_alloc(&crash->arena, (count + 1) * sizeof *named);
    for (size_t i = 0; named && i < count; i++) {
        const struct call *call = back(ring, count - i);
        struct retread_quoted_place place;
        if (!rt_place_find(&crash->places, call->entry.binary, call->entry.offset, &place))
            return false;
        named[i] = (struct retread_crash_call){ place.function, call->depth, call->returned, call->count };
    }
    crash->result.calls = named;
    crash->result.call_count = count;
    return named;
}

enum retread_status rt_find_last_calls(struct retread_crash *crash, struct retread_flow *flow,
                                       const struct rt_pending_call *pending, size_t most,
                                       struct retread_error *error)
{
    RT_AUTO_FREE struct call *items = calloc(most + 1, sizeof *items);
    struct ring ring = { items, most + 1 };

    if (!items)
        return rt_fail_memory(error);
    RT_TRY(fill(&ring, flow, error));
    if (pending)
        add_call(&ring, (struct call){ pending->at, 1, .depth = pending->depth });
    return name_calls(crash, &ring, most) ? RETREAD_OK : rt_fail_memory(error);
}
