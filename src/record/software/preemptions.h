/* When the kernel took the CPU from a thread that could have run on. Not every kernel allows us to know. */
#ifndef RT_RECORD_SOFTWARE_PREEMPTIONS_H
#define RT_RECORD_SOFTWARE_PREEMPTIONS_H

#include "base/array.h"
#include "record/attach/ring.h"
#include "recording/perf/writer.h"

#include <pthread.h>

/* A zeroed one has not been prepared. */
struct rt_preemption_setup {
    bool is_started;
    pthread_t thread;
    int first_event;
    uint32_t is_ready;
};

struct rt_preemption {
    uint64_t start, end;
    int32_t from_cpu, to_cpu;
};

/* A zeroed one watches nothing. */
struct rt_preemption_watch {
    bool was_tried;
    struct rt_ring ring;
    struct rt_preemption open; /* its start is 0 unless the thread is preempted now */
    RT_ARRAY(struct rt_preemption) finished;
};

bool rt_preemptions_are_allowed(void);

/*
 * The machine's first perf event for a thread takes the kernel some tens of milliseconds, so another thread
 * opens one. Until it has, watches do not start.
 */
void rt_preemptions_prepare(struct rt_preemption_setup *setup);
void rt_preemptions_release(struct rt_preemption_setup *setup);

/* Starts the watch if it can, and takes the kernel's records. Only the latest thousand or so are kept. */
void rt_preemptions_collect(struct rt_preemption_watch *watch, struct rt_preemption_setup *setup,
                            int32_t tid);
/* Writes those that ended after the stamp's time as SWITCH records, and forgets them all. */
void rt_preemptions_write(struct rt_preemption_watch *watch, struct rt_perf_writer *writer,
                          struct rt_stamp since);
void rt_preemptions_stop(struct rt_preemption_watch *watch);

#endif
