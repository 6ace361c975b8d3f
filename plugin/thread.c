/* A thread's slot in the shared area, and its talk with the recorder. */
#include "packets.h"

#include <sys/prctl.h>

__thread struct thread *this_thread;

enum { DETACHED_RING = 4096 };

static pthread_key_t at_thread_end;
static char first_name[RT_NAME_SIZE];
static bool started;

/* The child of a fork shares its parent's slot, which moves on. This is that slot as it was. */
static struct {
    struct rt_callers callers;
    uint64_t time, stopped_at;
    int32_t pid, tid;
} forking;

bool thread_has_recorder(const struct thread *thread)
{
    return !thread->detached && !RT_LOAD(area->closed);
}

static void wait_for_recorder(uint32_t *word, uint32_t value)
{
    rt_futex_wait(word, value);
    if (RT_LOAD(*word) == value && rt_life_ended(&area->recorder_alive))
        RT_STORE(area->closed, 1);
}

bool thread_ask(struct thread *thread, enum rt_request_type type)
{
    struct rt_slot *slot = thread->slot;

    if (!thread_has_recorder(thread))
        return false;
    slot->request.type = type;
    RT_STORE(slot->asking, 1);
    rt_area_ring_doorbell(area);
    while (RT_LOAD(slot->asking) && thread_has_recorder(thread))
        wait_for_recorder(&slot->asking, 1);
    return !RT_LOAD(slot->asking);
}

void thread_wait_for_room(struct thread *thread)
{
    struct rt_slot *slot = thread->slot;

    while (RT_UNLIKELY(RT_LOAD(area->frozen)) && thread_has_recorder(thread))
        wait_for_recorder(&area->frozen, 1);
    while (!setup.overwrite && thread_has_recorder(thread)) {
        uint32_t drains = RT_LOAD(slot->drains);
        uint64_t tail = RT_LOAD(slot->tail), used = slot->head - tail;
        if (used >= setup.ring_size / 4 && thread->rung_tail != tail) {
            thread->rung_tail = tail;
            rt_area_ring_doorbell(area);
        }
        if (used + RT_RING_SLACK <= setup.ring_size)
            break;
        wait_for_recorder(&slot->drains, drains);
    }
}

void thread_report_name(struct thread *thread)
{
    char name[RT_NAME_SIZE] = "";
    if (prctl(PR_GET_NAME, name) || !strcmp(name, thread->name))
        return;
    memcpy(thread->name, name, sizeof name);
    memcpy(thread->slot->request.name, name, sizeof name);
    thread->slot->request.time = thread->slot->time;
    thread_ask(thread, RT_REQUEST_NAME);
}

uint64_t latest_time_in_process(void)
{
    uint64_t latest = RT_LOAD(area->clock);
    pid_t pid = getpid();
    for (uint32_t i = 0; i < RT_LOAD(area->slots_used); i++)
        if (RT_LOAD(area->slots[i].pid) == pid)
            latest = RT_MAX(latest, RT_LOAD(area->slots[i].time));
    return latest;
}

