#ifndef RT_RECORDING_PERF_PRUNE_H
#define RT_RECORDING_PERF_PRUNE_H

#include "recording/recording.h"

/*
 * Takes out of a perf.data, which perf has finished, the switch records that are older than its snapshots,
 * and all that they say of programs that were not traced. `recording` is that file, opened before, and can
 * then only be closed. The path is only for messages.
 */
enum retread_status rt_perf_prune_switches(int fd, const char *path,
                                           const struct retread_recording *recording,
                                           struct retread_error *error);

#endif
