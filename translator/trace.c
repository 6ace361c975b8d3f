#include "trace.h"

#include "leave.h"
#include "mutexes.h"

#include <linux/futex.h>

/* More than translated code writes between two checks of its limit, with the largest event. */
enum { CHUNK_SLACK = 4096 };
enum { CACHE_LINE = 64, PREFETCH_BYTES = 4096 };
enum {
    FEWEST_STAMP_BYTES = 16,
    FIRST_STAMP_BYTES = 256,
    MOST_STAMP_BYTES = 2048,
    MOST_COARSE_BYTES = 16 << 10
};

/* Takes the last few events of threads that have no slot, which run no translated code. Nobody reads it. */
static uint8_t discarded[RT_RAW_CHUNK];

static void ring_doorbell(void)
{
    ADD(space.area->doorbell, 1);
    if (LOAD(space.area->recorder_sleeps))
        wake_all(&space.area->doorbell);
}

bool has_recorder(struct thread *thread)
{
    const uint32_t *owner = (const uint32_t *)&space.area->recorder_alive;

    if (!(LOAD(space.area->attention) & RT_ATTENTION_CLOSED) && !(LOAD(*owner) & FUTEX_OWNER_DIED))
        return thread->slot;
    request_leave(thread, RT_NATIVE_CLOSED);
    return false;
}

static struct rt_thread_slot *claim_slot(void)
{
    struct rt_shared *area = space.area;

    for (uint32_t i = 0; i < space.setup.slot_count; i++) {
        struct rt_thread_slot *slot = &area->slots[i];
        if (LOAD(slot->state) != RT_THREAD_FREE ||
            !__sync_bool_compare_and_swap(&slot->state, RT_THREAD_FREE, RT_THREAD_CLAIMED))
            continue;
        for (uint32_t used; (used = LOAD(area->slots_used)) <= i;)
            __sync_bool_compare_and_swap(&area->slots_used, used, i + 1);
        return slot;
    }
    return NULL;
}

/* The recorder may be about to free the slots of threads that have ended. */
static struct rt_thread_slot *wait_for_slot(void)
{
    struct rt_thread_slot *slot = claim_slot();

    for (uint32_t tries = 0, never = 0; !slot && tries < 3; tries++) {
        ring_doorbell();
        wait_for_change(&never, 0);
        slot = claim_slot();
    }
    return slot;
}

static void put_event(struct thread *thread, enum rt_raw_tag tag, size_t size, uint64_t time)
{
    *(struct rt_raw_event *)thread->cursor = (struct rt_raw_event){ tag, thread->registers.ip, time };
    thread->cursor += size;
}

/* The limit is set before the clock is read, so a stamp_soon() that it undoes is older than the stamp. */
static void set_limit(struct thread *thread)
{
    uint8_t *limit = RT_MIN(thread->cursor + thread->stamp_bytes, thread->chunk + RT_RAW_CHUNK - CHUNK_SLACK);

    thread->stamp_cursor = thread->cursor;
    STORE(thread->limit, (uint64_t)limit);
    STORE(thread->negated_limit, -(uint64_t)limit);
    if (LOAD(thread->interrupted))
        stamp_soon(thread);
}

void trace_open(struct thread *thread)
{
    struct rt_thread_slot *slot = thread->slot = wait_for_slot();

    thread->chunk_position = thread->prefetched = thread->paused = 0;
    thread->stamp_bytes = FIRST_STAMP_BYTES;
    thread->is_running = false;
    thread->ring = discarded;
    if (slot) {
        uint64_t index = slot - space.area->slots;
        thread->queue = (uint8_t *)space.area + rt_shared_queue_offset(&space.setup, index);
        thread->ring = (uint8_t *)space.area + rt_shared_ring_offset(&space.setup, index);
        slot->head = slot->tail = slot->sideband_head = slot->sideband_tail = 0;
        slot->asking = slot->in_last_call = slot->native_exec = slot->wants_room = 0;
    } else {
        request_leave(thread, RT_NATIVE_THREADS);
    }
    thread->cursor = thread->chunk = thread->ring;
    put_event(thread, RT_RAW_STOPPED, sizeof(struct rt_raw_event), now());
}

void trace_close(struct thread *thread)
{
    if (!thread->slot)
        return;
    STORE(thread->slot->state, RT_THREAD_ENDED);
    thread->slot = NULL;
    thread->cursor = thread->chunk = discarded;
    ring_doorbell();
}

void trace_publish(struct thread *thread)
{
    if (thread->slot)
        STORE(thread->slot->head, thread->chunk_position + (thread->cursor - thread->chunk));
}

