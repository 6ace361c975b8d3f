#ifndef RT_RECORDING_PERF_APPEND_H
#define RT_RECORDING_PERF_APPEND_H

#include <retread/base.h>

#include <linux/perf_event.h>

/*
 * Adds an event, with its records, to a perf.data that perf has finished. The event must have
 * PERF_SAMPLE_IDENTIFIER, and the records must carry `id`. The path is only for messages.
 */
enum retread_status rt_perf_append_event(int fd, const char *path, const struct perf_event_attr *attr,
                                         uint64_t id, const void *records, size_t size,
                                         struct retread_error *error);

#endif
