/* The public stream of steps. A first pass finds the outer frames, so that the second can open them first. */
#include "analysis/steps.h"

#include "analysis/runs.h"
#include "analysis/walker.h"
#include "base/error.h"

enum { START_TIME, START_INSTRUCTIONS };

struct outer_frame {
    uint64_t era;
    uint32_t thread, function;
    size_t order; /* of discovery, so from the inside out */
};

/* A thread's present era. */
struct era {
    uint64_t number, start_time, start_instructions;
    uint32_t unrevealed; /* outer frames that have been opened, but that the walker has yet to find */
    size_t next_outer_frame;
};

struct retread_calls {
    struct rt_walker walker;
    struct retread_calls_summary summary;
    RT_ARRAY(struct outer_frame) outer_frames; /* by thread and era, from the outside in */
    RT_ARRAY(struct era) eras;                 /* by thread */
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

static void survey_frame(void *context, struct rt_thread *thread, struct rt_frame *frame, uint64_t offset)
{
    struct retread_calls *calls = context;
    struct outer_frame outer = { thread->era, thread->index, frame->function, calls->outer_frames.count };

    (void)offset;
    calls->summary.frames++;
    if (frame->flags & RT_FRAME_OUTER)
        rt_walker_has(&calls->walker, RT_PUSH(&calls->outer_frames, outer));
}

static int compare_outer_frames(const void *left, const void *right)
{
    const struct outer_frame *a = left, *b = right;
    return RT_ORDER(a->thread, b->thread) ?: RT_ORDER(a->era, b->era) ?: RT_ORDER(b->order, a->order);
}

static enum retread_status survey(struct retread_calls *calls, struct retread_error *error)
{
    struct rt_walker *walker = &calls->walker;

    RT_TRY(rt_walker_run(walker, &(struct rt_observer){ .enter = survey_frame }, calls, false, error));
    RT_SORT(&calls->outer_frames, compare_outer_frames);
    if (!RT_EXTEND(&calls->eras, walker->threads.count))
        return rt_fail_memory(error);
    for (size_t i = calls->outer_frames.count; i--;)
        calls->eras.items[calls->outer_frames.items[i].thread].next_outer_frame = i;
    RT_EACH (thread, &walker->threads)
        calls->summary.instructions += (*thread)->instructions;
    calls->summary.first_time = walker->first_time;
    calls->summary.last_time = walker->last_time;
    calls->summary.threads = walker->threads.count;
    calls->summary.timed = walker->timed;
    return RETREAD_OK;
}

/* NULL when memory runs out. */
RT_INLINE struct era *era_of(struct retread_calls *calls, const struct rt_thread *thread)
{
    bool fits = rt_walker_has(&calls->walker, RT_EXTEND(&calls->eras, (size_t)thread->index + 1));
    return fits ? &calls->eras.items[thread->index] : NULL;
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
    struct retread_step *step = add_step(calls, thread, kind, depth);
    if (!step)
        return;
    step->flags = (uint8_t)frame->flags;
    step->offset = rt_frame_is_call(frame) ? offset : 0;
    step->start_time = frame->notes[START_TIME];
    step->start_instructions = frame->notes[START_INSTRUCTIONS];
    step->function = rt_function_shown(&calls->walker.facts.functions, frame->function);
    rt_walker_has(&calls->walker, step->function);
}

static void begin_era(struct retread_calls *calls, const struct rt_thread *thread, struct era *era)
{
    *era = (struct era){ thread->era, thread->time, thread->instructions, 0, era->next_outer_frame };
    for (; era->next_outer_frame < calls->outer_frames.count; era->next_outer_frame++) {
        const struct outer_frame *outer = &calls->outer_frames.items[era->next_outer_frame];
        struct rt_frame frame = { .notes = { thread->time, thread->instructions },
                                  .flags = RETREAD_FRAME_INFERRED,
                                  .function = outer->function };
        if (outer->thread != thread->index || outer->era != thread->era)
            break;
        add_frame_step(calls, thread, RETREAD_STEP_ENTER, era->unrevealed++, &frame, 0);
    }
}

static inline void enter(void *context, struct rt_thread *thread, struct rt_frame *frame, uint64_t offset)
{
    struct retread_calls *calls = context;
    struct era *era = era_of(calls, thread);

    if (!era)
        return;
    if (era->number != thread->era)
        begin_era(calls, thread, era);

    bool is_open = frame->flags & RT_FRAME_OUTER && era->unrevealed;
    frame->notes[START_TIME] = is_open ? era->start_time : thread->time;
    frame->notes[START_INSTRUCTIONS] = is_open ? era->start_instructions : thread->instructions;
    if (is_open)
        era->unrevealed--;
    else
        add_frame_step(calls, thread, RETREAD_STEP_ENTER, era->unrevealed + rt_depth(thread) - 1, frame,
                       offset);
}

static inline void leave(void *context, struct rt_thread *thread, struct rt_frame *frame)
{
    const struct era *era = era_of(context, thread);
    if (era)
        add_frame_step(context, thread, RETREAD_STEP_LEAVE, era->unrevealed + rt_depth(thread) - 1, frame, 0);
}

static void pass_on(void *context, struct rt_thread *thread, const struct retread_record *record)
{
    const struct era *era = era_of(context, thread);
    struct retread_step *step =
        era ? add_step(context, thread, RETREAD_STEP_RECORD, era->unrevealed + rt_depth(thread)) : NULL;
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
    if (surveys)
        RT_TRY(survey(calls, error));
    else
        calls->summary.last_time = UINT64_MAX;
    return rt_walker_start(&calls->walker, &observer, calls, true, error);
}

enum retread_status rt_calls_open(struct retread_flow *flow, const struct retread_calls_options *options,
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

enum retread_status retread_calls_open(struct retread_flow *flow, const struct retread_calls_options *options,
                                       struct retread_calls **calls, struct retread_error *error)
{
    RT_REQUIRE(flow && calls, error);
    return rt_calls_open(flow, options, true, calls, error);
}

void retread_calls_close(struct retread_calls *calls)
{
    if (!calls)
        return;
    rt_walker_release(&calls->walker);
    RT_RELEASE(&calls->outer_frames);
    RT_RELEASE(&calls->eras);
    RT_RELEASE(&calls->steps);
    free(calls);
}

const struct retread_calls_summary *retread_calls_summary(const struct retread_calls *calls)
{
    return calls ? &calls->summary : NULL;
}

enum retread_status retread_calls_next(struct retread_calls *calls, const struct retread_step **steps,
                                       size_t *count, struct retread_error *error)
{
    RT_REQUIRE(calls && steps && count, error);
    for (calls->steps.count = 0; !calls->steps.count;)
        RT_TRY(rt_walker_advance(&calls->walker, error));
    *steps = calls->steps.items;
    *count = calls->steps.count;
    return RETREAD_OK;
}
