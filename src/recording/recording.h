/* What an open recording holds. */
#ifndef RT_RECORDING_RECORDING_H
#define RT_RECORDING_RECORDING_H

#include "base/arena.h"
#include "recording/perf/attrs.h"
#include "recording/threads.h"
#include "recording/values.h"
#include "recording/window.h"

/* Bytes of a stretch that lie together in a file. They reach to the next extent, or to the stretch's end. */
struct rt_stored_extent {
    uint64_t offset, place;
};

struct rt_stretch {
    struct retread_stretch public;
    size_t first_extent, extent_count;
    const struct rt_cpu_history *turns; /* NULL if all of it is the one thread's */
    int32_t pid, tid;
    uint64_t untimed;
    uint64_t last_reference;           /* the TSC value at which its last piece was copied */
    uint64_t earliest_tsc, latest_tsc; /* bounds from outside the trace; 0 where there is none */
};

/* Where one of perf's snapshots ends. perf turns PT off while it copies one. */
struct rt_snapshot_end {
    size_t stretch;
    uint64_t offset; /* within the stretch, which goes on here if the next snapshot repeated this one's end */
    uint64_t tsc;
};

/* A record has room for no larger number. */
enum { RT_LARGEST_CPU = INT16_MAX };

struct rt_sample_place {
    uint64_t time, place;
    uint32_t size; /* of its record */
};

/* Where the trace inside the sample at `place` went. */
struct rt_sample_trace {
    uint64_t place;
    size_t stretch;
    uint64_t end;
};

struct retread_recording {
    const char *name;
    const char *vmlinux, *kallsyms;                  /* the caller's, and only while it is being opened */
    const struct retread_processor *given_processor; /* the same */
    bool skips_switches; /* the switch records are not read, so the threads of CPUs are not known */
    uint32_t flags;
    bool counts_cycles;  /* it has CYC packets */
    uint64_t shown_from; /* before this time, the trace is of the recorder's own code, on its way to exec */
    struct retread_processor processor;
    struct retread_image *image;
    struct rt_store store;
    uint64_t start;    /* the place of the perf.data */
    size_t part_count; /* how many files after that one in the store hold more of its records */
    struct rt_bundle *bundle;
    struct rt_arena arena;
    struct rt_threads threads;
    struct rt_attrs attrs;
    RT_ARRAY(struct rt_stretch) stretches;
    RT_ARRAY(struct rt_stored_extent) extents;
    RT_ARRAY(struct rt_sample_place) samples; /* by time */
    struct rt_file_span last_span;            /* of the scan: kept, so that its pages are not mapped twice */
    RT_ARRAY(struct rt_sample_trace) sample_traces; /* by place */
    RT_ARRAY(struct rt_probed_values) values;
    RT_ARRAY(struct rt_snapshot_end) snapshot_ends; /* by stretch, then offset */
    RT_ARRAY(struct retread_error) warnings;
};

/* Notes damage at a place. The message starts with the file and the offset. Fails only for lack of memory. */
enum retread_status rt_recording_warn(struct retread_recording *recording, struct retread_error *error,
                                      enum retread_status code, uint64_t place, const char *format, ...)
    __attribute__((format(printf, 5, 6), cold));

/* The same for a problem with another file, which the message names. */
enum retread_status rt_recording_keep_warning(struct retread_recording *recording,
                                              const struct retread_error *warning,
                                              struct retread_error *error);

/* The earliest TSC value whose time is `time` or later; 0 if that is not known. */
uint64_t rt_tsc_of_time(const struct retread_processor *processor, uint64_t time);

/* Applies what the caller said of the processor. */
enum retread_status rt_recording_override_processor(struct retread_recording *recording,
                                                    struct retread_error *error);

/* Opens a perf.data as retread_recording_open() does, but its switch records take no memory. */
enum retread_status rt_recording_open_without_switches(const char *path, struct retread_recording **recording,
                                                       struct retread_error *error);

enum rt_input_kind { RT_INPUT_PERF, RT_INPUT_RAW, RT_INPUT_BUNDLE };

/* A raw stream has a PSB within this many bytes, the longest PSB period. */
enum { RT_IDENTIFY_SIZE = 64 << 20 };

/* Tells by its first bytes what the file at `start` is, or fails and says what it is instead. */
enum retread_status rt_identify(const struct rt_store *store, uint64_t start, enum rt_input_kind *kind,
                                struct retread_error *error);

/* Reads the perf.data at the recording's start. */
enum retread_status rt_perf_load(struct retread_recording *recording, struct retread_error *error);

#endif
