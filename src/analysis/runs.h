/*
 * The loop over blocks. It cuts them into runs, within which the stack cannot change, and settles plain calls
 * and returns itself. It is inline so that an observer for which speed matters can have its own copy.
 */
#ifndef RT_ANALYSIS_RUNS_H
#define RT_ANALYSIS_RUNS_H

#include "analysis/stack.h"

enum { RT_CHUNK = 512, RT_CHUNK_LOOK_AHEAD = 6 };

struct rt_chunk {
    const struct retread_block *const *blocks;
    uint64_t bias;
    const struct rt_pace *pace;    /* without one, the thread's time stands still */
    uint16_t starts[RT_CHUNK + 1]; /* of the runs, and then the number of blocks */
    size_t run_count;
    /* The sum of the facts before each block, as numbers: one store gives both a block's fact and, in the
     * lowest bits, a run's instructions. */
    uint64_t sums[RT_CHUNK + RT_CHUNK_LOOK_AHEAD];
};

RT_INLINE struct rt_fact rt_chunk_fact(const struct rt_chunk *chunk, size_t index)
{
    uint64_t bits = chunk->sums[index + 1] - chunk->sums[index];
    struct rt_fact fact;
    memcpy(&fact, &bits, sizeof fact);
    return fact;
}

void rt_walk_blocks(struct rt_thread *thread, const struct retread_block *const *blocks, size_t count,
                    uint64_t bias, const struct rt_pace *pace);

RT_INLINE void rt_run_arrive(struct rt_thread *thread, const struct rt_chunk *chunk, size_t first,
                             struct rt_fact fact, const struct rt_observer *observer)
{
    const struct retread_block *block = chunk->blocks[first];
    struct rt_frame *top = rt_top(thread);
    uint64_t address = chunk->bias + block->offset;
    bool plain = !((unsigned)thread->pause | (unsigned)thread->transaction);

    if (plain && thread->transfer.exit == RT_EXIT_CALL) {
        struct rt_frame frame = { thread->transfer.return_address, .function = fact.function,
                                  .flags = thread->transfer.binds ? RT_FRAME_FORWARDS : 0 };
        if (!(fact.flags & RT_FACT_STUB))
            rt_stack_push_for(thread, frame, block->offset, observer);
    } else if (plain && thread->transfer.exit == RT_EXIT_RETURN && top->return_address == address &&
               !(top->flags & (RETREAD_FRAME_TAIL | RETREAD_FRAME_HANDLER)) && !(fact.flags & RT_FACT_STUB)) {
        rt_stack_pop_for(thread, 0, observer);
    } else {
        rt_transfer_complete(thread, &(struct rt_arrival){ block, address, fact });
    }
}

RT_INLINE void rt_run_depart(struct rt_thread *thread, const struct rt_chunk *chunk, size_t last)
{
    struct rt_fact fact = rt_chunk_fact(chunk, last);
    uint64_t end_address = chunk->bias + chunk->blocks[last]->offset + chunk->blocks[last]->size;

    if (RT_UNLIKELY(fact.flags & (RT_FACT_STUB | RT_FACT_CONTEXT) || fact.exit >= RT_EXIT_SYSTEM_CALL ||
                    thread->stack_moved))
        rt_transfer_begin(thread, fact, end_address);
    else
        thread->transfer = (struct rt_transfer){ end_address, fact.exit };
    thread->last_function = fact.function;
}

/* `observer` is the walker's, or a constant copy of it. */
RT_INLINE void rt_walk_chunk(struct rt_thread *thread, const struct rt_chunk *chunk,
                             const struct rt_observer *observer)
{
    const struct rt_walker *walker = thread->walker;

    for (const uint16_t *start = chunk->starts, *end = start + chunk->run_count; start < end; start++) {
        size_t first = start[0], after = start[1];

        struct rt_fact fact = rt_chunk_fact(chunk, first);

        rt_run_arrive(thread, chunk, first, fact, observer);
        if (RT_UNLIKELY(walker->failure))
            return;
        struct rt_run run = { chunk->blocks + first, after - first,
                              (uint16_t)(chunk->sums[after] - chunk->sums[first]), .function = fact.function,
                              .straddles = fact.straddles };
        thread->instructions += run.instructions;
        if (chunk->pace) {
            run.time = rt_pace_time(chunk->pace, thread->instructions) - thread->time;
            thread->time += run.time;
        }
        if (observer->run)
            observer->run(walker->context, thread, &run);
        rt_run_depart(thread, chunk, after - 1);
    }
}

#endif
