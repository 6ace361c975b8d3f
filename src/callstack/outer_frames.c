/* The outer frames of a stack: the callers that only later returns reveal. */
#include "callstack/index.h"
#include "callstack/stack.h"
#include "recording/recording.h"

/* A thread that has just been created starts with no callers. Later, its trace may have been off. */
enum { LATEST_FIRST_RUN = 20 * 1000 * 1000 };

static bool starts_thread(const struct rt_thread *thread)
{
    const struct retread_flow *flow = thread->join->flow;
    struct rt_thread_life life = rt_threads_life(&flow->recording->threads, thread->tid, thread->time);

    return thread->is_new && thread->just_enabled && life.is_cloned && thread->time >= life.start &&
           thread->time - life.start < LATEST_FIRST_RUN && !flow->traces_kernel &&
           !flow->processor->filter_count;
}

void rt_join_begin_stack(struct rt_thread *thread)
{
    struct rt_join *join = thread->join;
    const struct rt_frame *first = rt_top(thread);
    struct retread_binary *binary = join->block_infos.functions.by_id.items[first->function]->shown.binary;

    thread->stack_serial = ++join->stack_count;
    thread->stack_first_chunk = join->chunks;
    thread->is_rooted = first->flags & RT_FRAME_ROOT || starts_thread(thread) ||
                        (rt_frame_is_call(first) && rt_is_entry_point(binary, first->offset));
    if (!thread->is_rooted)
        rt_shard_begin_unrooted_stack(thread);
}

bool rt_stack_is_long(const struct rt_thread *thread)
{
    return thread->join->chunks - thread->stack_first_chunk > RT_LONG_STACK_CHUNKS || thread->was_huge;
}

bool rt_stack_seems_whole(const struct rt_thread *thread)
{
    return !thread->revealed.count ||
           thread->last_revealed <= (thread->instructions - thread->stack_start_instructions) / 4;
}

void rt_join_settle_as_revealed(struct rt_thread *thread)
{
    struct rt_outer_frames *outer = thread->output.outer_frames;

    if (!outer || outer->is_settled)
        return;
    outer->is_settled = true;
    if (thread->revealed.count &&
        rt_join_has(thread->join, RT_EXTEND(&outer->frames, thread->revealed.count)))
        memcpy(outer->frames.items, thread->revealed.items,
               thread->revealed.count * sizeof *outer->frames.items);
}

bool rt_join_settle_by_index(struct rt_thread *thread)
{
    struct rt_outer_frames *outer = thread->output.outer_frames;
    enum retread_status status = rt_stack_index_find(thread->join->index, thread->stack_serial, outer);

    rt_join_has(thread->join, status != RETREAD_ERR_MEMORY);
    outer->is_settled = status == RETREAD_OK;
    return outer->is_settled;
}

struct rt_outer_frames *rt_join_outer_frames(struct rt_thread *thread)
{
    struct rt_outer_frames **outer = &thread->output.outer_frames;

    if (!*outer && rt_join_has(thread->join, (*outer = calloc(1, sizeof **outer)))) {
        (*outer)->references = 1;
        (*outer)->thread = thread;
        rt_join_settle_by_index(thread);
    }
    return *outer;
}

void rt_join_reveal(struct rt_thread *thread, struct rt_frame *frame)
{
    const struct rt_outer_frames *outer = thread->output.outer_frames;

    thread->last_revealed = thread->instructions - thread->stack_start_instructions;
    frame->start_time = thread->stack_start_time;
    frame->start_instructions = thread->stack_start_instructions;
    rt_join_has(thread->join, RT_PUSH(&thread->revealed, rt_joined_frame_of(frame)));
    if (outer && outer->is_settled && outer->frames.count < thread->revealed.count)
        thread->join->assumed_wrongly = true;
}

void rt_join_end_stack(struct rt_thread *thread)
{
    struct rt_join *join = thread->join;

    rt_join_settle_as_revealed(thread);
    rt_outer_frames_release(RT_TAKE(thread->output.outer_frames));
    if (thread->stack_serial && !thread->is_rooted && rt_stack_is_long(thread) && !join->failure)
        rt_join_has(join, rt_stack_index_add(join->index, thread->stack_serial, thread->revealed.items,
                                             thread->revealed.count));
    thread->revealed.count = thread->stack_serial = 0;
    thread->is_rooted = thread->was_huge = false;
}
