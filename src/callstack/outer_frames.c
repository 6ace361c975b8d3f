#include "callstack/outer_frames.h"

#include "base/error.h"
#include "base/search.h"
#include "callstack/runs.h"
#include "flow/detour.h"

RT_INLINE void enter(void *context, struct rt_thread *thread, struct rt_frame *frame, uint64_t offset)
{
    struct rt_survey *survey = context;

    (void)offset;
    survey->summary.frames++;
    if (RT_UNLIKELY(frame->flags & RT_FRAME_OUTER)) {
        struct rt_outer_frame outer = { thread->stack_id, thread->index, frame->function,
                                        survey->outer_frames.count, (uint8_t)frame->flags };
        rt_walker_has(thread->walker, RT_PUSH(&survey->outer_frames, outer));
    }
}

static void walk_chunk(struct rt_thread *thread, const struct rt_chunk *chunk);

static const struct rt_observer observer = { .enter = enter, .walk_chunk = walk_chunk };

static void walk_chunk(struct rt_thread *thread, const struct rt_chunk *chunk)
{
    rt_walk_chunk(thread, chunk, &observer);
}

static int compare_outer_frames(const void *left, const void *right)
{
    const struct rt_outer_frame *a = left, *b = right;
    return RT_ORDER(a->thread, b->thread) ?: RT_ORDER(a->stack_id, b->stack_id) ?: RT_ORDER(b->order, a->order);
}

enum retread_status rt_survey_take(struct rt_survey *survey, struct rt_walker *walker,
                                   struct retread_error *error)
{
    struct rt_walker surveyor = { walker->flow, walker->options, .block_infos = walker->block_infos };
    struct retread_calls_summary *summary = &survey->summary;
    struct rt_detour detour = rt_detour_begin(walker->flow);
    enum retread_status status = rt_walker_run(&surveyor, &observer, survey, false, error);

    rt_detour_end(walker->flow, &detour);
    RT_SORT(&survey->outer_frames, compare_outer_frames);
    RT_EACH (thread, &surveyor.threads)
        summary->instructions += (*thread)->instructions;
    summary->threads = surveyor.threads.count;
    walker->first_time = summary->first_time = surveyor.first_time;
    walker->last_time = summary->last_time = surveyor.last_time;
    walker->timed = summary->timed = surveyor.timed;
    walker->block_infos = surveyor.block_infos;
    surveyor.block_infos = (struct rt_block_infos){ 0 };
    rt_walker_release(&surveyor);
    survey->is_taken = true;
    return status;
}

size_t rt_survey_find(const struct rt_survey *survey, uint32_t thread, uint64_t stack_id)
{
    const struct rt_outer_frame before_stack = { stack_id, thread, .order = SIZE_MAX };
    return RT_COUNT_UP_TO_KEY(survey->outer_frames.items, survey->outer_frames.count, &before_stack,
                              compare_outer_frames);
}

void rt_survey_release(struct rt_survey *survey)
{
    RT_RELEASE(&survey->outer_frames);
}

enum retread_status rt_flow_starts_program(struct retread_flow *flow, bool *does, struct retread_error *error)
{
    const struct retread_record *records;
    size_t count, first = 0;

    RT_TRY(retread_flow_rewind(flow, error));
    enum retread_status status = retread_flow_next(flow, &records, &count, error);
    while (first < count && records[first].kind == RETREAD_RECORD_EVENT)
        first++;
    *does = first < count && records[first].kind == RETREAD_RECORD_BLOCKS &&
            rt_block_starts_program(records[first].blocks[0]);
    return status == RETREAD_OK || status == RETREAD_END ? retread_flow_rewind(flow, error) : status;
}
