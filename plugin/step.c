/* From one block to the next. */
#include "packets.h"

const struct block no_block = { .ending = ENDS_STOPPED };

RT_INLINE void call(struct thread *thread, const struct block *block)
{
    push_caller(thread, block->end);
    thread->compressible += thread->compressible < COMPRESSIBLE_RETURNS;
}

RT_INLINE bool returns_to_caller(const struct thread *thread, uint64_t address)
{
    const struct rt_callers *callers = &thread->slot->callers;
    return callers->addresses[(callers->depth - 1) % RT_CALLERS] == address;
}

/* Takes and commits a step that nothing but the block's own ending can explain. False for any other. */
RT_INLINE bool follow_plainly(struct thread *thread, const struct block *block, uint64_t address)
{
    if (RT_LIKELY(block->ending <= ENDS_PLAIN)) {
        uint64_t taken = address != block->other_target;
        if (RT_UNLIKELY((address ^ block->target) & -taken))
            return false;
        commit_outcomes(thread, block->ending == ENDS_CONDITIONAL, taken, address);
    } else if (block->ending == ENDS_CALL) {
        if (RT_UNLIKELY(address != block->target))
            return false;
        call(thread, block);
        commit(thread, address);
    } else if (block->ending == ENDS_RETURN) {
        if (RT_UNLIKELY(!thread->compressible || !returns_to_caller(thread, address)))
            return false;
        thread->compressible--;
        thread->slot->callers.depth--;
        commit_outcomes(thread, 1, true, address);
    } else {
        return false;
    }
    return true;
}

RT_INLINE void follow_indirectly(struct thread *thread, const struct block *block, struct block *next)
{
    struct rt_callers *callers = &thread->slot->callers;

    put_tip(thread, next);
    if (block->ending == ENDS_INDIRECT_CALL) {
        call(thread, block);
    } else if (block->ending == ENDS_RETURN) {
        /* Decoders differ on whether such a return pops their stack, so nothing may rely on the rest. */
        thread->compressible = 0;
        if (callers->depth > callers->oldest && returns_to_caller(thread, next->start))
            callers->depth--;
        else
            callers_return_elsewhere(thread, block, next);
        trigger_after_return(thread, next->start);
    } else if (block->loads_stack_pointer && callers_land(thread, next)) {
        thread->compressible = 0;
        trigger_after_return(thread, next->start);
    }
    if (RT_UNLIKELY(block->generated | next->generated))
        thread->compressible = 0;
}

bool can_lead_to(const struct block *block, uint64_t address)
{
    switch (block->ending) {
    case ENDS_CONDITIONAL: return address == block->target || address == block->end;
    case ENDS_PLAIN: return address == block->end || address == last_address(block);
    case ENDS_CALL:
    case ENDS_JUMP: return address == block->target;
    default: return block->ending < ENDS_INVALID;
    }
}

void follow_branch(struct thread *thread, const struct block *block, struct block *next)
{
    if (!follow_plainly(thread, block, next->start) && block->ending >= ENDS_RETURN)
        follow_indirectly(thread, block, next);
}

/*
 * QEMU runs one instruction of a block again, alone: for each round of a repeated one, and after abandoning
 * the block at a store into code or an awkward atomic.
 */
static bool restarts_inside(const struct block *block, const struct block *next)
{
    return next->instructions == 1 && next->start >= block->start && next->start < block->end &&
           (next->ending == ENDS_PLAIN || !can_lead_to(block, next->start));
}

RT_INLINE void follow_unusually(struct thread *thread, const struct block *block, struct block *next)
{
    if (block == &no_block) {
        signal_resume(thread, next);
    } else if (handler_filter & handler_bit(next->start) && signal_interrupts(thread, block, next)) {
        return;
    } else if (restarts_inside(block, next)) {
        thread->slot->time--; /* it counts once */
    } else if (block->ending >= ENDS_RETURN && block->ending < ENDS_INVALID) {
        follow_indirectly(thread, block, next);
    } else {
        stop_before(thread, rt_position_address(thread->slot->position), !setup.exact_faults);
        start_at(thread, next->start, next->mapped_at);
    }
}

static __attribute__((noinline)) void step_unusually(struct thread *thread, const struct block *block,
                                                     struct block *next)
{
    follow_unusually(thread, block, next);
    commit(thread, next->start);
}

/* A PSB goes after a branch that wrote something, where every decoder stands at its address. */
static void keep_up(struct thread *thread, const struct block *block, uint64_t address)
{
    struct rt_slot *slot = thread->slot;
    bool wrote = block->ending == ENDS_CONDITIONAL || block->ending >= ENDS_RETURN;

    thread->deadline = setup.timing == RETREAD_TIMING_FINE ? 0 : (slot->time | (RT_TSC_PER_MTC - 1)) + 1;
    if (slot->callers.depth + RT_TSC_PER_MTC > slot->callers.oldest + RT_CALLERS)
        slot->callers.oldest = slot->callers.depth + RT_TSC_PER_MTC - RT_CALLERS;
    slot->callers.oldest = RT_MIN(slot->callers.oldest, slot->callers.depth);
    thread_wait_for_room(thread);
    if (!psb_is_due(thread))
        return;
    if (wrote || slot->head >= thread->next_psb + setup.psb_period / 2) {
        put_psb(thread, address);
        commit(thread, address);
        rt_area_advance(area, slot->time);
    } else {
        thread->deadline = 0;
    }
}

static __attribute__((noinline)) void step_with_upkeep(struct thread *thread, const struct block *block,
                                                       struct block *next)
{
    if (block != &no_block)
        put_time(thread);
    if (!follow_plainly(thread, block, next->start))
        follow_unusually(thread, block, next);
    if (setup.timing == RETREAD_TIMING_FINE)
        flush_outcomes(thread);
    commit(thread, next->start);
    keep_up(thread, block, next->start);
}

RT_INLINE void step(struct thread *thread, struct block *next)
{
    const struct block *block = thread->block;

    thread->block = next;
    thread->slot->time += block->instructions;
    if (RT_UNLIKELY(thread->slot->time >= thread->deadline))
        step_with_upkeep(thread, block, next);
    else if (!follow_plainly(thread, block, next->start))
        step_unusually(thread, block, next);
}

static __attribute__((noinline, cold)) void first_step(struct block *next)
{
    step(thread_start(), next);
}

void on_block(unsigned cpu, void *data)
{
    (void)cpu;
    if (RT_LIKELY(this_thread))
        step(this_thread, data);
    else
        first_step(data);
}

void on_instruction(unsigned cpu, void *data)
{
    (void)cpu;
    commit(this_thread, (uint64_t)data);
}
