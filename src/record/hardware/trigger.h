/*
 * Triggers for the hardware back end. At each hit, perf takes a snapshot and the thread's registers and
 * stack are kept. Once perf has finished, they join its file as samples.
 */
#ifndef RT_RECORD_HARDWARE_TRIGGER_H
#define RT_RECORD_HARDWARE_TRIGGER_H

#include "record/attach/watcher.h"
#include "record/hardware/perf_tool.h"
#include "record/hardware/values.h"
#include "record/recorder.h"

struct rt_hardware_trigger {
    struct retread_recorder *recorder;
    struct rt_perf_tool *perf;
    struct retread_probe *probe;
    struct retread_image *image;
    struct rt_watcher *watcher;
    RT_ARRAY(uint8_t) samples;
    struct rt_hardware_values values;
};

/* Does nothing if there is no trigger, no --values and no use for retread_snapshot(). The other three must
 * follow.
 */
enum retread_status rt_hardware_trigger_attach(struct rt_hardware_trigger *trigger,
                                               struct retread_recorder *recorder, struct rt_perf_tool *perf,
                                               struct retread_error *error);
/* Before perf is stopped. */
enum retread_status rt_hardware_trigger_detach(struct rt_hardware_trigger *trigger,
                                               struct retread_error *error);
/* After perf is stopped, and only if all went well. */
enum retread_status rt_hardware_trigger_save(const struct rt_hardware_trigger *trigger,
                                             struct retread_error *error);
void rt_hardware_trigger_release(struct rt_hardware_trigger *trigger);

#endif
