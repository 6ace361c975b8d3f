/* The public stream of steps, in which the outer frames that the survey has found open first. */
#include "callstack/steps.h"

#include "base/error.h"
#include "callstack/outer_frames.h"
#include "callstack/runs.h"
#include "flow/flow.h"

enum { START_TIME, START_INSTRUCTIONS };

/* A thread's present stack. */
struct stack_state {
    uint64_t number, start_time, start_instructions;
    uint32_t unrevealed; /* outer frames that have been opened, but that the walker has yet to find */
};

struct retread_calls {
    struct rt_walker walker;
    struct rt_survey survey;
    struct retread_error survey_error;   /* if it failed in the middle of the steps */
    RT_ARRAY(struct stack_state) stacks; /* by thread */
    RT_ARRAY(struct retread_step) steps;
};

const char *retread_frame_flag_name(uint32_t flag)
{
    static const char *const names[] = { "inferred",   "tail",    "handler",   "resumed",
                                         "unfinished", "unwound", "suspended", "aborted" };
    for (size_t i = 0; i < RT_COUNT(names); i++)
        if (flag == 1U << i)
            return names[i];
    return NULL;
}

/* NULL when memory runs out. */
RT_INLINE struct stack_state *stack_of(struct retread_calls *calls, const struct rt_thread *thread)
{
    bool fits = rt_walker_has(&calls->walker, RT_EXTEND(&calls->stacks, (size_t)thread->index + 1));
    return fits ? &calls->stacks.items[thread->index] : NULL;
}

RT_INLINE struct retread_step *add_step(struct retread_calls *calls, const struct rt_thread *thread,
                                        enum retread_step_kind kind, size_t depth)
{
    if (!rt_walker_has(&calls->walker, RT_RESERVE(&calls->steps, calls->steps.count + 1)))
        return NULL;
    struct retread_step *step = &calls->steps.items[calls->steps.count++];
    *step = (struct retread_step){
        kind, 0, depth, thread->pid, thread->tid, thread->index, thread->time, thread->instructions
    };
    return step;
}

RT_INLINE void add_frame_step(struct retread_calls *calls, const struct rt_thread *thread,
                              enum retread_step_kind kind, size_t depth, const struct rt_frame *frame,
                              uint64_t offset)
{
    const struct retread_function *function =
        rt_function_shown(&calls->walker.block_infos.functions, frame->function);
    struct retread_step *step =
        rt_walker_has(&calls->walker, function) ? add_step(calls, thread, kind, depth) : NULL;

    if (!step)
        return;
    step->flags = (uint8_t)frame->flags;
    step->offset = rt_frame_is_call(frame) ? offset : 0;
    step->start_time = frame->notes[START_TIME];
    step->start_instructions = frame->notes[START_INSTRUCTIONS];
    step->function = function;
}

static void survey_if_needed(struct retread_calls *calls, const struct rt_frame *first, uint64_t offset)
{
    struct rt_walker *walker = &calls->walker;
    struct retread_binary *binary = walker->block_infos.functions.by_id.items[first->function]->shown.binary;

    if (!calls->survey.is_taken && !(rt_frame_is_call(first) && rt_is_entry_point(binary, offset)))
        walker->failure = walker->failure ?: rt_survey_take(&calls->survey, walker, &calls->survey_error);
}

static __attribute__((noinline)) void begin_stack(struct retread_calls *calls, const struct rt_thread *thread,
                                                  struct stack_state *stack, uint64_t offset)
{
    const struct rt_survey *survey = &calls->survey;

    survey_if_needed(calls, rt_top(thread), offset);
    *stack = (struct stack_state){ thread->stack_id, thread->time, thread->instructions };
    for (size_t i = rt_survey_find(survey, thread->index, thread->stack_id); i < survey->outer_frames.count;
         i++) {
        const struct rt_outer_frame *outer = &survey->outer_frames.items[i];
        struct rt_frame frame = { .notes = { thread->time, thread->instructions },
                                  .flags = outer->flags,
                                  .function = outer->function };
        if (outer->thread != thread->index || outer->stack_id != thread->stack_id)
            break;
        add_frame_step(calls, thread, RETREAD_STEP_ENTER, stack->unrevealed++, &frame, 0);
    }
}

