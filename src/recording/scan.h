/*
 * What one pass over a perf.data collects. Records are only roughly in order of time, so the sideband and
 * the streams are made from it afterwards.
 */
#ifndef RT_RECORDING_SCAN_H
#define RT_RECORDING_SCAN_H

#include "base/error.h"
#include "image/build_id.h"
#include "recording/recording.h"

struct rt_named_build_id {
    const char *path;
    struct rt_build_id id;
};

/* A mapping whose binary may not be looked up yet. */
struct rt_scanned_mapping {
    struct retread_mapping range;
    const char *path;
    struct rt_build_id build_id;
};

/* The kernel changed its own code, or the software recorder stored some of a program's. */
struct rt_poke {
    uint64_t address;
    uint16_t old_size, new_size;
    uint8_t bytes[]; /* the old ones, then the new ones */
};

enum rt_change_kind {
    RT_CHANGE_MAP,
    RT_CHANGE_KERNEL,        /* its mapping is the kernel's own, or a module's */
    RT_CHANGE_KERNEL_SYMBOL, /* code that the kernel made, such as a BPF program */
    RT_CHANGE_POKE,
    RT_CHANGE_STORED_CODE, /* its poke holds code that is about to run */
    RT_CHANGE_ANONYMOUS,   /* memory without a file, whose code is told separately */
    RT_CHANGE_NAME,
    RT_CHANGE_EXEC,
    RT_CHANGE_FORK,
    RT_CHANGE_EXISTING, /* a fork from before the recording, whose mappings are told separately */
    RT_CHANGE_EXIT,
    RT_CHANGE_RUNS, /* ITRACE_START: the trace of a thread starts */
    RT_CHANGE_RAN,  /* AUX: the trace of a thread has stopped */
    RT_CHANGE_SWITCH_IN,
    RT_CHANGE_SWITCH_OUT,
};

/* A sideband record. */
struct rt_change {
    uint64_t time;
    size_t order; /* in the file */
    enum rt_change_kind kind;
    int32_t pid, tid, cpu;
    bool is_preemption; /* of a switch out: the thread could have gone on */
    union {
        struct rt_scanned_mapping *mapping;
        const struct rt_poke *poke;
        const char *name;
        struct {
            int32_t pid, tid;
        } other; /* the parent, or the other side of a switch; -1 if not known */
    };
};

/* Trace from one AUXTRACE record or one sample. */
struct rt_trace_piece {
    uint64_t place, size;
    uint64_t offset;    /* in the kernel's buffer, counting every byte that went through it */
    uint64_t reference; /* a TSC value */
    uint64_t sample;    /* the place of the sample that holds it, or 0 */
    uint64_t time;      /* of that sample */
    size_t order;
    uint32_t queue;
    int32_t cpu, pid, tid;
};

/* An AUX record: the kernel had written trace up to `end` at `time`. */
struct rt_aux_chunk {
    uint64_t owner; /* see rt_owner() */
    uint64_t end, time;
    bool truncated;
};

static inline uint64_t rt_owner(int32_t cpu, int32_t tid)
{
    return cpu >= 0 ? 1ULL << 32 | (uint32_t)cpu : (uint32_t)tid;
}

/* The buffer that an event id writes to. */
struct rt_buffer {
    uint32_t queue;
    int32_t cpu;
};

/* How often the kernel said that it left something out, and the place of its first such record. */
struct rt_loss {
    uint64_t count, place;
};

struct rt_scan {
    struct retread_recording *recording;
    struct retread_error *error;
    struct rt_store_window window;

    struct rt_perf_pt_info info;
    bool has_info, has_other_trace;
    bool has_tsc; /* the trace was recorded with TSC packets */
    struct rt_loss lost_records, partial_trace;
    bool names_this_host, names_this_kernel;
    const char *filter;
    struct rt_kernel *kernel; /* NULL if the recording needs no kernel code */
    bool has_stored_code;
    struct rt_stored_code *stored; /* NULL until it is needed */

