/* Triggers: the thread that hits one stops, with all others, until the recorder has the snapshot. */
#include "packets.h"

#include <sys/mman.h>
#include <sys/syscall.h>

enum { PROBE_MAPPING = 2 * 4096 };

/* Tracing is off. */
static void take_snapshot(struct thread *thread, enum rt_request_type reason)
{
    if (!thread_has_recorder(thread))
        return;
    RT_STORE(area->frozen, 1);
    thread_ask(thread, reason);
    thread->next_psb = 0;
}

static void take_snapshot_before(struct thread *thread, uint64_t address, enum rt_request_type reason)
{
    stop_before(thread, address, false);
    take_snapshot(thread, reason);
    start_at(thread, address, thread->last_tsc);
}

void on_snapshot_call(unsigned cpu, void *data)
{
    (void)cpu;
    take_snapshot_before(this_thread, (uint64_t)data, RT_REQUEST_SNAPSHOT);
}

static void begin_timed_call(struct thread *thread)
{
    struct timed_call call = { thread->slot->callers.depth, thread->slot->time };
    size_t open = thread->timed_calls.count;

    if (open && thread->timed_calls.items[open - 1].depth >= call.depth)
        return; /* a loop or a tail call back to the start */
    if (!RT_PUSH(&thread->timed_calls, call))
        out_of_memory();
    thread->compressible = 0; /* so that its return comes to trigger_after_return() */
}

void on_trigger_function(unsigned cpu, void *data)
{
    (void)cpu;
    if (setup.trigger.slower_than)
        begin_timed_call(this_thread);
    else if (rt_area_count_hit(area))
        take_snapshot_before(this_thread, (uint64_t)data, RT_REQUEST_TRIGGER);
}

void trigger_after_return(struct thread *thread, uint64_t address)
{
    const struct rt_slot *slot = thread->slot;

    while (thread->timed_calls.count) {
        struct timed_call call = thread->timed_calls.items[thread->timed_calls.count - 1];
        if (call.depth <= slot->callers.depth)
            break;
        thread->timed_calls.count--;
        if (slot->time - call.start > setup.trigger.slower_than && rt_area_count_hit(area))
            take_snapshot_before(thread, address, RT_REQUEST_TRIGGER);
    }
}

void trigger_on_signal(struct thread *thread, int signal)
{
    if (setup.trigger.kind == RT_TRIGGER_SIGNAL && setup.trigger.signal == signal && rt_area_count_hit(area))
        take_snapshot(thread, RT_REQUEST_TRIGGER);
}

/*
 * A thread has its own event for the kernel probe. The mapping keeps it open without a descriptor, and its
 * head counts the hits without a system call.
 */
void trigger_start_thread(struct thread *thread)
{
    struct perf_event_attr attributes = setup.trigger.probe;

    thread->probe = NULL; /* a fork does not copy the mapping */
    if (setup.trigger.kind != RT_TRIGGER_KERNEL || !thread_has_recorder(thread))
        return;
    RT_AUTO_CLOSE int fd = (int)syscall(SYS_perf_event_open, &attributes, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    void *page = fd < 0 ? MAP_FAILED : mmap(NULL, PROBE_MAPPING, PROT_READ, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED)
        RT_ADD(area->unprobed_threads, 1);
    else
        thread->probe = page;
}

void trigger_end_thread(struct thread *thread)
{
    if (thread->probe)
        munmap(thread->probe, PROBE_MAPPING);
    RT_RELEASE(&thread->timed_calls);
}

void trigger_before_syscall(struct thread *thread, bool may_not_return)
{
    if (!thread->probe)
        return;
    thread->slot->in_last_call = may_not_return;
    if (may_not_return)
        thread_ask(thread, RT_REQUEST_WATCH_END);
    thread->probe_head = RT_LOAD(thread->probe->data_head);
}

void trigger_after_syscall(struct thread *thread)
{
    if (!thread->probe)
        return;
    thread->slot->in_last_call = false;
    uint64_t hits =
        (RT_LOAD(thread->probe->data_head) - thread->probe_head) / sizeof(struct perf_event_header);
    for (; hits; hits--)
        if (rt_area_count_hit(area))
            take_snapshot(thread, RT_REQUEST_TRIGGER);
}