/* Waits until the tail has come to `least`. False if the recorder is gone. */
static bool wait_for_tail(struct thread *thread, const uint64_t *tail, uint64_t least)
{
    struct rt_thread_slot *slot = thread->slot;

    while (has_recorder(thread)) {
        STORE_FENCED(slot->wants_room, 1);
        uint32_t drains = LOAD(slot->drains);
        if ((int64_t)(LOAD(*tail) - least) >= 0) {
            STORE(slot->wants_room, 0);
            return true;
        }
        ring_doorbell();
        wait_for_change(&slot->drains, drains);
    }
    return false;
}

static void put_pause(struct thread *thread, enum rt_pause_cause cause, uint64_t start)
{
    struct rt_raw_pause *pause = (struct rt_raw_pause *)thread->cursor;

    put_event(thread, RT_RAW_PAUSE, sizeof *pause, start);
    set_limit(thread);
    pause->end = thread->stamp_time = now();
    pause->cause = cause;
    thread->paused += pause->end - start;
}

/* `time` is that of the event that needs the room. */
__attribute__((noinline)) static void start_chunk(struct thread *thread, uint64_t time)
{
    uint64_t position = thread->chunk_position + RT_RAW_CHUNK, size = space.setup.ring_size;
    uint64_t unread = thread->slot ? position - LOAD(thread->slot->tail) : 0;
    bool is_full = unread + RT_RAW_CHUNK > size;

    *thread->cursor = RT_RAW_NEXT_CHUNK;
    if (is_full) /* if the recorder is gone, the ring is overwritten until the thread has left */
        wait_for_tail(thread, &thread->slot->tail, position + RT_RAW_CHUNK - size);
    else if (unread >= size / 4)
        ring_doorbell();
    thread->chunk_position = position;
    thread->cursor = thread->chunk = thread->slot ? thread->ring + (position & (size - 1)) : discarded;
    put_event(thread, thread->is_running ? RT_RAW_TIME : RT_RAW_STOPPED, sizeof(struct rt_raw_event), time);
    if (is_full && thread->is_running)
        put_pause(thread, RT_PAUSE_RING_FULL, time);
    stamp_soon(thread);
}

static bool is_chunk_full(const struct thread *thread)
{
    return thread->cursor >= thread->chunk + RT_RAW_CHUNK - CHUNK_SLACK;
}

void *trace_begin(struct thread *thread, enum rt_raw_tag tag, size_t size)
{
    if (RT_UNLIKELY(is_chunk_full(thread)))
        start_chunk(thread, now());

    void *event = thread->cursor;
    put_event(thread, tag, size, now());
    return event;
}

/*
 * The recorder has read these cache lines on another core. A store that has to take one back holds up all
 * stores after it, the program's too, so they are fetched some time stamps before they are needed.
 */
static void prefetch_ring(struct thread *thread)
{
    uint64_t position = thread->chunk_position + (thread->cursor - thread->chunk);
    uint64_t end = position + PREFETCH_BYTES, mask = space.setup.ring_size - 1;
    uint64_t next = RT_MAX(thread->prefetched, position);

    for (; next < end; next += CACHE_LINE)
        __asm__ volatile("prefetchw %0" : : "m"(thread->ring[next & mask]));
    thread->prefetched = next;
}

void trace_time(struct thread *thread)
{
    uint64_t bytes = thread->cursor - thread->stamp_cursor, period = space.setup.time_period;

    if (RT_UNLIKELY(is_chunk_full(thread)))
        start_chunk(thread, now());

    struct rt_raw_event *event = (struct rt_raw_event *)thread->cursor;
    thread->cursor += sizeof *event;
    set_limit(thread);
    *event = (struct rt_raw_event){ RT_RAW_TIME, thread->registers.ip, now() };
    trace_publish(thread);
    prefetch_ring(thread);

    /* The largest step is bounded, since code can become much slower from one moment to the next. */
    uint64_t elapsed = event->time - thread->stamp_time;
    uint32_t most = period >> 16 ? MOST_COARSE_BYTES : MOST_STAMP_BYTES, step = thread->stamp_bytes;
    if (elapsed > period + period / 2)
        thread->stamp_bytes = RT_MAX(step / 2, FEWEST_STAMP_BYTES);
    else if (elapsed < period && bytes >= step)
        thread->stamp_bytes = RT_MIN(step + step / 4, most);
    thread->stamp_time = event->time;
}

void trace_stop(struct thread *thread)
{
    if (!thread->is_running)
        return;
    trace_begin(thread, RT_RAW_STOP, sizeof(struct rt_raw_event));
    thread->is_running = false;
    trace_publish(thread);
}

void trace_resume(struct thread *thread)
{
    set_limit(thread);

    const struct rt_raw_event *event = trace_begin(thread, RT_RAW_RESUME, sizeof *event);
    thread->stamp_time = event->time;
    thread->is_running = true;
    trace_publish(thread);
    if (RT_UNLIKELY(thread->is_starting))
        ADD(space.starting_threads, -1);
    thread->is_starting = false;
}