static bool claim_shared_slot(struct thread *thread)
{
    for (uint32_t i = 0; i < setup.slot_count && !RT_LOAD(area->closed); i++) {
        uint32_t free = RT_SLOT_FREE;
        if (RT_LOAD(area->slots[i].state) != free ||
            !__atomic_compare_exchange_n(&area->slots[i].state, &free, RT_SLOT_CLAIMED, false,
                                         __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
            continue;
        uint32_t used = RT_LOAD(area->slots_used);
        while (used <= i && !__atomic_compare_exchange_n(&area->slots_used, &used, i + 1, true,
                                                         __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {
        }
        thread->slot = &area->slots[i];
        thread->ring = rt_area_ring(area, &setup, i);
        thread->ring_mask = setup.ring_size - 1;
        rt_life_begin(&thread->slot->alive);
        return true;
    }
    return false;
}

static void claim_slot(struct thread *thread, uint64_t time)
{
    thread->detached = !claim_shared_slot(thread);
    if (thread->detached) {
        RT_ADD(area->untraced_threads, 1);
        thread->slot = aligned_alloc(_Alignof(struct rt_slot), sizeof *thread->slot + DETACHED_RING);
        if (!thread->slot)
            out_of_memory();
        thread->ring = (uint8_t *)(thread->slot + 1);
        thread->ring_mask = DETACHED_RING - 1;
    }

    struct rt_slot *slot = thread->slot;
    slot->asking = slot->signal = slot->in_exec = slot->in_last_call = 0;
    slot->head = slot->tail = slot->stopped_at = slot->callers.depth = slot->callers.oldest = 0;
    slot->time = slot->request.time = time;
    slot->pid = getpid();
    slot->tid = gettid();
    thread->block = &no_block;
    thread->outcomes = NO_OUTCOMES;
    thread->deadline = thread->next_psb = 0;
    thread->rung_tail = UINT64_MAX;
    commit(thread, 0);
    RT_STORE(slot->state, RT_SLOT_LIVE);
    trigger_start_thread(thread);
}

static void announce_fork(struct thread *thread, int32_t parent_pid, int32_t parent_tid)
{
    thread->slot->request.parent_pid = parent_pid;
    thread->slot->request.parent_tid = parent_tid;
    thread_ask(thread, RT_REQUEST_FORK);
    thread->slot->time++;
}

static void announce_exec(struct thread *thread)
{
    struct rt_slot *slot = thread->slot;

    memcpy(slot->request.name, first_name, sizeof first_name);
    thread_ask(thread, RT_REQUEST_EXEC);
    slot->time = slot->request.time + 1;
    code_date(slot->time);
    signals_install();
    syscalls_note_program();
}

struct thread *thread_start(void)
{
    struct thread *thread = calloc(1, sizeof *thread);
    if (!thread)
        out_of_memory();
    claim_slot(thread, RT_LOAD(area->clock) + 1);
    pthread_setspecific(at_thread_end, thread);
    this_thread = thread;
    if (started) {
        announce_fork(thread, getpid(), getpid());
    } else {
        started = true;
        announce_exec(thread);
    }
    memcpy(thread->name, first_name, sizeof first_name);
    thread_report_name(thread);
    return thread;
}

/* The recorder closes the trace, once the kernel has released the slot's mutex. */
static void end_thread(void *data)
{
    struct thread *thread = data;
    this_thread = NULL;
    trigger_end_thread(thread);
    if (thread->detached)
        free(thread->slot);
    free(thread);
}

static void copy_callers(struct rt_callers *to, const struct rt_callers *from)
{
    to->depth = from->depth;
    to->oldest = from->oldest;
    memcpy(to->addresses, from->addresses, RT_MIN(from->depth, RT_CALLERS) * sizeof *to->addresses);
}

static void before_fork(void)
{
    code_lock();
    if (!this_thread)
        return;
    struct rt_slot *slot = this_thread->slot;
    uint64_t newest_code = code_date(0);
    slot->time = RT_MAX(slot->time, newest_code) + 1;
    copy_callers(&forking.callers, &slot->callers);
    forking.time = slot->time;
    forking.stopped_at = slot->stopped_at;
    forking.pid = slot->pid;
    forking.tid = slot->tid;
}

static void after_fork_in_child(void)
{
    struct thread *thread = this_thread;

    code_unlock();
    if (!thread)
        return;
    claim_slot(thread, forking.time);
    copy_callers(&thread->slot->callers, &forking.callers);
    thread->slot->stopped_at = forking.stopped_at;
    announce_fork(thread, forking.pid, forking.tid);
    code_date(thread->slot->time);
}

void threads_install(const char *program_name)
{
    strncpy(first_name, program_name, sizeof first_name - 1);
    if (pthread_key_create(&at_thread_end, end_thread) ||
        pthread_atfork(before_fork, code_unlock, after_fork_in_child))
        out_of_memory();
}
