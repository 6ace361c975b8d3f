/* Kprobes and uprobes as perf events that threads and children inherit. */
#ifndef RT_RECORD_ATTACH_EVENT_H
#define RT_RECORD_ATTACH_EVENT_H

#include "probe/user.h"

#include <linux/perf_event.h>

/*
 * An event that points to a name cannot be inherited: each fork would read that pointer in the traced
 * program, and fail. So this one holds an address, or refers to a definition in tracefs.
 */
struct rt_probe_event {
    const struct retread_probe *probe;
    struct perf_event_attr attr; /* it counts each hit; add what else is needed, but not exclude_kernel */
    const char *tracefs;         /* NULL if nothing is defined there */
    char name[48];
};

/* Whether these fail or not, release the event, after closing its descriptors. A zeroed one is safe too. */
enum retread_status rt_probe_event_create(const struct retread_probe *kernel_probe,
                                          struct rt_probe_event *event, struct retread_error *error);
enum retread_status rt_probe_event_create_user(const struct retread_probe *probe, const char *path,
                                               const struct rt_probe_sites *sites,
                                               struct rt_probe_event *event, struct retread_error *error);
void rt_probe_event_release(struct rt_probe_event *event);

/* perf_event_open(), with the cause and the remedy of a failure. */
enum retread_status rt_probe_event_open(const struct rt_probe_event *event, int32_t tid, int cpu, int *fd,
                                        struct retread_error *error);

#endif
