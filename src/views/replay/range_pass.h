/* A pass over a range of positions. It starts at the nearest checkpoint, and shows only the replayed process.
 */
#ifndef RT_VIEWS_REPLAY_RANGE_PASS_H
#define RT_VIEWS_REPLAY_RANGE_PASS_H

#include "callstack/pass.h"
#include "views/replay/execution.h"

/* Every pass must have the same options, or it would number the instructions differently. */
#define RT_EXECUTION_PASS_OPTIONS                                                                            \
    ((struct rt_pass_options){ .needs_time = true, .interleaves_threads = true })

/* The first member of a view's context. */
struct rt_range_pass {
    struct rt_execution *execution;
    struct rt_position_range range; /* a hook may lower its end */

    /* What is being replayed. The position is that at the item's start. */
    uint64_t position;
    const struct rt_replayed_thread *thread;
    const struct rt_item *item;
};

/* A thread's id can be used again in another process. */
static inline uint64_t rt_part_key(const struct rt_batch_part *part)
{
    return (uint64_t)part->thread << 32 | (uint32_t)part->pid;
}

static inline uint64_t rt_item_instructions(const struct rt_item *item)
{
    return item->kind == RT_ITEM_CODE ? item->code.end_position - item->code.start.position : 0;
}

/* Of a place in the present item's chunk. */
static inline uint64_t rt_position_of_place(const struct rt_range_pass *pass,
                                            const struct rt_chunk_place *place)
{
    return pass->position + (place->position - pass->item->code.start.position);
}

/* For a view's `take`. Hooks get the pass as their view, and may see code just outside the range. */
RT_INLINE enum retread_status rt_range_pass_take(struct rt_range_pass *pass, struct rt_replay *replay,
                                                 const struct rt_batch *batch,
                                                 const struct rt_replay_hooks *hooks)
{
    for (size_t i = 0; i < batch->part_count; i++) {
        const struct rt_batch_part *part = replay->part = &batch->parts.items[i];
        const uint64_t *number = rt_map_find(&pass->execution->thread_numbers, rt_part_key(part));
        struct rt_moment now = { replay->frames.items };

        pass->thread = number ? &pass->execution->threads.items[*number] : NULL;
        RT_EACH (item, &part->items) {
            uint64_t end = pass->position + rt_item_instructions(item);
            pass->item = item;
            if (pass->thread && (item->kind != RT_ITEM_CODE || end > pass->range.first))
                rt_replay_item(replay, &now, item, hooks, pass);
            pass->position = end;
            if (replay->out_of_memory)
                return RETREAD_ERR_MEMORY;
            if (end >= pass->range.end)
                return RETREAD_END;
        }
    }
    return RETREAD_OK;
}

/* The view's context is the pass. */
enum retread_status rt_range_pass_run(const struct rt_view *view, struct retread_error *error);

#endif
