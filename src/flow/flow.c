#include "flow/flow.h"

#include "base/error.h"
#include "base/threads.h"
#include "flow/fast/memo.h"
#include "flow/step/cursor.h"

enum { MOST_JOBS = 256 };

int rt_compare_tids(const void *a, const void *b)
{
    return RT_ORDER(*(const int32_t *)a, *(const int32_t *)b);
}

bool rt_flow_keeps_thread(const struct retread_flow *flow, int32_t tid)
{
    return !flow->options.tid_count ||
           bsearch(&tid, flow->options.tids, flow->options.tid_count, sizeof tid, rt_compare_tids);
}

enum retread_status rt_copy_flow_options(struct retread_flow_options *ours,
                                         const struct retread_flow_options *theirs,
                                         struct retread_error *error)
{
    RT_TRY(rt_copy_options(ours, sizeof *ours, theirs, error));
    ours->shard_count = ours->shard_count ?: 1;
    RT_REQUIRE(ours->tids || !ours->tid_count, error);
    RT_REQUIRE(ours->shard < ours->shard_count && ours->shard_count <= RETREAD_MOST_SHARDS, error);
    return RETREAD_OK;
}

static enum retread_status take_options(struct retread_flow *flow, const struct retread_flow_options *options,
                                        struct retread_error *error)
{
    struct retread_flow_options own;
    int32_t *tids = NULL;

    RT_TRY(rt_copy_flow_options(&own, options, error));
    own.jobs = own.jobs ?: rt_usable_cpus();
    own.jobs = RT_MIN(own.jobs, MOST_JOBS);
    if (own.tid_count) {
        tids = reallocarray(NULL, own.tid_count, sizeof *tids);
        if (!tids)
            return rt_fail_memory(error);
        qsort(memcpy(tids, own.tids, own.tid_count * sizeof *tids), own.tid_count, sizeof *tids,
              rt_compare_tids);
    }
    own.tids = tids;
    flow->options = own;
    return RETREAD_OK;
}

static bool create_code(struct retread_flow *flow)
{
    flow->code = rt_code_create(rt_flow_is_large(flow));
    flow->regions =
        flow->code ? rt_regions_create(retread_recording_image(flow->recording), flow->code) : NULL;
    flow->memos = flow->regions ? malloc(sizeof *flow->memos) : NULL;
    if (flow->memos)
        rt_memos_init(flow->memos, flow->shard_plan.bytes);
    return flow->memos;
}

static enum retread_status set_up(struct retread_flow *flow, struct retread_error *error)
{
    const struct retread_stretch *stretch;

    for (; (stretch = retread_recording_stretch(flow->recording, flow->stretch_count)); flow->stretch_count++)
        flow->trace_size += stretch->size;
    if (!rt_shard_plan_init(&flow->shard_plan, flow->recording, flow->options.shard,
                            flow->options.shard_count))
        return rt_fail_memory(error);
    flow->processor = retread_recording_processor(flow->recording);
    flow->traces_kernel = retread_recording_flags(flow->recording) & RETREAD_RECORDING_KERNEL;
    flow->defers = RT_DEFERRAL_UNKNOWN;
    flow->code = flow->origin->code;
    flow->regions = flow->origin->regions;
    flow->memos = flow->origin->memos;
    if (!rt_chunk_plan_init(&flow->chunk_plan, flow->recording) ||
        (flow->origin == flow && !create_code(flow)))
        return rt_fail_memory(error);
    RT_TRY(rt_cursor_probe_time(flow, error));
    if (flow->options.shard_count > 1)
        RT_TRY(rt_cursor_align_shard(flow, error));
    return rt_find_late_resumptions(flow, error);
}

static enum retread_status open_flow(const struct retread_recording *recording, struct retread_flow *origin,
                                     const struct retread_flow_options *options, struct retread_flow **flow,
                                     struct retread_error *error)
{
    struct retread_flow *opened = calloc(1, sizeof *opened);
    if (!opened)
        return rt_fail_memory(error);

    opened->recording = recording;
    opened->origin = origin ?: opened;
    pthread_mutex_init(&opened->attachment_lock, NULL);
    opened->span = RT_NO_TIME_SPAN;
    rt_checkpoints_init(&opened->checkpoints);
    pthread_mutex_init(&opened->time_damage.lock, NULL);
    enum retread_status status = take_options(opened, options, error);
    if (status == RETREAD_OK)
        status = set_up(opened, error);
    if (status == RETREAD_OK)
        *flow = opened;
    else
        retread_flow_close(opened);
    return status;
}

enum retread_status retread_flow_open(const struct retread_recording *recording,
                                      const struct retread_flow_options *options, struct retread_flow **flow,
                                      struct retread_error *error)
{
    RT_REQUIRE(recording && flow, error);
    return open_flow(recording, NULL, options, flow, error);
}

enum retread_status retread_flow_share(struct retread_flow *flow, const struct retread_flow_options *options,
                                       struct retread_flow **other, struct retread_error *error)
{
    RT_REQUIRE(flow && other, error);
    return open_flow(flow->recording, flow->origin, options, other, error);
}

enum retread_status retread_flow_seek(struct retread_flow *flow, uint64_t from, uint64_t until,
                                      struct retread_error *error)
{
    RT_TRY(retread_flow_rewind(flow, error));
    flow->options.from = from;
    flow->options.until = until;
    flow->kept_something = false;
    flow->is_cancelled = false;
    return RETREAD_OK;
}

void retread_flow_cancel(struct retread_flow *flow)
{
    if (flow)
        flow->is_cancelled = true;
}

bool retread_flow_kept_something(const struct retread_flow *flow)
{
    return flow && flow->kept_something;
}

enum retread_status retread_flow_rewind(struct retread_flow *flow, struct retread_error *error)
{
    RT_REQUIRE(flow, error);
    rt_records_destroy(RT_TAKE(flow->records));
    rt_counted_destroy(RT_TAKE(flow->counted));
    rt_gap_groups_release(&flow->gaps);
    return RETREAD_OK;
}

void retread_flow_close(struct retread_flow *flow)
{
    if (!flow)
        return;
    retread_flow_rewind(flow, NULL);
    rt_checkpoints_release(&flow->checkpoints);
    RT_RELEASE(&flow->late_resumptions);
    rt_shard_plan_release(&flow->shard_plan);
    free(flow->chunk_plan.starts);
    if (flow->attachment)
        flow->destroy_attachment(flow->attachment);
    pthread_mutex_destroy(&flow->attachment_lock);
    if (flow->origin == flow) {
        if (flow->memos)
            rt_memos_release(flow->memos);
        free(flow->memos);
        rt_regions_destroy(flow->regions);
        rt_code_destroy(flow->code);
    }
    free((void *)flow->options.tids);
    free(flow);
}

bool retread_flow_is_timed(const struct retread_flow *flow)
{
    return flow && flow->timed;
}

const struct retread_gap_group *retread_flow_gaps(struct retread_flow *flow, size_t index)
{
    return flow ? rt_gap_groups_at(&flow->gaps, index) : NULL;
}
