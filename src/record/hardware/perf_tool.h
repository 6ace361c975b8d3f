/* A running `perf record`: its settings, its control pipe and its complaints. */
#ifndef RT_RECORD_HARDWARE_PERF_TOOL_H
#define RT_RECORD_HARDWARE_PERF_TOOL_H

#include <retread/record.h>

#include <pthread.h>
#include <stdatomic.h>
#include <sys/types.h>

struct rt_perf_tool {
    pid_t pid;
    int control;  /* orders go out, and acknowledgements come in */
    int messages; /* a file that holds what it has printed */
    atomic_bool ended;
    pthread_mutex_t turn; /* a trigger gives its orders from another thread */
};

/* Returns once perf is tracing the process. After success, rt_perf_tool_stop() must follow. */
enum retread_status rt_perf_tool_start(struct rt_perf_tool *perf,
                                       const struct retread_recorder_options *options, pid_t target,
                                       const char *output, struct retread_error *error);

/* Returns when the snapshot is written. After the last one, tracing stays off. */
void rt_perf_tool_snapshot(struct rt_perf_tool *perf, bool is_last);

/* Sleeps until perf ends, a signal comes or the time is up. */
void rt_perf_tool_wait(struct rt_perf_tool *perf, int milliseconds);

/* With a ring, perf takes a last snapshot. */
enum retread_status rt_perf_tool_stop(struct rt_perf_tool *perf, struct retread_error *error);

#endif
