/* Taking trace out of the threads' rings. */
#include <retread/event.h>

#include "packet/packet.h"
#include "record/emulator/emulation.h"
#include "record/emulator/trigger.h"

#include <sys/mman.h>

enum { MOST_TRIES = 1000, WORTH_FREEING = 64 << 10 };

/* A thread as of its last whole step. */
struct progress {
    uint64_t head, address, time;
    unsigned outcomes;
};

/* The position has only the head's low bits, so the head must not move far while both are read. */
static bool read_progress(const struct rt_slot *slot, struct progress *progress)
{
    for (int try = 0; try < MOST_TRIES; try++) {
        uint64_t before = RT_LOAD(slot->head), position = RT_LOAD(slot->position), head = RT_LOAD(slot->head);
        *progress = (struct progress){
            .head = head - ((head - position) & RT_POSITION_HEAD_MASK),
            .address = rt_position_address(position),
            .time = RT_LOAD(slot->time),
            .outcomes = rt_position_outcomes(position),
        };
        if (head - before <= RT_POSITION_HEAD_MASK / 4)
            return true;
    }
    return false;
}

static size_t copy_ring(struct rt_emulation *emulation, uint32_t index, uint64_t from, uint64_t to)
{
    const uint8_t *ring = rt_area_ring(emulation->area, &emulation->setup, index);
    uint64_t capacity = emulation->setup.ring_size;
    size_t size = to > from ? RT_MIN(to - from, capacity) : 0;
    size_t start = (to - size) % capacity, before_wrap = RT_MIN(size, capacity - start);

    memcpy(emulation->piece, ring + start, before_wrap);
    memcpy(emulation->piece + before_wrap, ring, size - before_wrap);
    return size;
}

/* What a processor writes when tracing is stopped from outside. */
static size_t put_ending(uint8_t *bytes, const struct progress *progress, bool inexact)
{
    const uint8_t maintenance[] = { RT_OP_EXTENDED, RT_EXT_MNT, RT_EXT_MNT_SECOND };
    const uint64_t payload = RETREAD_MAINTENANCE_INEXACT;
    uint64_t fup_and_pgd = (RT_OP_FUP | RETREAD_IP_SIGNED48 << 5) | (progress->address << 16) >> 8 |
                           (uint64_t)RT_OP_TIP_PGD << 56;
    uint8_t *end = bytes;

    if (!progress->address)
        return 0;
    if (progress->outcomes > 1)
        *end++ = progress->outcomes << 1;
    end = mempcpy(end, &fup_and_pgd, sizeof fup_and_pgd);
    if (inexact)
        end = mempcpy(mempcpy(end, maintenance, sizeof maintenance), &payload, sizeof payload);
    return end - bytes;
}

static struct rt_stamp stamp_of(const struct rt_traced *traced, uint64_t time)
{
    return (struct rt_stamp){ traced->pid, traced->tid, time };
}

static void write_piece(struct rt_emulation *emulation, struct rt_traced *traced, uint64_t time,
                        const uint8_t *bytes, size_t size)
{
    if (!size)
        return;
    traced->offset = rt_write_trace(&emulation->writer, stamp_of(traced, time), traced->stream,
                                    traced->offset, bytes, size);
    emulation->recorder->destination.has_trace = true;
}

void rt_thread_announce(struct rt_emulation *emulation, uint32_t index)
{
    const struct rt_slot *slot = &emulation->area->slots[index];
    emulation->traced[index] = (struct rt_traced){
        .announced = true, .pid = slot->pid, .tid = slot->tid, .stream = emulation->streams++
    };
}

void rt_thread_drain(struct rt_emulation *emulation, uint32_t index, uint64_t least)
{
    struct rt_slot *slot = &emulation->area->slots[index];
    struct rt_traced *traced = &emulation->traced[index];
    struct progress progress;

    if (!traced->announced || !read_progress(slot, &progress) || progress.head < traced->saved + least)
        return;
    size_t size = copy_ring(emulation, index, traced->saved, progress.head);
    traced->saved = progress.head;
    RT_STORE(slot->tail, progress.head);
    RT_ADD(slot->drains, 1);
    rt_futex_wake(&slot->drains);
    write_piece(emulation, traced, progress.time, emulation->piece, size);
}

