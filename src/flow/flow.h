/* The state of a flow. */
#ifndef RT_FLOW_FLOW_H
#define RT_FLOW_FLOW_H

#include "flow/code/regions.h"
#include "flow/fast/chunk_plan.h"
#include "flow/fast/shard_plan.h"
#include "flow/gaps.h"
#include "flow/step/checkpoints.h"

/* Empty while `first` is above `last`. */
struct rt_time_span {
    uint64_t first, last;
};

#define RT_NO_TIME_SPAN ((struct rt_time_span){ UINT64_MAX, 0 })

/* The first segment in which a cursor has met a damaged timing packet. */
struct rt_time_damage {
    pthread_mutex_t lock;
    bool exists;
    uint32_t first_stream;
    uint64_t first_offset;
};

/* Whether the processor defers TIPs. That is found out at the first fault. */
enum rt_deferral {
    RT_DEFERRAL_UNKNOWN = -1,
    RT_DEFERRAL_ABSENT,
    RT_DEFERRAL_SEEN,
    RT_DEFERRAL_NOT_IN_SAMPLES
};

struct rt_trace_place {
    size_t stretch;
    uint64_t offset;
};

struct retread_flow {
    const struct retread_recording *recording;
    const struct retread_processor *processor;
    struct retread_flow_options options; /* `jobs` is not 0, and `tids` is a sorted copy */
    size_t stretch_count;
    uint64_t trace_size;
    struct rt_shard_plan shard_plan;
    struct rt_chunk_plan chunk_plan;
    bool timed;         /* it has TSC packets, by which it is matched to the sideband */
    bool traces_kernel; /* so threads can change while tracing is on */
    _Atomic int defers; /* enum rt_deferral */

    /* These belong to `origin`: the flow itself, or the one that it was shared from. */
    struct retread_flow *origin;
    struct rt_code *code;
    struct rt_regions *regions;
    struct rt_memos *memos;

    /* What a later layer keeps from pass to pass. Only an origin has it. */
    pthread_mutex_t attachment_lock;
    void *attachment;
    void (*destroy_attachment)(void *attachment);

    struct rt_checkpoints checkpoints;
    RT_ARRAY(struct rt_trace_place) late_resumptions; /* see step/resumptions.c */
    struct rt_time_damage time_damage;
    struct retread_error warning;

    struct rt_gap_groups gaps;
    struct rt_time_span span;
    bool kept_something;
    _Atomic bool is_cancelled;
    struct rt_records *records;
    struct rt_counted *counted;
};

/* Copies and checks a caller's options. `shard_count` is then not 0. */
enum retread_status rt_copy_flow_options(struct retread_flow_options *ours,
                                         const struct retread_flow_options *theirs,
                                         struct retread_error *error);

int rt_compare_tids(const void *a, const void *b);
bool rt_flow_keeps_thread(const struct retread_flow *flow, int32_t tid);

/* Whether huge pages pay from the start. */
static inline bool rt_flow_is_large(const struct retread_flow *flow)
{
    return flow->shard_plan.bytes > 4 << 20;
}

static inline bool rt_flow_has_time_filter(const struct retread_flow *flow)
{
    return flow->options.from || flow->options.until;
}

static inline uint64_t rt_flow_until(const struct retread_flow *flow)
{
    return flow->options.until ?: UINT64_MAX;
}

static inline bool rt_flow_keeps_time(const struct retread_flow *flow, uint64_t time)
{
    return time >= flow->options.from && time <= flow->options.until - 1;
}

/* What tells threads apart. Every CPU has an idle thread with the id 0, and may run threads that are not
 * known. */
static inline uint64_t rt_thread_key(int32_t tid, uint32_t stream)
{
    return (tid > 0 ? 0 : (uint64_t)stream << 32) | (uint32_t)tid;
}

static inline void rt_flow_report_progress(const struct retread_flow *flow, uint64_t done, uint64_t total)
{
    if (flow->options.progress)
        flow->options.progress(flow->options.progress_context, done, total);
}

void rt_records_destroy(struct rt_records *records);
void rt_counted_destroy(struct rt_counted *counted);

#endif
