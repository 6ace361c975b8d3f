/* Finds a thread's stack at one of its instructions. Only the batch that holds the instruction is replayed.
 */
#include "views/traced_stack/traced_stack.h"

#include "base/error.h"
#include "callstack/pass.h"
#include "flow/flow.h"

enum { SITE }; /* of a frame's notes: the offset of the last instruction that ran in it */

struct search {
    uint64_t number; /* of the instruction: from the thread's first in view, and then as the batches count */
    bool has_begun, has_found;
    RT_ARRAY(struct rt_unnamed_frame) frames;
};

struct retread_flow_options rt_options_for_thread(const struct retread_flow *whole, const int32_t *tid)
{
    struct retread_flow_options options = whole->options;

    options.tids = tid;
    options.tid_count = *tid != -1;
    options.progress = NULL;
    return options;
}

struct rt_unnamed_frame rt_unnamed_frame_of(const struct rt_replay *replay, const struct rt_open_frame *frame,
                                            uint64_t site)
{
    struct retread_binary *binary = replay->functions->by_id.items[frame->function]->shown.binary;
    return (struct rt_unnamed_frame){ { binary, site ?: frame->offset },
                                      site,
                                      frame->flags & RT_FRAME_PUBLIC_FLAGS };
}

static void begin_frame(void *view, struct rt_replay *replay, const struct rt_moment *now)
{
    (void)view, (void)replay;
    now->top->notes[SITE] = now->top->joined ? now->top->joined->site : 0;
}

static void take_span(void *view, struct rt_replay *replay, const struct rt_moment *now,
                      const struct rt_span *span)
{
    struct search *search = view;

    if (!span->instructions || search->has_found)
        return;
    if (span->function == now->top->function)
        for (struct rt_chunk_place place = span->start; place.position < span->end_position;)
            now->top->notes[SITE] =
                rt_last_instruction(rt_block_of_exit(replay->code, rt_chunk_next_block(span->chunk, &place)));
    search->has_found = now->instructions > search->number;
    for (const struct rt_open_frame *frame = replay->frames.items + 1; search->has_found && frame <= now->top;
         frame++)
        replay->out_of_memory |=
            !RT_PUSH(&search->frames, rt_unnamed_frame_of(replay, frame, frame->notes[SITE]));
}

static enum retread_status take_batch(void *context, struct rt_replay *replay, const struct rt_batch *batch,
                                      void *result, struct retread_error *error)
{
    static const struct rt_replay_hooks hooks = {
        .carry_in = begin_frame, .enter = begin_frame, .span = take_span, .needs_offsets = true
    };
    struct search *search = context;
    uint64_t end = 0;

    (void)result;
    for (size_t i = 0; i < batch->part_count; i++) {
        RT_EACH (item, &batch->parts.items[i].items) {
            if (item->kind != RT_ITEM_CODE || item->code.is_uncounted)
                continue;
            search->number += search->has_begun ? 0 : item->instructions;
            search->has_begun = true;
            end = item->instructions + (item->code.end_position - item->code.start.position);
        }
    }
    if (end > search->number && !rt_replay_batch(replay, batch, &hooks, search))
        return rt_fail_memory(error);
    return search->has_found ? RETREAD_END : RETREAD_OK;
}

enum retread_status rt_traced_stack_at(struct retread_flow *flow, uint64_t number, struct retread_location at,
                                       struct rt_places *places, struct rt_arena *arena,
                                       struct retread_traced_stack *stack, struct retread_error *error)
{
    struct search search = { number };
    enum retread_status status = rt_pass_run(flow, &(struct rt_pass_options){ 0 },
                                             &(struct rt_view){ &search, .take = take_batch }, 1, error);

    if (status == RETREAD_OK && search.frames.count) {
        search.frames.items[search.frames.count - 1].at = at;
        search.frames.items[search.frames.count - 1].has_address = true;
    }
    if (status == RETREAD_OK &&
        !rt_traced_stack_make(search.frames.items, search.frames.count, places, arena, stack))
        status = rt_fail_memory(error);
    RT_RELEASE(&search.frames);
    return status;
}
