/* A running `perf record`: its settings, its control pipe and its messages. */
#ifndef RT_RECORD_HARDWARE_PERF_TOOL_H
#define RT_RECORD_HARDWARE_PERF_TOOL_H

#include <retread/record.h>

#include <pthread.h>
#include <stdatomic.h>
#include <sys/types.h>

enum { RT_PERF_MESSAGE_SIZE = 600 };

struct rt_perf_tool {
    pid_t pid;
    int control;  /* commands go out, and acknowledgements come in */
    int messages; /* a file that holds what it has printed */
    atomic_bool ended;
    bool is_disabled;
    pthread_mutex_t lock;            /* a trigger sends its commands from another thread */
    char said[RT_PERF_MESSAGE_SIZE]; /* once it has ended: its warnings or errors, if any */
};

/* Returns once perf is tracing the process. After success, rt_perf_tool_stop() must follow. */
enum retread_status rt_perf_tool_start(struct rt_perf_tool *perf,
                                       const struct retread_recorder_options *options, pid_t target,
                                       const char *output, struct retread_error *error);

/* Returns when the snapshot is written. */
void rt_perf_tool_snapshot(struct rt_perf_tool *perf);

/* Turns tracing off for good. The rings stay as they are, for the snapshot that perf takes when it stops. */
void rt_perf_tool_disable(struct rt_perf_tool *perf);

/* Sleeps until perf ends, a signal comes or the time is up. */
void rt_perf_tool_wait(struct rt_perf_tool *perf, int milliseconds);

/* With a ring, perf takes a last snapshot. */
enum retread_status rt_perf_tool_stop(struct rt_perf_tool *perf, struct retread_error *error);

#endif