    RT_ARRAY(struct rt_change) changes;
    RT_ARRAY(struct rt_trace_piece) pieces;
    RT_ARRAY(struct rt_aux_chunk) chunks;
    RT_ARRAY(struct rt_buffer) buffers;
    RT_ARRAY(struct rt_named_build_id) build_ids;
    struct rt_map buffer_of_id;
};

#define rt_scan_warn(scan, ...) rt_recording_warn((scan)->recording, (scan)->error, __VA_ARGS__)
/* The status of a step that can only run out of memory. */
#define rt_scan_check(scan, done) ((done) ? RETREAD_OK : rt_fail_memory((scan)->error))

struct rt_record {
    uint64_t place;
    struct perf_event_header header;
    uint64_t trailing; /* how many bytes after it belong to it */
};

/* perf/walk.c: every record from `place` to `end`. With `is_cut`, the file should have gone on. */
enum retread_status rt_scan_records(struct rt_scan *scan, uint64_t place, uint64_t end, bool is_cut);

/* perf/records.c */
enum retread_status rt_scan_record(struct rt_scan *scan, struct rt_store_window *window,
                                   const struct rt_record *record);

/* perf/features.c: each of these marks its reader as failed if the bytes are damaged. */
enum retread_status rt_scan_feature(struct rt_scan *scan, uint64_t feature, struct rt_reader *body);
enum retread_status rt_scan_build_id(struct rt_scan *scan, uint16_t misc, struct rt_reader *body);
enum retread_status rt_scan_trace_info(struct rt_scan *scan, uint64_t place, struct rt_reader *body);
void rt_scan_time_conversion(struct rt_scan *scan, struct rt_reader *body);

/* What follows the pass, in this order. */
void rt_scan_describe_processor(struct rt_scan *scan);
enum retread_status rt_scan_warn_of_losses(struct rt_scan *scan);
enum retread_status rt_scan_replay_sideband(struct rt_scan *scan);
enum retread_status rt_scan_resolve_filters(struct rt_scan *scan);
enum retread_status rt_scan_build_stretches(struct rt_scan *scan);
enum retread_status rt_scan_add_holes(struct rt_scan *scan);

/* Parts of replaying the sideband. The first gives a mapping its binary, by its path and build id. */
enum retread_status rt_scan_look_up(struct rt_scan *scan, struct rt_scanned_mapping *mapping);
const struct rt_build_id *rt_scan_build_id_of(const struct rt_scan *scan,
                                              const struct rt_scanned_mapping *mapping);
/* jit.c: adds what jitdumps say to the changes, and names anonymous memory after perf maps. */
enum retread_status rt_scan_add_jit_code(struct rt_scan *scan);
enum retread_status rt_scan_map_anonymous(struct rt_scan *scan, const struct rt_change *change);
/* Leaves *binary NULL if the process wrote no perf map. Its offsets are addresses. */
enum retread_status rt_scan_perf_map(struct rt_scan *scan, int32_t pid, struct retread_binary **binary);
/* stored.c: a record that may be a piece of a file; then the code that no file holds. */
enum retread_status rt_scan_stored_file(struct rt_scan *scan, struct rt_reader *body);
enum retread_status rt_scan_store_code(struct rt_scan *scan, const struct rt_change *change);
void rt_scan_release_stored_code(struct rt_scan *scan);
/* kernel.c: the kernel's code at the start, from the sorted changes; then what happens to it. */
enum retread_status rt_scan_map_kernel(struct rt_scan *scan);
enum retread_status rt_scan_change_kernel(struct rt_scan *scan, const struct rt_change *change);

/* Where a snapshot goes on from the one before it. */
struct rt_overlap {
    bool found;
    uint64_t padding;  /* bytes to drop from the end of the earlier one */
    uint64_t repeated; /* bytes to drop from the start of the later one */
};

enum retread_status rt_find_overlap(const struct rt_store *store, const struct rt_trace_piece *earlier,
                                    const struct rt_trace_piece *later, struct rt_overlap *overlap,
                                    struct retread_error *error);

#endif
