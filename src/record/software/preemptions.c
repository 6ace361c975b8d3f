#include "record/software/preemptions.h"

#include "base/util.h"

#include <sys/syscall.h>
#include <time.h>

enum { RING_SIZE = 16 << 10, MOST_KEPT = 2048 };

struct switch_record {
    struct perf_event_header header;
    uint64_t time;
    uint32_t cpu, reserved;
};

static int open_event(int32_t tid)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof attributes,
        .config = PERF_COUNT_SW_DUMMY,
        .sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_CPU,
        .sample_id_all = 1,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .context_switch = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
    return (int)syscall(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

bool rt_preemptions_are_allowed(void)
{
    RT_AUTO_CLOSE int fd = open_event(0);
    return fd >= 0;
}

static void *open_first_event(void *context)
{
    struct rt_preemption_setup *setup = context;

    setup->first_event = open_event(0);
    __atomic_store_n(&setup->is_ready, setup->first_event >= 0, __ATOMIC_RELEASE);
    return NULL;
}

void rt_preemptions_prepare(struct rt_preemption_setup *setup)
{
    if (!setup->is_started)
        setup->is_started = !pthread_create(&setup->thread, NULL, open_first_event, setup);
}

void rt_preemptions_release(struct rt_preemption_setup *setup)
{
    if (!setup->is_started)
        return;
    pthread_join(setup->thread, NULL);
    rt_close_at(&setup->first_event);
    *setup = (struct rt_preemption_setup){ 0 };
}

static void take_switch(struct rt_preemption_watch *watch, const struct switch_record *record)
{
    struct rt_preemption *open = &watch->open;

    if (record->header.misc & PERF_RECORD_MISC_SWITCH_OUT) {
        open->start = record->header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? record->time : 0;
        open->from_cpu = (int32_t)record->cpu;
        return;
    }
    if (!open->start)
        return;
    if (watch->finished.count == MOST_KEPT) {
        watch->finished.count /= 2;
        memcpy(watch->finished.items, watch->finished.items + MOST_KEPT / 2, MOST_KEPT / 2 * sizeof *open);
    }
    open->end = record->time;
    open->to_cpu = (int32_t)record->cpu;
    (void)RT_PUSH(&watch->finished, *open); /* the trace is whole without it */
    open->start = 0;
}

void rt_preemptions_collect(struct rt_preemption_watch *watch, struct rt_preemption_setup *setup, int32_t tid)
{
    struct perf_event_header *record;

    if (!watch->was_tried && __atomic_load_n(&setup->is_ready, __ATOMIC_ACQUIRE)) {
        RT_AUTO_CLOSE int fd = open_event(tid); /* the mapping keeps the event open */
        watch->was_tried = true;
        if (fd >= 0)
            (void)rt_ring_map(&watch->ring, fd, RING_SIZE, NULL);
    }
    while (watch->ring.control && rt_ring_take(&watch->ring, &record, NULL) == RETREAD_OK && record) {
        if (record->type == PERF_RECORD_SWITCH && record->size == sizeof(struct switch_record))
            take_switch(watch, (const struct switch_record *)record);
        else
            watch->open.start = 0; /* records were lost */
        free(record);
    }
}

void rt_preemptions_write(struct rt_preemption_watch *watch, struct rt_perf_writer *writer,
                          struct rt_stamp since)
{
    RT_EACH (preemption, &watch->finished) {
        if (preemption->end <= since.time)
            continue;
        rt_write_switch(writer, (struct rt_stamp){ since.pid, since.tid, preemption->start },
                        preemption->from_cpu,
                        PERF_RECORD_MISC_SWITCH_OUT | PERF_RECORD_MISC_SWITCH_OUT_PREEMPT);
        rt_write_switch(writer, (struct rt_stamp){ since.pid, since.tid, preemption->end },
                        preemption->to_cpu, 0);
    }
    watch->finished.count = 0;
}

void rt_preemptions_stop(struct rt_preemption_watch *watch)
{
    rt_ring_unmap(&watch->ring);
    RT_RELEASE(&watch->finished);
}
