/* What this machine offers for PT. As for perf, $SYSFS_PATH and $PROCFS_PATH can stand for /sys and /proc. */
#ifndef RT_RECORD_HARDWARE_MACHINE_H
#define RT_RECORD_HARDWARE_MACHINE_H

#include <retread/record.h>

#include <limits.h>

struct rt_pmu {
    bool mtc, cyc; /* `cyc` also means that the PSB period can be set */
    /* A bit for each value that is allowed. */
    uint32_t mtc_periods, psb_periods, cyc_thresholds;
    uint32_t filters;
};

/* Every message here is a cause, a semicolon and a remedy. */
enum retread_status rt_read_pmu(struct rt_pmu *pmu, struct retread_error *error);
enum retread_status rt_find_perf(char path[static PATH_MAX], struct retread_error *error);

/* The size of the trace buffer on each CPU, in pages: the snapshot's, or the largest good one allowed. */
uint64_t rt_trace_buffer_pages(uint64_t snapshot_size);
/* The ring for sideband, beside each trace buffer. */
uint64_t rt_sideband_pages(uint64_t snapshot_size);

/* The largest ring up to `wanted` bytes that the locked-memory limit allows, or the smallest useful one. */
uint64_t rt_fitting_ring_size(uint64_t wanted);

/* The first thing that keeps the hardware from making this recording. Only locked memory gives
 * RETREAD_ERR_LIMIT. */
enum retread_status rt_check_hardware(const struct retread_recorder_options *options,
                                      struct retread_error *error);

#endif
