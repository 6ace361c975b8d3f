/*
 * The loop over blocks. It cuts them into runs, within which the stack cannot change, and settles plain calls
 * and returns itself. It is inline so that an observer for which speed matters can have its own copy.
 */
#ifndef RT_CALLSTACK_RUNS_H
#define RT_CALLSTACK_RUNS_H

#include "callstack/stack.h"

enum { RT_CHUNK = 1024 };

_Static_assert(RT_CHUNK *RETREAD_BLOCK_MAX_INSTRUCTIONS < RT_TALLY_BLOCK, "a tally holds a chunk");

struct rt_chunk {
    const struct retread_block *const *blocks;
    const rt_tally *tallies; /* of what comes before each run, and then of the whole */
    size_t run_count;
    uint64_t bias;
    const struct rt_pace *pace; /* without one, the thread's time stands still */
};

/* Cuts up to RT_CHUNK blocks into runs, and gives their number. It needs room for `count` + 1 tallies. */
size_t rt_cut_runs(struct rt_walker *walker, const struct retread_block *const *blocks, size_t count,
                   rt_tally *tallies);
void rt_walk_runs(struct rt_thread *thread, const struct rt_chunk *chunk);
/* Both, for any number of blocks. */
void rt_walk_blocks(struct rt_thread *thread, const struct retread_block *const *blocks, size_t count,
                    uint64_t bias, const struct rt_pace *pace);

RT_INLINE void rt_run_arrive(struct rt_thread *thread, const struct retread_block *block, uint64_t bias,
                             struct rt_block_info info, const struct rt_observer *observer)
{
    struct rt_frame *top = rt_top(thread);
    uint64_t address = bias + block->offset;
    bool plain = !rt_rules_await_transfer(thread);

    if (plain && thread->transfer.exit == RT_EXIT_CALL) {
        if (!(info.flags & RT_INFO_STUB))
            rt_stack_open_for(thread, thread->transfer.return_address,
                              thread->transfer.binds ? RT_FRAME_FORWARDS : 0, info.function, block->offset,
                              observer);
    } else if (plain && thread->transfer.exit == RT_EXIT_RETURN && top->return_address == address &&
               !(top->flags & (RETREAD_FRAME_TAIL | RETREAD_FRAME_HANDLER)) && !(info.flags & RT_INFO_STUB)) {
        rt_stack_pop_for(thread, 0, observer);
    } else {
        rt_transfer_complete(thread, &(struct rt_arrival){ block, address, info });
    }
}

RT_INLINE void rt_run_depart(struct rt_thread *thread, const struct rt_block_info *info, uint64_t end_address)
{
    if (RT_UNLIKELY(info->flags & RT_INFO_STUB || rt_block_is_special(*info)))
        rt_transfer_begin(thread, *info, end_address);
    else
        thread->transfer = (struct rt_transfer){ end_address, info->exit };
    thread->last_function = info->function;
}

/* `observer` is the walker's, or a constant copy of it. */
RT_INLINE void rt_walk_chunk(struct rt_thread *thread, const struct rt_chunk *chunk,
                             const struct rt_observer *observer)
{
    const struct rt_walker *walker = thread->walker;

    for (const rt_tally *tally = chunk->tallies, *end = tally + chunk->run_count; tally < end; tally++) {
        const struct retread_block *const *blocks = chunk->blocks + tally[0] / RT_TALLY_BLOCK;
        const struct retread_block *last = chunk->blocks[tally[1] / RT_TALLY_BLOCK - 1];
        struct rt_block_info info = walker->block_infos.by_block.items[blocks[0]->id];
        rt_tally size = tally[1] - tally[0];

        rt_run_arrive(thread, blocks[0], chunk->bias, info, observer);
        if (RT_UNLIKELY(walker->failure))
            return;
        struct rt_run run = { blocks,
                              size / RT_TALLY_BLOCK,
                              size % RT_TALLY_BLOCK,
                              .pace = chunk->pace,
                              .function = info.function,
                              .straddles = info.flags & RT_INFO_STRADDLES };
        thread->instructions += run.instructions;
        if (chunk->pace) {
            run.time = rt_pace_time(chunk->pace, thread->instructions) - thread->time;
            thread->time += run.time;
        }
        if (observer->run)
            observer->run(walker->context, thread, &run);
        rt_run_depart(thread, &walker->block_infos.by_block.items[last->id],
                      chunk->bias + last->offset + last->size);
    }
}

#endif
