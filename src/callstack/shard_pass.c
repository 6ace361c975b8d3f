#include "callstack/shard_pass.h"

struct rt_shard_chunks rt_shard_chunks_of(const struct retread_flow *flow)
{
    return (struct rt_shard_chunks){ rt_first_chunk_from(&flow->chunk_plan, flow->shard_plan.from),
                                     rt_first_chunk_from(&flow->chunk_plan, flow->shard_plan.until) };
}

static uint32_t stream_of_chunk(const struct retread_flow *flow, uint64_t number)
{
    struct rt_chunk chunk = { number };

    rt_chunk_locate(&flow->chunk_plan, &chunk);
    return retread_recording_stretch(flow->recording, chunk.stretch)->stream;
}

/* Shards can be chained if each goes on with one thread where the one before it has stopped. */
void rt_shard_attach_stacks(struct rt_join *join, struct rt_shard_chunks own, struct rt_shard_stacks *stacks,
                            bool may_be_relative)
{
    const struct retread_flow *flow = join->flow;
    const struct rt_chunk_plan *plan = &flow->chunk_plan;

    if (!flow->shard_plan.has_thread_streams || rt_flow_has_time_filter(flow) || flow->options.tid_count ||
        join->known->count)
        return;
    rt_shard_stacks_release(stacks);
    join->shard_stacks = stacks;
    stacks->is_relative = may_be_relative;

    bool stream_goes_on = own.end && own.end < plan->starts[plan->stretch_count].chunk &&
                          stream_of_chunk(flow, own.end - 1) == stream_of_chunk(flow, own.end);
    stacks->last_stream = stream_goes_on ? stream_of_chunk(flow, own.end) : UINT32_MAX;
}

bool rt_shard_is_relative(const struct rt_join *join)
{
    return join->shard_stacks && join->shard_stacks->is_relative;
}

bool rt_shard_owns_chunk(const struct rt_join *join, struct rt_shard_chunks own, uint64_t number)
{
    return !join->divides_by_position || (number >= own.first && number < own.end);
}

bool rt_shard_owns_end(const struct rt_thread *thread, struct rt_shard_chunks own)
{
    const struct rt_join *join = thread->join;
    const struct retread_flow *flow = join->flow;

    if (!flow->shard_plan.has_thread_streams)
        return !join->divides_by_position || flow->options.shard + 1 == flow->options.shard_count;
    if (rt_shard_is_relative(join) && retread_recording_stretch(flow->recording, thread->stretch)->stream ==
                                          join->shard_stacks->last_stream)
        return false;
    return rt_shard_owns_chunk(join, own, flow->chunk_plan.starts[thread->stretch + 1].chunk - 1);
}

/* With several streams, the shard may still have to show the end of a thread. */
bool rt_shard_ends_before(const struct rt_join *join, struct rt_shard_chunks own, uint64_t number)
{
    return join->divides_by_position && join->flow->chunk_plan.stream_count == 1 && number >= own.end;
}
