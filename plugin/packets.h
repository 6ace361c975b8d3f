/* Writing a thread's packets. Nothing counts as written until commit(). */
#ifndef PLUGIN_PACKETS_H
#define PLUGIN_PACKETS_H

#include "packet/packet.h"
#include "plugin.h"

enum { OUTCOMES_IN_PACKET = 6 };

/* Up to 8 bytes, lowest first. */
RT_INLINE void put_bytes(struct thread *thread, uint64_t bytes, unsigned size)
{
    struct rt_slot *slot = thread->slot;
    uint64_t head = slot->head, at = head & thread->ring_mask;

    if (RT_LIKELY(at + sizeof bytes <= thread->ring_mask))
        memcpy(thread->ring + at, &bytes, sizeof bytes);
    else
        for (unsigned i = 0; i < size; i++)
            thread->ring[(at + i) & thread->ring_mask] = bytes >> 8 * i;
    slot->head = head + size;
}

/* The byte is stored in any case, and counts only if it is `wanted`: a branch here would often be
 * mispredicted. */
RT_INLINE void write_outcomes(struct thread *thread, uint64_t outcomes, uint64_t wanted)
{
    struct rt_slot *slot = thread->slot;
    uint64_t head = slot->head;

    thread->ring[head & thread->ring_mask] = outcomes << 1;
    slot->head = head + wanted;
    thread->outcomes = (outcomes & (wanted - 1)) | wanted;
}

RT_INLINE void flush_outcomes(struct thread *thread)
{
    write_outcomes(thread, thread->outcomes, thread->outcomes != NO_OUTCOMES);
}

/* Writes `count` outcomes, 0 or 1, and commits. Most steps are no more than this. */
RT_INLINE void commit_outcomes(struct thread *thread, uint64_t count, uint64_t taken, uint64_t address)
{
    struct rt_slot *slot = thread->slot;
    uint64_t outcomes = thread->outcomes << count | (taken & count), full = outcomes >> OUTCOMES_IN_PACKET;
    uint64_t position = rt_position(address, (outcomes & (full - 1)) | full, slot->head + full);

    write_outcomes(thread, outcomes, full);
    RT_STORE(slot->position, position);
}

RT_INLINE void put_address(struct thread *thread, unsigned opcode, uint64_t compression, uint64_t address)
{
    put_bytes(thread, opcode | compression << 5 | address << 8, 1 + 2 * compression);
    thread->last_ip = address;
}

RT_INLINE void put_short_address(struct thread *thread, unsigned opcode, uint64_t address)
{
    uint64_t changed = address ^ thread->last_ip;
    put_address(thread, opcode, 1 + (changed > UINT16_MAX) + (changed > UINT32_MAX), address);
}

/* `address` runs next; 0 says that tracing is off. */
RT_INLINE void commit(struct thread *thread, uint64_t address)
{
    RT_STORE(thread->slot->position, rt_position(address, thread->outcomes, thread->slot->head));
}

/* Another thread mapped the code at a time that this one's trace has yet to reach. */
void catch_up_with(struct thread *thread, const struct block *code);

RT_INLINE void put_tip(struct thread *thread, const struct block *target)
{
    flush_outcomes(thread);
    if (RT_UNLIKELY(target->mapped_at >= thread->last_tsc))
        catch_up_with(thread, target);
    put_short_address(thread, RT_OP_TIP, target->start);
}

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
