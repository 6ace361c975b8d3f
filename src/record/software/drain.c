/* Takes raw trace and sideband out of the threads' slots, and puts PT into the file or into their rings. */
#include "base/lock.h"
#include "base/threads.h"
#include "record/software/repeats.h"
#include "record/software/software.h"

enum { PIECE_SIZE = 256 << 10, BUFFER_SIZE = PIECE_SIZE + RT_MOST_CONVERTED };

_Static_assert((size_t)RT_MOST_ENDING <= BUFFER_SIZE, "an ending fits in a buffer");

static uint8_t *buffer_of(struct rt_software *software, size_t converter)
{
    uint8_t **buffer = &software->buffers[converter];

    *buffer = *buffer ?: malloc(BUFFER_SIZE);
    return *buffer;
}

void rt_write_piece(struct rt_software *software, struct rt_recorded_thread *thread, uint64_t time,
                    const uint8_t *trace, size_t size)
{
    RT_LOCK(&software->writer_lock);
    thread->offset = rt_write_trace(&software->writer, rt_stamp_of(thread, time), thread->stream,
                                    thread->offset, trace, size);
    software->recorder->destination.has_trace = true;
}

static void add_to_ring(struct rt_software *software, struct rt_recorded_thread *thread, const uint8_t *trace,
                        size_t size)
{
    uint64_t capacity = software->recorder->options.snapshot_size, kept = RT_MIN(size, capacity);

    thread->ring = thread->ring ?: malloc(capacity);
    if (!rt_has_memory(software, thread->ring))
        return;
    thread->ring_bytes += size;
    trace += size - kept;

    uint64_t start = (thread->ring_bytes - kept) % capacity, before_wrap = RT_MIN(kept, capacity - start);
    memcpy(thread->ring + start, trace, before_wrap);
    memcpy(thread->ring, trace + before_wrap, kept - before_wrap);
}

static void put_out(struct rt_software *software, struct rt_recorded_thread *thread, const uint8_t *trace,
                    const uint8_t *end)
{
    if (trace == end)
        return;
    if (software->setup.snapshots)
        add_to_ring(software, thread, trace, end - trace);
    else
        rt_write_piece(software, thread, thread->converter.encoder.time, trace, end - trace);
}

void rt_drain_ending(struct rt_software *software, struct rt_recorded_thread *thread)
{
    uint8_t *buffer = buffer_of(software, 0);

    if (rt_has_memory(software, buffer))
        put_out(software, thread, buffer, rt_converter_stop(&thread->converter, buffer));
}

void rt_write_blocked_until_now(struct rt_software *software, const struct rt_recorded_thread *thread)
{
    if (rt_thread_is_blocked(thread))
        rt_write_trace_end(&software->writer, rt_stamp_of(thread, rt_tsc_clock_now(&software->clock)),
                           thread->offset);
}

void rt_drain_restart(struct rt_software *software, struct rt_recorded_thread *thread, bool was_running)
{
    uint8_t *buffer = buffer_of(software, 0);

    if (rt_has_memory(software, buffer))
        put_out(software, thread, buffer, rt_converter_restart(&thread->converter, was_running, buffer));
}

static void announce_room(struct rt_thread_slot *slot)
{
    __atomic_fetch_add(&slot->drains, 1, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&slot->wants_room, __ATOMIC_SEQ_CST))
        rt_wake_all(&slot->drains);
}

static void drain_trace(struct rt_software *software, struct rt_recorded_thread *thread, size_t converter)
{
    uint8_t *buffer = software->buffers[converter];
    struct rt_repeats **repeats = &software->repeats[converter];
    const uint8_t *ring = (uint8_t *)software->area + rt_shared_ring_offset(&software->setup, thread->slot);
    struct rt_thread_slot *slot = &software->area->slots[thread->slot];
    uint64_t ring_size = software->setup.ring_size, announced = thread->tail;
    uint8_t *out = buffer;

    /* A short program is spared the table, and any can do without. */
    if (!*repeats && thread->tail > ring_size)
        *repeats = rt_repeats_create();
    thread->converter.repeats = *repeats;
    thread->converter.code_time = thread->process->code_time;
    thread->converter.mapping_time = thread->process->mapping_time;
    while (thread->tail < thread->head) {
        uint64_t size = RT_MIN(thread->head - thread->tail, RT_RAW_CHUNK - thread->tail % RT_RAW_CHUNK);

        out = rt_convert(&thread->converter, ring + thread->tail % ring_size, size, out);
        thread->tail += size;
        RT_STORE(slot->tail, thread->tail);
        /* A thread that waits is woken only when it can run for a while. */
        if (thread->tail == thread->head || thread->tail - announced >= ring_size / 4) {
            announce_room(slot);
            announced = thread->tail;
        }
        if (thread->tail == thread->head || out - buffer >= PIECE_SIZE) {
            put_out(software, thread, buffer, out);
            out = buffer;
        }
    }
}

