#include "callstack/shard_stacks.h"

#include "callstack/stack.h"

enum { MOST_SEGMENTS = 4096 };

void rt_shard_stacks_release(struct rt_shard_stacks *stacks)
{
    RT_RELEASE(&stacks->segments);
    RT_RELEASE(&stacks->last_frames);
    rt_outer_frames_release(stacks->outer_frames);
    *stacks = (struct rt_shard_stacks){ 0 };
}

void rt_shard_needs_past(struct rt_thread *thread)
{
    struct rt_join *join = thread->join;

    if (join->shard_stacks && join->shard_stacks->is_relative)
        join->assumed_wrongly = true;
}

void rt_shard_begin_unrooted_stack(struct rt_thread *thread)
{
    /* The chunk before the shard serves only to learn which function runs, and what transfer is under way. */
    if (!thread->join->writer.is_muted)
        rt_shard_needs_past(thread);
}

static struct rt_shard_frame shard_frame_of(const struct rt_frame *frame)
{
    return (struct rt_shard_frame){ frame->function, frame->flags & RETREAD_FRAME_TAIL,
                                    frame->flags & RT_FRAME_FORWARDS, frame->site, frame->return_address };
}

static struct rt_base_segment *last_segment(const struct rt_thread *thread)
{
    const struct rt_shard_stacks *stacks = thread->join->shard_stacks;
    return &stacks->segments.items[stacks->segments.count - 1];
}

/* `base` is where control is. Gives the segment's stand-in, or 0 when memory runs out. */
static uint32_t add_segment(struct rt_thread *thread, struct rt_shard_frame base, bool is_in_part)
{
    struct rt_shard_stacks *stacks = thread->join->shard_stacks;
    uint32_t stand_in =
        rt_functions_of_unknown_callers(&thread->join->block_infos.functions, stacks->segments.count);

    if (stacks->segments.count == MOST_SEGMENTS)
        rt_shard_needs_past(thread);
    if (!rt_join_has(thread->join, stand_in && RT_RESERVE(&thread->frames, 3) &&
                                       RT_PUSH(&stacks->segments, (struct rt_base_segment){
                                                                      stand_in, .base = base, is_in_part })))
        return 0;
    thread->base_depth = is_in_part ? 1 : 2;
    return stand_in;
}

/* Nothing has been shown of the thread yet. Of its stack, only the top function is certain. */
static void begin_base(struct rt_thread *thread)
{
    struct rt_frame top = *rt_top(thread);

    if (!rt_depth(thread) || thread->transaction) {
        rt_shard_needs_past(thread);
        return;
    }
    uint32_t stand_in = add_segment(thread, shard_frame_of(&top), top.flags & RT_FRAME_MAY_BE_PART);
    if (!stand_in)
        return;
    thread->frames.count = thread->base_depth + 1;
    thread->frames.items[1] = (struct rt_frame){ .flags = RETREAD_FRAME_INFERRED, .function = stand_in };
    thread->frames.items[2] = (struct rt_frame){
        .offset = top.offset, .site = top.site, .flags = RETREAD_FRAME_INFERRED, .function = top.function
    };
    thread->revealed.count = 0;
    thread->is_rooted = true;
}

static void end_segment(struct rt_thread *thread, enum rt_segment_end end, uint64_t address)
{
    struct rt_base_segment *segment = last_segment(thread);

    segment->end = end;
    if (!segment->is_in_part)
        segment->base = shard_frame_of(&thread->frames.items[thread->base_depth]);
    segment->base.return_address = address;
}

void rt_shard_begin_item(struct rt_join *join, const struct rt_chunk *chunk)
{
    struct rt_shard_stacks *stacks = join->shard_stacks;

    if (stacks->first_thread && !join->writer.is_muted && chunk->stream == stacks->first_stream)
        begin_base(RT_TAKE(stacks->first_thread));
}

void rt_shard_begin_end(struct rt_join *join)
{
    struct rt_shard_stacks *stacks = join->shard_stacks;

    /* The shard has had no chunk with a PSB of that thread. If its stream ends here, so does the thread. */
    if (stacks->first_thread && stacks->first_stream != stacks->last_stream)
        begin_base(RT_TAKE(stacks->first_thread));
}