void trace_pause(struct thread *thread, enum rt_pause_cause cause, uint64_t start)
{
    if (!thread->is_running) {
        thread->paused += now() - start;
        return;
    }
    put_pause(thread, cause, start); /* the slack has room for it */
    if (is_chunk_full(thread))
        start_chunk(thread, now());
    trace_publish(thread);
}

void trace_syscall(struct thread *thread, int32_t number)
{
    const uint64_t *general = thread->registers.general;
    struct rt_raw_syscall *call = trace_begin(thread, RT_RAW_SYSCALL, sizeof *call);
    bool is_futex = number == SYS_futex;
    uint32_t command = general[RSI] & FUTEX_CMD_MASK;
    bool has_second = command == FUTEX_REQUEUE || command == FUTEX_CMP_REQUEUE || command == FUTEX_WAKE_OP ||
                      command == FUTEX_WAIT_REQUEUE_PI || command == FUTEX_CMP_REQUEUE_PI;

    call->number = number;
    call->futex_operation = is_futex ? general[RSI] : 0;
    call->futex_address = is_futex ? general[RDI] : number == SYS_exit ? thread->exit_futex : 0;
    call->second_futex = is_futex && has_second ? general[R8] : 0;
    /* After the time stamp, so that the wake with which this owner lets go has a later time. */
    call->mutex_owner = is_futex ? find_mutex_owner(thread) : 0;
    thread->is_running = false;
    trace_publish(thread);
}

void trace_leave(struct thread *thread, enum rt_native_cause cause)
{
    trace_stop(thread);

    struct rt_raw_leave *leave = trace_begin(thread, RT_RAW_LEAVE, sizeof *leave);
    leave->cause = cause;
    trace_publish(thread);
}

static void put_in_queue(struct thread *thread, uint64_t position, const void *bytes, size_t size)
{
    size_t offset = position % RT_SIDEBAND_QUEUE, first = RT_MIN(size, RT_SIDEBAND_QUEUE - offset);

    memcpy(thread->queue + offset, bytes, first);
    memcpy(thread->queue, (const uint8_t *)bytes + first, size - first);
}

void trace_sideband(struct thread *thread, enum rt_sideband_type type, uint64_t address, const void *bytes,
                    uint32_t size)
{
    struct rt_thread_slot *slot = thread->slot;

    if (!slot)
        return;
    uint64_t head = slot->sideband_head, end = head + sizeof(struct rt_sideband_header) + ((size + 7) & -8);
    if (end - LOAD(slot->sideband_tail) > RT_SIDEBAND_QUEUE &&
        !wait_for_tail(thread, &slot->sideband_tail, end - RT_SIDEBAND_QUEUE))
        return;

    struct rt_sideband_header header = { type, size, now(), address };
    put_in_queue(thread, head, &header, sizeof header);
    put_in_queue(thread, head + sizeof header, bytes, size);
    STORE(slot->sideband_head, end);
    if (end / (RT_SIDEBAND_QUEUE / 4) != head / (RT_SIDEBAND_QUEUE / 4))
        ring_doorbell();
}

/* The bytes hold from now on, so any other thread must date its trace before it runs them. */
void trace_code(struct thread *thread, uint64_t address, const void *bytes, uint32_t size)
{
    trace_sideband(thread, RT_SIDEBAND_CODE, address, bytes, size);
    for (struct thread *other = space.threads; other; other = other->next)
        stamp_soon(other);
}

bool ask_recorder(struct thread *thread, enum rt_ask type)
{
    struct rt_thread_slot *slot = thread->slot;

    if (!has_recorder(thread))
        return false;
    slot->question.type = type;
    slot->question.time = type == RT_ASK_START_CHILD ? thread->birth.time : now();
    STORE(slot->asking, 1);
    ring_doorbell();
    for (uint32_t asking; (asking = LOAD(slot->asking));) {
        if (!has_recorder(thread))
            return false;
        if (thread->registers.general[RAX] == SYS_restart_syscall && type == RT_ASK_START_ATTACHED)
            wait_briefly();
        else
            wait_for_change(&slot->asking, asking);
    }
    return has_recorder(thread);
}

void heed_recorder(struct thread *thread)
{
    if (RT_LIKELY(!has_recorder(thread) || !LOAD(space.area->attention)))
        return;

    uint64_t start = now();
    while (has_recorder(thread) && LOAD(space.area->attention) == RT_ATTENTION_FROZEN)
        wait_for_change(&space.area->attention, RT_ATTENTION_FROZEN);
    trace_pause(thread, RT_PAUSE_SNAPSHOT, start);
}
