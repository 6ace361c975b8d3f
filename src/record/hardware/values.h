/*
 * --values for the hardware back end. A breakpoint holds the thread at each call and return, and the
 * registers join perf's file as samples once perf has finished.
 */
#ifndef RT_RECORD_HARDWARE_VALUES_H
#define RT_RECORD_HARDWARE_VALUES_H

#include "record/attach/watcher.h"
#include "record/recorder.h"
#include "record/wanted_function.h"
#include "recording/perf/format.h"

/* The fourth debug register is for return addresses. */
enum { RT_MOST_HARDWARE_VALUES = 3 };

struct rt_value_sample {
    struct perf_event_header header;
    uint64_t id, ip;
    int32_t pid, tid;
    uint64_t time;
    uint32_t raw_size;
    struct rt_perf_values raw;
} __attribute__((packed));

/* A zeroed one is safe to release. */
struct rt_hardware_values {
    struct retread_recorder *recorder;
    struct rt_wanted_function functions[RT_MOST_HARDWARE_VALUES];
    RT_ARRAY(struct rt_value_sample) samples;
    bool has_overflowed;
    uint64_t last_hit_time, last_time;    /* of the last sample: by the watcher's clock, and by perf's */
    uint64_t clock_read_at, clock_offset; /* perf's clock minus CLOCK_MONOTONIC, and when that was so */
};

enum retread_status rt_hardware_values_open(struct rt_hardware_values *values,
                                            struct retread_recorder *recorder, struct retread_error *error);
enum retread_status rt_hardware_values_keep(struct rt_hardware_values *values, const struct rt_hit *hit,
                                            struct retread_error *error);
void rt_hardware_values_warn(const struct rt_hardware_values *values, const struct rt_hit_counts *counts);
enum retread_status rt_hardware_values_save(const struct rt_hardware_values *values,
                                            struct retread_error *error);
void rt_hardware_values_release(struct rt_hardware_values *values);

#endif
