/*
 * Writes the emulator's perf.data: a PT stream for each thread, and the sideband. Until it is finished, its
 * header gives a data size of 0, so what has been written can be read at any moment.
 */
#ifndef RT_RECORDING_PERF_WRITER_H
#define RT_RECORDING_PERF_WRITER_H

#include <retread/base.h>

#include "recording/perf/write_queue.h"

struct rt_perf_writer {
    struct rt_write_queue queue;
    bool has_samples;
};

/* The TSC counts the nanoseconds of CLOCK_MONOTONIC. */
struct rt_perf_writer_setup {
    bool mtc, cyc, snapshots;
    uint32_t mtc_period, tsc_per_ctc, bus_ratio;
};

/* Whom and when a record is about. */
struct rt_stamp {
    int32_t pid, tid;
    uint64_t time;
};

enum { RT_WRITER_BUILD_ID = 20, RT_WRITER_MOST_FRAMES = 8000, RT_WRITER_LARGEST_PIECE = 48 << 10 };

struct rt_written_mapping {
    uint64_t start, end, offset;
    const char *path;
    uint8_t build_id[RT_WRITER_BUILD_ID];
    uint8_t build_id_size;
    bool is_writable, is_shared;
};

void rt_perf_writer_start(struct rt_perf_writer *writer, int fd, const struct rt_perf_writer_setup *setup);
void rt_perf_writer_finish(struct rt_perf_writer *writer);

void rt_write_name(struct rt_perf_writer *writer, struct rt_stamp stamp, const char *name, bool exec);
void rt_write_fork(struct rt_perf_writer *writer, struct rt_stamp stamp, int32_t parent_pid,
                   int32_t parent_tid);
void rt_write_exit(struct rt_perf_writer *writer, struct rt_stamp stamp);
void rt_write_mapping(struct rt_perf_writer *writer, struct rt_stamp stamp,
                      const struct rt_written_mapping *mapping);
void rt_write_trace_start(struct rt_perf_writer *writer, struct rt_stamp stamp);
/* Says that the thread had written no more than `offset` bytes of its stream at that time. */
void rt_write_trace_end(struct rt_perf_writer *writer, struct rt_stamp stamp, uint64_t offset);
/* `misc` is that of the kernel's SWITCH record. */
void rt_write_switch(struct rt_perf_writer *writer, struct rt_stamp stamp, int32_t cpu, uint16_t misc);
/* Code that no file holds, as it is from the stamp's time on. */
void rt_write_code(struct rt_perf_writer *writer, struct rt_stamp stamp, uint64_t address,
                   const uint8_t *code, size_t size);
/* Bytes of the file of a mapping, whose path and build id name it. Give all of them, in order. */
void rt_write_file_piece(struct rt_perf_writer *writer, const struct rt_written_mapping *mapping,
                         uint64_t file_size, uint64_t offset, const uint8_t *bytes, size_t size);
/* A piece of a stream, which ends between packets. Returns the offset of the next piece. */
uint64_t rt_write_trace(struct rt_perf_writer *writer, struct rt_stamp stamp, uint32_t stream,
                        uint64_t offset, const uint8_t *trace, size_t size);
/* A sample with a thread's place and its callers, innermost first. `hit`: this thread hit the trigger. */
void rt_write_frames(struct rt_perf_writer *writer, struct rt_stamp stamp, const uint64_t *frames,
                     size_t count, bool hit);

#endif