static void keep_last_frames(struct rt_thread *thread)
{
    struct rt_shard_stacks *stacks = thread->join->shard_stacks;

    rt_outer_frames_release(RT_TAKE(stacks->outer_frames));
    if (thread->stack_serial && !thread->is_rooted && (stacks->outer_frames = rt_join_outer_frames(thread)))
        stacks->outer_frames->references++;
    stacks->revealed = thread->revealed.count;
    stacks->has_last_frames = true;
    stacks->last_frames.count = 0;
    for (size_t depth = thread->base_depth + 1; depth <= rt_depth(thread); depth++)
        rt_join_has(thread->join,
                    RT_PUSH(&stacks->last_frames, shard_frame_of(&thread->frames.items[depth])));
    if (thread->base_depth)
        end_segment(thread, RT_SEGMENT_GOES_ON, 0);
}

void rt_shard_end_item(struct rt_join *join, const struct rt_chunk *chunk, bool ends_chunk)
{
    struct rt_shard_stacks *stacks = join->shard_stacks;
    struct rt_thread *thread = ends_chunk ? rt_join_thread_at_end(join, chunk) : NULL;

    if (thread && stacks->is_relative && join->writer.is_muted) {
        stacks->first_thread = thread;
        stacks->first_stream = chunk->stream;
    } else if (thread && !join->writer.is_muted && chunk->stream == stacks->last_stream) {
        keep_last_frames(thread);
    }
}

bool rt_shard_stacks_finish(struct rt_shard_stacks *stacks)
{
    const struct rt_outer_frames *outer = stacks->outer_frames;
    size_t count = stacks->last_frames.count,
           added = outer ? outer->frames.count - RT_MIN(stacks->revealed, outer->frames.count) : 0;

    if (!added)
        return true;
    if (!RT_EXTEND(&stacks->last_frames, count + added))
        return false;
    memmove(stacks->last_frames.items + added, stacks->last_frames.items,
            count * sizeof *stacks->last_frames.items);
    for (size_t i = 0; i < added; i++) {
        const struct rt_joined_frame *frame = &outer->frames.items[outer->frames.count - 1 - i];
        stacks->last_frames.items[i] = (struct rt_shard_frame){ frame->function, .site = frame->site };
    }
    return true;
}

bool rt_shard_is_at_base(const struct rt_thread *thread)
{
    return thread->base_depth && rt_depth(thread) == thread->base_depth;
}

void rt_shard_end_stack(struct rt_thread *thread)
{
    /* What a muted thread does is the next shard's. */
    if (thread->base_depth && !thread->join->writer.is_muted)
        end_segment(thread, RT_SEGMENT_ENDS_STACK, 0);
    thread->base_depth = 0;
}

void rt_shard_leave_base(struct rt_thread *thread, const struct rt_arrival *arrival, bool returns)
{
    bool is_entry = arrival->info.flags & RT_INFO_ENTRY, to_part = arrival->info.flags & RT_INFO_UNNAMED_COLD;
    struct rt_shard_frame base = { arrival->info.function, .site = arrival->block->offset - returns };
    bool is_plain = returns ? !is_entry && rt_block_may_follow_call(arrival->block) &&
                                  thread->last_block->branch != RETREAD_BRANCH_FAR_RETURN
                            : is_entry || (last_segment(thread)->is_in_part && !to_part);
    enum rt_segment_end jump = !is_entry                ? RT_SEGMENT_LEAVES_PART
                               : thread->transfer.binds ? RT_SEGMENT_JUMPS_TO_BIND
                                                        : RT_SEGMENT_JUMPS;

    if (!is_plain || arrival->info.flags & (RT_INFO_STUB | RT_INFO_STARTS_PROGRAM))
        rt_shard_needs_past(thread);
    end_segment(thread, returns ? RT_SEGMENT_RETURNS : jump, arrival->address);
    thread->base_depth = 0;
    rt_stack_cut(thread, 0, 0);

    uint32_t stand_in = add_segment(thread, base, to_part);
    if (stand_in)
        rt_stack_open_at(thread, 0, RETREAD_FRAME_INFERRED, stand_in, 0);
    if (!to_part)
        rt_stack_open_at(thread, 0, is_entry ? 0 : RETREAD_FRAME_INFERRED, base.function, base.site);
}
