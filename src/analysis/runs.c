#include "analysis/runs.h"

#include "analysis/stack.h"

enum { CHUNK = 512 };

/* Up to CHUNK blocks, as runs. Finding them takes no branch that depends on the trace. */
struct chunk {
    struct rt_fact facts[CHUNK];
    struct run_start {
        uint32_t block, instructions;
    } starts[CHUNK + 1];
    size_t run_count;
};

static bool cut_into_runs(struct rt_facts *facts, const struct retread_block *const *blocks, size_t count,
                          struct chunk *chunk)
{
    const struct rt_fact *known = facts->by_block.items;
    size_t known_count = facts->by_block.count;
    struct run_start *start = chunk->starts;
    uint32_t instructions = 0, function = 0; /* that the run may go on in */

    for (size_t i = 0; i < count; i++) {
        uint32_t id = blocks[i]->id;
        if (RT_UNLIKELY(id >= known_count || !known[id].function)) {
            if (!rt_facts_learn(facts, blocks[i]))
                return false;
            known = facts->by_block.items;
            known_count = facts->by_block.count;
        }
        const struct rt_fact *fact = &known[id];
        chunk->facts[i] = *fact;
        *start = (struct run_start){ i, instructions };
        start += ((fact->function ^ function) | (fact->flags & RT_FACT_STARTS_RUN)) != 0;
        instructions += fact->instructions;
        function = fact->function | (uint32_t)(fact->flags & RT_FACT_ENDS_RUN) << 31;
    }
    *start = (struct run_start){ count, instructions };
    chunk->run_count = start - chunk->starts;
    return true;
}

/* Plain calls and returns are settled here, and everything else by rt_transfer_complete(). */
RT_INLINE void arrive(struct rt_thread *thread, const struct rt_arrival *arrival)
{
    struct rt_frame *top = rt_top(thread);
    bool plain = !(thread->pause | thread->transaction | (arrival->fact.flags & RT_FACT_STUB));

    if (plain && thread->transfer.exit == RT_EXIT_CALL) {
        rt_stack_open(thread, arrival, 0, thread->transfer.return_address);
    } else if (plain && thread->transfer.exit == RT_EXIT_RETURN && top->return_address == arrival->address &&
               !(top->flags & (RETREAD_FRAME_TAIL | RETREAD_FRAME_HANDLER))) {
        rt_stack_pop(thread, 0);
        top[-1].returned_to |= rt_return_site_bit(arrival->address);
    } else {
        rt_transfer_complete(thread, arrival);
    }
}

RT_INLINE void depart(struct rt_thread *thread, struct rt_fact fact, uint64_t end_address)
{
    if (RT_UNLIKELY(fact.flags & RT_FACT_STUB || fact.exit >= RT_EXIT_SYSTEM_CALL))
        rt_transfer_begin(thread, fact, end_address);
    else
        thread->transfer = (struct rt_transfer){ end_address, fact.exit };
    if (RT_UNLIKELY(fact.flags & RT_FACT_MOVES_STACK))
        thread->stack_moved = thread->instructions;
    thread->stack_moved = fact.exit > RT_EXIT_INDIRECT ? 0 : thread->stack_moved;
    thread->last_function = fact.function;
}

RT_INLINE uint64_t time_after(const struct rt_pace *pace, uint64_t instructions)
{
    uint64_t done = instructions - pace->first_instruction;
    double passed = (double)(int64_t)done * pace->step;
    bool is_last = done == pace->instructions || passed >= (double)(pace->until - pace->from);
    return is_last ? pace->until : pace->from + (uint64_t)passed;
}

static void walk_chunk(struct rt_thread *thread, const struct retread_block *const *blocks,
                       const struct chunk *chunk, uint64_t bias, const struct rt_pace *pace)
{
    struct rt_walker *walker = thread->walker;

    for (const struct run_start *start = chunk->starts; start < chunk->starts + chunk->run_count; start++) {
        size_t first = start->block, last = start[1].block - 1;
        struct rt_arrival arrival = { blocks[first], bias + blocks[first]->offset, chunk->facts[first] };
        struct rt_run run = { blocks + first, last + 1 - first, start[1].instructions - start->instructions,
                              .function = arrival.fact.function, .straddles = arrival.fact.straddles };

        arrive(thread, &arrival);
        if (RT_UNLIKELY(walker->failure))
            return;
        thread->instructions += run.instructions;
        if (pace) {
            run.time = time_after(pace, thread->instructions) - thread->time;
            thread->time += run.time;
        }
        if (walker->observer.run)
            walker->observer.run(walker->context, thread, &run);
        depart(thread, chunk->facts[last], bias + blocks[last]->offset + chunk->facts[last].size);
    }
}

void rt_walk_blocks(struct rt_thread *thread, const struct retread_block *const *blocks, size_t count,
                    uint64_t bias, const struct rt_pace *pace)
{
    struct rt_walker *walker = thread->walker;
    struct chunk chunk;

    for (size_t done = 0; done < count && !walker->failure; done += CHUNK) {
        size_t size = RT_MIN(count - done, (size_t)CHUNK);
        if (rt_walker_has(walker, cut_into_runs(&walker->facts, blocks + done, size, &chunk)))
            walk_chunk(thread, blocks + done, &chunk, bias, pace);
    }
}
