/* Writing a thread's packets. Nothing counts as written until commit(). */
#ifndef PLUGIN_PACKETS_H
#define PLUGIN_PACKETS_H

#include "packet/packet.h"
#include "plugin.h"

/* Up to 8 bytes, lowest first. */
void put_bytes(struct thread *thread, uint64_t bytes, unsigned size);

RT_INLINE void flush_outcomes(struct thread *thread)
{
    if (thread->outcomes != NO_OUTCOMES)
        thread->ring[thread->slot->head++ & thread->ring_mask] = thread->outcomes << 1;
    thread->outcomes = NO_OUTCOMES;
}

RT_INLINE void put_outcome(struct thread *thread, bool taken)
{
    thread->outcomes = thread->outcomes << 1 | taken;
    if (thread->outcomes >= NO_OUTCOMES << 6)
        flush_outcomes(thread);
}

/* `address` runs next; 0 says that tracing is off. */
RT_INLINE void commit(struct thread *thread, uint64_t address)
{
    RT_STORE(thread->slot->position, rt_position(address, thread->outcomes, thread->slot->head));
}

void put_tip(struct thread *thread, const struct block *target);
/* The MTCs that are due and, with fine timing, a CYC that dates the next packet. */
void put_time(struct thread *thread);

bool psb_is_due(const struct thread *thread);
void put_psb(struct thread *thread, uint64_t address);

/* Tracing stops at the branch that ends the running block. The thread will go on at `resume`. */
void stop_at_branch(struct thread *thread, uint64_t resume);
void stop_before(struct thread *thread, uint64_t address, bool inexact);
/* `mapped_at` is the date of the code at `address`. */
void start_at(struct thread *thread, uint64_t address, uint64_t mapped_at);

#endif
