/* What perf adds to the kernel's records to make a perf.data file. */
#ifndef RT_RECORDING_PERF_FORMAT_H
#define RT_RECORDING_PERF_FORMAT_H

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

#define RT_PERF_MAGIC "PERFILE2"
/* The CPU description of an emulated recording starts with this. */
#define RT_PERF_EMULATOR "retread emulator"
/* "RTRD-EMU", in config1 of one of its software events: a recorder that is killed writes no description. */
#define RT_PERF_EMULATOR_CONFIG 0x554d452d44525452ULL
/* "RTRD-TRG", in config1 of the event whose samples are the stacks at a trigger. */
#define RT_PERF_TRIGGER_CONFIG 0x4752542d44525452ULL
/* "RTRD-VAL", in config1 of the event whose samples hold the values of calls on hardware. */
#define RT_PERF_VALUES_CONFIG 0x4c41562d44525452ULL

/* The raw data of such a sample: six arguments, or after a return the function and its result. */
struct rt_perf_values {
    uint32_t is_result;
    uint64_t words[6];
} __attribute__((packed));

/* The name of the hardware back end's child until it runs the command. What it does before is not shown. */
#define RT_PERF_HELD_COMMAND "retread-exec"

struct rt_perf_section {
    uint64_t offset, size;
};

static inline bool rt_perf_lies_within(struct rt_perf_section section, uint64_t file_size)
{
    return section.offset <= file_size && section.size <= file_size - section.offset;
}

/* A pipe's header ends after `size`. */
struct rt_perf_header {
    char magic[8];
    uint64_t size, attr_size;
    struct rt_perf_section attrs, data, event_types;
    uint64_t features[4];
};

enum { RT_PERF_PIPE_HEADER_SIZE = 16, RT_PERF_RECORD_MAX_SIZE = UINT16_MAX };

enum rt_perf_record_type {
    RT_PERF_LAST_KERNEL_TYPE = 21,
    RT_PERF_ATTR = 64,
    RT_PERF_EVENT_TYPE = 65, /* obsolete, so perf passes over it: see struct rt_perf_stored_file */
    RT_PERF_TRACING_DATA = 66,
    RT_PERF_BUILD_ID = 67,
    RT_PERF_FINISHED_ROUND = 68,
    RT_PERF_ID_INDEX = 69,
    RT_PERF_AUXTRACE_INFO = 70,
    RT_PERF_AUXTRACE = 71,
    RT_PERF_TIME_CONV = 79,
    RT_PERF_FEATURE = 80,
    RT_PERF_COMPRESSED = 81,
    RT_PERF_COMPRESSED2 = 83,
};

enum rt_perf_feature {
    RT_PERF_FEATURE_BUILD_ID = 2,
    RT_PERF_FEATURE_HOSTNAME = 3,
    RT_PERF_FEATURE_OSRELEASE = 4,
    RT_PERF_FEATURE_ARCH = 6,
    RT_PERF_FEATURE_CPUDESC = 8,
    RT_PERF_FEATURE_CPUID = 9,
    RT_PERF_FEATURE_AUXTRACE = 18, /* lists of the file offsets of the AUXTRACE records */
};

enum { RT_PERF_MISC_BUILD_ID_SIZE = 1 << 15, RT_PERF_AUXTRACE_INTEL_PT = 1 };

/* `size` bytes of trace follow it, outside the size in its header. */
struct rt_perf_auxtrace {
    struct perf_event_header header;
    uint64_t size, offset, reference;
    uint32_t queue;
    int32_t tid, cpu;
    uint32_t reserved;
};

/* The kernel's name for memory that no file holds. */
#define RT_PERF_ANONYMOUS "//anon"
/* "RTRD-FIL" */
#define RT_PERF_STORED_FILE_MAGIC 0x4c49462d44525452ULL

/*
 * The body of an EVENT_TYPE record that holds a piece of a mapped file. `size` bytes follow, and then the
 * path. A file's pieces come in order, with no other file's between them.
 */
struct rt_perf_stored_file {
    uint64_t magic, file_size, offset;
    uint16_t size, build_id_size;
    uint8_t build_id[20];
};

/* The body of AUXTRACE_INFO after its type. Older files stop earlier. The filter's text follows. */
struct rt_perf_pt_info {
    uint64_t pmu_type, time_shift, time_mult, time_zero, has_time_zero;
    uint64_t tsc_bit, noretcomp_bit, switch_mode, snapshot, per_cpu;
    uint64_t mtc_bit, mtc_period_bits, tsc_ctc_numerator, tsc_ctc_denominator;
    uint64_t cyc_bit, nominal_ratio, filter_length;
};

enum { RT_PERF_SWITCH_BY_TRACEPOINT = 1, RT_PERF_SWITCH_BY_TASK, RT_PERF_SWITCH_BY_CPU };

#endif