RT_INLINE void enter(void *context, struct rt_thread *thread, struct rt_frame *frame, uint64_t offset)
{
    struct retread_calls *calls = context;
    struct stack_state *stack = stack_of(calls, thread);

    if (!stack)
        return;
    if (RT_UNLIKELY(stack->number != thread->stack_id))
        begin_stack(calls, thread, stack, offset);

    bool is_open = frame->flags & RT_FRAME_OUTER && stack->unrevealed;
    frame->notes[START_TIME] = is_open ? stack->start_time : thread->time;
    frame->notes[START_INSTRUCTIONS] = is_open ? stack->start_instructions : thread->instructions;
    if (is_open)
        stack->unrevealed--;
    else
        add_frame_step(calls, thread, RETREAD_STEP_ENTER, stack->unrevealed + rt_depth(thread) - 1, frame,
                       offset);
}

RT_INLINE void leave(void *context, struct rt_thread *thread, struct rt_frame *frame)
{
    const struct stack_state *stack = stack_of(context, thread);
    if (stack)
        add_frame_step(context, thread, RETREAD_STEP_LEAVE, stack->unrevealed + rt_depth(thread) - 1, frame,
                       0);
}

static void pass_on(void *context, struct rt_thread *thread, const struct retread_record *record)
{
    const struct stack_state *stack = stack_of(context, thread);
    struct retread_step *step =
        stack ? add_step(context, thread, RETREAD_STEP_RECORD, stack->unrevealed + rt_depth(thread)) : NULL;
    if (step)
        step->record = record;
}

static void walk_chunk(struct rt_thread *thread, const struct rt_chunk *chunk);

static const struct rt_observer observer = {
    .enter = enter, .leave = leave, .record = pass_on, .walk_chunk = walk_chunk
};

static void walk_chunk(struct rt_thread *thread, const struct rt_chunk *chunk)
{
    rt_walk_chunk(thread, chunk, &observer);
}

static enum retread_status start(struct retread_calls *calls, const struct retread_calls_options *options,
                                 bool surveys, struct retread_error *error)
{
    RT_TRY(rt_copy_options(&calls->walker.options, sizeof calls->walker.options, options, error));
    RT_TRY(rt_walker_start(&calls->walker, &observer, calls, true, error));
    calls->survey.summary.last_time = UINT64_MAX;
    return surveys ? rt_survey_take(&calls->survey, &calls->walker, error) : RETREAD_OK;
}

static enum retread_status open_calls(struct retread_flow *flow, const struct retread_calls_options *options,
                                      bool surveys, struct retread_calls **calls, struct retread_error *error)
{
    *calls = calloc(1, sizeof **calls);
    if (!*calls)
        return rt_fail_memory(error);
    (*calls)->walker.flow = flow;

    enum retread_status status = start(*calls, options, surveys, error);
    if (status != RETREAD_OK)
        retread_calls_close(RT_TAKE(*calls));
    return status;
}

enum retread_status rt_calls_open_lazily(struct retread_flow *flow,
                                         const struct retread_calls_options *options,
                                         struct retread_calls **calls, struct retread_error *error)
{
    bool may_wait = false;

    if (!rt_flow_has_time_filter(flow))
        RT_TRY(rt_flow_starts_program(flow, &may_wait, error));
    return open_calls(flow, options, !may_wait, calls, error);
}

enum retread_status retread_calls_open(struct retread_flow *flow, const struct retread_calls_options *options,
                                       struct retread_calls **calls, struct retread_error *error)
{
    RT_REQUIRE(flow && calls, error);
    return open_calls(flow, options, true, calls, error);
}

void retread_calls_close(struct retread_calls *calls)
{
    if (!calls)
        return;
    rt_walker_release(&calls->walker);
    rt_survey_release(&calls->survey);
    RT_RELEASE(&calls->stacks);
    RT_RELEASE(&calls->steps);
    free(calls);
}

const struct retread_calls_summary *retread_calls_summary(const struct retread_calls *calls)
{
    return calls ? &calls->survey.summary : NULL;
}

enum retread_status retread_calls_next(struct retread_calls *calls, const struct retread_step **steps,
                                       size_t *count, struct retread_error *error)
{
    RT_REQUIRE(calls && steps && count, error);
    for (calls->steps.count = 0; !calls->steps.count;) {
        enum retread_status status = rt_walker_advance(&calls->walker, error);
        if (calls->survey_error.code && error)
            *error = calls->survey_error;
        RT_TRY(calls->survey_error.code ?: status);
    }
    *steps = calls->steps.items;
    *count = calls->steps.count;
    return RETREAD_OK;
}