static void copy_sideband(const uint8_t *queue, uint64_t position, void *bytes, size_t size)
{
    size_t start = position % RT_SIDEBAND_QUEUE, before_wrap = RT_MIN(size, RT_SIDEBAND_QUEUE - start);

    memcpy(mempcpy(bytes, queue + start, before_wrap), queue, size - before_wrap);
}

static void take_sideband(struct rt_software *software, struct rt_recorded_thread *thread,
                          const struct rt_sideband_header *header, uint8_t *bytes)
{
    uint64_t time = rt_tsc_clock_time(&software->clock, header->time);

    if (header->type == RT_SIDEBAND_CODE) {
        rt_mappings_store_code(software, thread, time, header->address, bytes, header->size);
    } else if (header->type == RT_SIDEBAND_NAME) {
        bytes[RT_MIN(header->size, RT_THREAD_NAME_SIZE - 1)] = '\0';
        rt_write_name(&software->writer, rt_stamp_of(thread, time), (char *)bytes, false);
    }
}

static void drain_sideband(struct rt_software *software, struct rt_recorded_thread *thread)
{
    const uint8_t *queue = (uint8_t *)software->area + rt_shared_queue_offset(&software->setup, thread->slot);
    struct rt_thread_slot *slot = &software->area->slots[thread->slot];
    uint64_t head = RT_LOAD(slot->sideband_head), *tail = &thread->sideband_tail;
    struct rt_sideband_header header;
    uint8_t bytes[RT_SIDEBAND_MOST_BYTES];

    if (head == *tail)
        return;
    while (head - *tail >= sizeof header && head - *tail <= RT_SIDEBAND_QUEUE) {
        copy_sideband(queue, *tail, &header, sizeof header);
        uint64_t size = sizeof header + ((uint64_t)header.size + 7) / 8 * 8;
        if (header.size > sizeof bytes || size > head - *tail)
            break;
        copy_sideband(queue, *tail + sizeof header, bytes, header.size);
        take_sideband(software, thread, &header, bytes);
        *tail += size;
    }
    software->saw_damage |= head != *tail;
    *tail = head;
    RT_STORE(slot->sideband_tail, head);
    announce_room(slot);
}

/* The threads whose trace is to be converted now, which several converters share out. */
struct round {
    struct rt_software *software;
    uint32_t slot_count, next_slot;
    uint64_t least;
};

struct converter_thread {
    struct round *round;
    size_t number;
    pthread_t thread;
};

static void *convert_round(void *context)
{
    const struct converter_thread *own = context;
    struct round *round = own->round;

    for (uint32_t slot;
         (slot = __atomic_fetch_add(&round->next_slot, 1, __ATOMIC_RELAXED)) < round->slot_count;) {
        struct rt_recorded_thread *thread = round->software->threads[slot];
        if (thread && thread->head - thread->tail >= round->least)
            drain_trace(round->software, thread, own->number);
    }
    return NULL;
}

/* One converter is enough unless several threads are about to wait for it. */
static void convert(struct round *round, size_t far_behind)
{
    struct converter_thread converters[RT_MOST_CONVERTERS] = { { round } };
    size_t wanted = far_behind > 1 ? RT_MIN(RT_MIN(far_behind, rt_usable_cpus()), RT_MOST_CONVERTERS) : 1;
    size_t started = 1;

    if (!rt_has_memory(round->software, buffer_of(round->software, 0)))
        return;
    for (; started < wanted; started++) {
        struct converter_thread *helper = &converters[started];
        *helper = (struct converter_thread){ round, started };
        if (!buffer_of(round->software, started) ||
            pthread_create(&helper->thread, NULL, convert_round, helper))
            break;
    }
    convert_round(converters);
    while (--started)
        pthread_join(converters[started].thread, NULL);
}

void rt_drain(struct rt_software *software, uint64_t least)
{
    struct round round = { software, rt_slots_in_use(software), .least = RT_MAX(least, 1) };
    size_t far_behind = 0;

    for (uint32_t slot = 0; slot < round.slot_count; slot++) {
        struct rt_recorded_thread *thread = software->threads[slot];
        if (!thread)
            continue;
        uint64_t head = RT_LOAD(software->area->slots[slot].head);
        bool is_possible = head - thread->tail <= software->setup.ring_size;
        thread->head = is_possible ? head : thread->tail;
        software->saw_damage |= !is_possible;
        far_behind += thread->head - thread->tail > software->setup.ring_size / 4 * 3;
    }
    for (uint32_t slot = 0; slot < round.slot_count; slot++)
        if (software->threads[slot])
            drain_sideband(software, software->threads[slot]);
    convert(&round, far_behind);
}