/* Says whether there was any trace. Of a ring that is overwritten, only what follows a PSB is of use. */
static bool save(struct rt_emulation *emulation, uint32_t index, const struct progress *progress)
{
    struct rt_traced *traced = &emulation->traced[index];
    uint64_t kept = emulation->recorder->options.snapshot_size, from = traced->saved;

    if (kept && progress->head > kept)
        from = RT_MAX(from, progress->head - kept);
    size_t size = copy_ring(emulation, index, from, progress->head);
    size_t start = kept ? rt_psb_next(emulation->piece, size, 0) : 0;
    if (kept && start == size)
        return false;
    size += put_ending(emulation->piece + size, progress, traced->ended && !emulation->setup.exact_faults);
    traced->offset += (from + start - traced->saved) & ~7ULL;
    traced->saved = progress->head;
    write_piece(emulation, traced, progress->time, emulation->piece + start, size - start);
    return true;
}

void rt_thread_save(struct rt_emulation *emulation, uint32_t index)
{
    struct progress progress;
    if (emulation->traced[index].announced && read_progress(&emulation->area->slots[index], &progress))
        save(emulation, index, &progress);
}

static void free_slot(struct rt_emulation *emulation, uint32_t index)
{
    struct rt_slot *slot = &emulation->area->slots[index];

    if (slot->head >= WORTH_FREEING)
        madvise(rt_area_ring(emulation->area, &emulation->setup, index), emulation->setup.ring_size,
                MADV_REMOVE);
    emulation->traced[index] = (struct rt_traced){ 0 };
    slot->pid = 0;
    RT_STORE(slot->state, RT_SLOT_FREE);
}

static void free_oldest_ended(struct rt_emulation *emulation)
{
    emulation->ended_count--;
    free_slot(emulation, emulation->ended[emulation->ended_first++ % RT_ENDED_RINGS]);
}

void rt_thread_end(struct rt_emulation *emulation, uint32_t index)
{
    struct rt_slot *slot = &emulation->area->slots[index];
    struct rt_traced *traced = &emulation->traced[index];

    if (!traced->announced) {
        free_slot(emulation, index);
        return;
    }
    traced->ended = true;
    RT_STORE(slot->state, RT_SLOT_ENDED);
    rt_area_advance(emulation->area, slot->time + 1);
    if (!slot->in_exec || traced->tid != traced->pid)
        rt_write_exit(&emulation->writer, stamp_of(traced, slot->time + 1));
    if (!emulation->setup.overwrite) {
        rt_thread_save(emulation, index);
        free_slot(emulation, index);
        return;
    }
    if (emulation->ended_count == RT_ENDED_RINGS)
        free_oldest_ended(emulation);
    emulation->ended[(emulation->ended_first + emulation->ended_count++) % RT_ENDED_RINGS] = index;
    rt_trigger_thread_ended(emulation, index);
}

static size_t read_frames(const struct rt_slot *slot, uint64_t address,
                          uint64_t frames[static RT_CALLERS + 1])
{
    uint64_t depth = RT_LOAD(slot->callers.depth), oldest = RT_LOAD(slot->callers.oldest);
    size_t count = 0;

    frames[count++] = address ? address : slot->stopped_at;
    while (depth > oldest && count <= RT_CALLERS)
        frames[count++] = slot->callers.addresses[--depth % RT_CALLERS];
    return count;
}

/* A thread may run a little further before it sees that it is frozen. */
static void snapshot_thread(struct rt_emulation *emulation, uint32_t index, enum rt_snapshot_content content,
                            bool hit)
{
    const struct rt_slot *slot = &emulation->area->slots[index];
    uint64_t frames[RT_CALLERS + 1];
    struct progress progress;
    size_t count = 0;

    for (int try = 0; try < MOST_TRIES && (!count || progress.time != RT_LOAD(slot->time)); try++)
        if (read_progress(slot, &progress))
            count = read_frames(slot, progress.address, frames);
    if (count && (save(emulation, index, &progress) || hit) && content == RT_SNAPSHOT_WITH_CALLERS)
        rt_write_frames(&emulation->writer, stamp_of(&emulation->traced[index], progress.time), frames, count,
                        hit);
}

void rt_take_snapshot(struct rt_emulation *emulation, enum rt_snapshot_content content, int hit)
{
    struct rt_area *area = emulation->area;

    __atomic_store_n(&area->frozen, 1, __ATOMIC_SEQ_CST);
    for (uint32_t i = 0; i < rt_slots_used(emulation); i++)
        if (emulation->traced[i].announced)
            snapshot_thread(emulation, i, content, (int)i == hit);
    while (emulation->ended_count)
        free_oldest_ended(emulation);
    RT_ADD(area->snapshots, 1);
    RT_STORE(area->frozen, 0);
    rt_futex_wake(&area->frozen);
}
