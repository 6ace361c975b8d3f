/* One of perf's records in a sideband file: reading it and printing it. */
#ifndef COMPAT_TOOLS_SIDEBAND_RECORD_H
#define COMPAT_TOOLS_SIDEBAND_RECORD_H

#include "common/errors.h"

#include <linux/perf_event.h>

/* Places in `fields`, for the records that change the code. */
enum { TASK_PID, TASK_TID, MMAP_ADDRESS, MMAP_LENGTH, MMAP_OFFSET };
enum { FORK_PID, FORK_PARENT_PID, FORK_TID };
enum { AUX_FLAGS = 2, RECORD_MOST_FIELDS = 11 };

struct sideband_record {
    struct perf_event_header header;
    uint64_t fields[RECORD_MOST_FIELDS]; /* in the order of linux/perf_event.h */
    const char *text;                    /* the file or the command */
    uint64_t sample_type;
    struct {
        uint64_t pid, tid, time, id, stream, cpu, identifier;
    } sample;
};

/* The size of the record at `bytes`, or 0 if none fits. */
size_t sideband_record_size(const uint8_t *bytes, size_t available);
/* False if the record is too short for its type. */
bool sideband_record_read(struct sideband_record *record, const uint8_t *bytes, uint64_t sample_type);

/* Both leave the line open. */
void sideband_record_print_compact(const struct sideband_record *record);
void sideband_record_print_verbose(const struct sideband_record *record);

#endif
