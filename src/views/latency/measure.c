/*
 * The first pass: the cost of each call of the function. Workers measure the plain calls of each batch. The
 * calling thread numbers them, and follows the calls that outlast a batch, wait, or are suspended.
 */
#include "base/error.h"
#include "base/search.h"
#include "callstack/pass.h"
#include "flow/flow.h"
#include "recording/recording.h"
#include "views/latency/latency.h"
#include "views/latency/plain_calls.h"

enum { OPEN_CALL_CHAINS = 1 << 14 };

struct open_call {
    struct rt_known_call call; /* its number is 0 in a vacant slot */
    /* While it runs, these are less its thread's totals, and so are completed by adding those. */
    uint64_t waiting, paused;
    size_t next; /* in its chain, or among the vacant ones: an index + 1 */
};

struct thread_state {
    const struct rt_thread_history *history; /* NULL if it was never preempted */
    bool is_known;
    uint64_t undisturbed_from, undisturbed_until;
    /* Totals. `waiting` lacks all preemptions, so that it and those add up. */
    uint64_t waiting, paused;
    /* Values belong to the call that begins or ends before the thread runs another instruction. */
    uint64_t arguments[RETREAD_ARGUMENT_COUNT], result;
    uint64_t arguments_at, result_at; /* the thread's instructions then, + 1 */
};

struct measurer {
    struct retread_latency *latency;
    struct rt_function_chooser *choosers;
    struct rt_replay *replay;               /* of the batch that is being taken */
    const struct rt_plain_call *next, *end; /* its plain calls that have not been numbered */
    uint64_t started;
    RT_ARRAY(struct thread_state) threads;
    RT_ARRAY(struct open_call) open;
    size_t first_vacant, chains[OPEN_CALL_CHAINS];
};

static bool has(struct rt_replay *replay, bool allocated)
{
    replay->out_of_memory |= !allocated;
    return allocated;
}

static bool find_plain_calls(void *context, struct rt_replay *replay, const struct rt_batch *batch,
                             void **result)
{
    *result = *result ?: calloc(1, sizeof(rt_plain_calls));
    return *result && rt_find_plain_calls(&((struct measurer *)context)->choosers[replay->worker], replay,
                                          batch, *result);
}

static void free_plain_calls(void *result)
{
    RT_RELEASE((rt_plain_calls *)result);
    free(result);
}

RT_INLINE struct thread_state *state_of(struct measurer *measurer, const struct rt_batch_part *part)
{
    if (!has(measurer->replay, RT_EXTEND(&measurer->threads, (size_t)part->thread + 1)))
        return NULL;
    struct thread_state *state = &measurer->threads.items[part->thread];
    if (!state->is_known) {
        const struct rt_thread_history *history =
            rt_threads_thread(&measurer->latency->flow->recording->threads, part->tid);
        state->history = history && history->off_cpu.count ? history : NULL;
        state->is_known = true;
    }
    return state;
}

/* The software recorder's trace does not stop for a preemption, so those come from the switch records. */
static uint64_t total_waiting(const struct thread_state *state, uint64_t now)
{
    return state->waiting + (state->history ? rt_thread_preempted(state->history, now) : 0);
}

/* A binary search for each call would be much of the cost, so it keeps a span that has no preemption. */
RT_INLINE uint64_t preempted_during(struct thread_state *state, uint64_t from, uint64_t until)
{
    if (!state->history || (state->undisturbed_from <= from && until <= state->undisturbed_until))
        return 0;
    const struct rt_off_cpu *intervals = state->history->off_cpu.items;
    size_t count = state->history->off_cpu.count, next = RT_COUNT_UP_TO(intervals, count, from, until);
    state->undisturbed_from = next ? intervals[next - 1].until : 0;
    state->undisturbed_until = next < count ? intervals[next].from : UINT64_MAX;
    return rt_thread_preempted(state->history, until) - rt_thread_preempted(state->history, from);
}

/* Fills in what is known of a call as it begins. `call` is zeroed, or holds a plain call: clearing it is
 * slow. */
RT_INLINE bool begin_call(struct measurer *measurer, const struct thread_state *state,
                          const struct rt_plain_call *start, struct rt_known_call *call)
{
    struct rt_functions *functions = measurer->replay->functions;

    if (call->shown.flags)
        *call = (struct rt_known_call){ 0 };
    call->shown.number = ++measurer->started;
    call->shown.start = start->start_time;
    call->shown.function = rt_function_shown(functions, start->function);
    call->shown.offset = start->offset;
    call->shown.caller = start->caller ? rt_function_shown(functions, start->caller) : NULL;
    call->shown.tid = start->part->tid;
    call->start_instructions = start->start_instructions;
    call->start_thread = start->part->thread;
    if (state->arguments_at == start->start_instructions + 1) {
        call->shown.flags = RETREAD_CALL_HAS_ARGUMENTS;
        memcpy(call->shown.arguments, state->arguments, sizeof state->arguments);
    }
    return has(measurer->replay, call->shown.function && (call->shown.caller || !start->caller));
}

static void set_cost(const struct measurer *measurer, struct retread_measured_call *call, uint64_t end,
                     uint64_t paused)
{
    call->end = RT_MAX(call->start, end);
    call->duration = call->end - call->start - RT_MIN(paused, call->end - call->start);
    call->cost =
        measurer->latency->result.weight == RETREAD_WEIGHT_TIME ? call->duration : call->instructions;
}

/* Takes those that began before the replay's present moment, or all if `now` is NULL. */
static void take_plain_calls(struct measurer *measurer, const struct rt_moment *now)
{
    struct rt_replay *replay = measurer->replay;
    struct rt_known_call call = { 0 };

    for (; measurer->next != measurer->end; measurer->next++) {
        const struct rt_plain_call *plain = measurer->next;
        if (now && (plain->part > replay->part ||
                    (plain->part == replay->part && plain->start_instructions >= now->instructions)))
            return;
        struct thread_state *state = state_of(measurer, plain->part);
        if (!state || !begin_call(measurer, state, plain, &call))
            return;
        call.shown.instructions = plain->instructions;
        call.shown.waiting = preempted_during(state, plain->start_time, plain->end_time);
        set_cost(measurer, &call.shown, plain->end_time, 0);
        has(replay, rt_latency_add(measurer->latency, &call));
    }
}

/* The link that leads to the frame's call, or that ends the chain in which it would be. */
static size_t *link_to_call(struct measurer *measurer, const struct rt_open_frame *frame)
{
    const struct rt_frame_call *wanted = &frame->joined->call;
    size_t *link =
        &measurer
             ->chains[(rt_hash(wanted->start_instructions + wanted->start_thread) >> 32) % OPEN_CALL_CHAINS];

    for (; *link; link = &measurer->open.items[*link - 1].next) {
        const struct rt_known_call *call = &measurer->open.items[*link - 1].call;
        if (call->start_instructions == wanted->start_instructions &&
            call->start_thread == wanted->start_thread && call->shown.function->id == frame->function &&
            wanted->origin != RT_CALL_UNSEEN)
            break;
    }
    return link;
}

static void open_call(struct measurer *measurer, const struct thread_state *state,
                      const struct rt_open_frame *frame)
{
    struct rt_plain_call start = {
        measurer->replay->part,  frame->start_time,           .start_instructions = frame->start_instructions,
        .offset = frame->offset, .function = frame->function, .caller = frame[-1].function
    };
    size_t slot = measurer->first_vacant ?: measurer->open.count + 1;
    struct open_call open = { 0 };

    if (!begin_call(measurer, state, &start, &open.call) ||
        !has(measurer->replay, RT_EXTEND(&measurer->open, slot)))
        return;
    measurer->first_vacant = measurer->open.items[slot - 1].next;
    size_t *link = link_to_call(measurer, frame);
    open.next = *link;
    measurer->open.items[slot - 1] = open;
    *link = slot;
}

/* NULL unless the top frame is one of the function's. */
static struct thread_state *reach_frame(struct measurer *measurer, const struct rt_moment *now)
{
    if (!rt_function_is_chosen(&measurer->choosers[rt_pass_workers(measurer->latency->flow)],
                               measurer->replay, now->top->function))
        return NULL;
    take_plain_calls(measurer, now);
    return state_of(measurer, measurer->replay->part);
}

static void enter(void *view, struct rt_replay *replay, const struct rt_moment *now)
{
    struct measurer *measurer = view;
    const struct thread_state *state = reach_frame(measurer, now);

    (void)replay;
    if (!state)
        return;
    if (rt_open_frame_is_call(now->top))
        open_call(measurer, state, now->top);
    size_t slot = *link_to_call(measurer, now->top);
    if (slot) {
        measurer->open.items[slot - 1].waiting -= total_waiting(state, now->time);
        measurer->open.items[slot - 1].paused -= state->paused;
    }
}

static void add_cut_call(struct retread_latency_result *result, const struct retread_measured_call *call)
{
    result->not_whole++;
    result->longest_not_whole = RT_MAX(result->longest_not_whole, call->cost);
}

static void leave(void *view, struct rt_replay *replay, const struct rt_moment *now)
{
    struct measurer *measurer = view;
    const struct rt_open_frame *frame = now->top;
    const struct thread_state *state = reach_frame(measurer, now);
    size_t *link = state ? link_to_call(measurer, frame) : NULL, slot = link ? *link : 0;

    if (state && !slot && !(frame->flags & RETREAD_FRAME_SUSPENDED)) {
        struct retread_measured_call part = { .start = frame->start_time,
                                              .instructions = now->instructions - frame->start_instructions };
        set_cost(measurer, &part, now->time, 0);
        add_cut_call(&measurer->latency->result, &part);
    }
    if (!slot)
        return;
    struct open_call *open = &measurer->open.items[slot - 1];
    struct retread_measured_call *call = &open->call.shown;
    open->waiting += total_waiting(state, now->time);
    open->paused += state->paused;
    call->instructions = now->instructions - frame->joined->call.instruction_base;
    set_cost(measurer, call, now->time, open->paused);
    call->waiting = RT_MIN(open->waiting + RT_MAX(frame->joined->call.suspended_time, 0), call->duration);
    call->flags |= frame->joined->call.origin == RT_CALL_GUESSED ? RETREAD_CALL_UNCERTAIN : 0;
    if (frame->flags & RETREAD_FRAME_SUSPENDED) {
        call->flags |= RETREAD_CALL_WAS_SUSPENDED;
        return;
    }

    if (state->result_at == now->instructions + 1) {
        call->flags |= RETREAD_CALL_HAS_RESULT;
        call->result = state->result;
    }
    if (frame->flags & (RETREAD_FRAME_UNFINISHED | RETREAD_FRAME_ABORTED | RT_FRAME_CLIPPED_END))
        add_cut_call(&measurer->latency->result, call);
    else
        has(replay, rt_latency_add(measurer->latency, &open->call));
    call->number = 0;
    *link = open->next;
    open->next = measurer->first_vacant;
    measurer->first_vacant = slot;
}

static void take_idle_span(void *view, struct rt_replay *replay, const struct rt_moment *now,
                           const struct rt_span *span)
{
    struct thread_state *state = state_of(view, replay->part);

    if (!state)
        return;
    state->waiting -= total_waiting(state, now->time) - total_waiting(state, now->time - span->time);
    state->waiting += span->kind == RT_SPAN_WAIT ? span->time : 0;
    state->paused += span->kind == RT_SPAN_PAUSE ? span->time : 0;
}

static void take_record(void *view, struct rt_replay *replay, const struct rt_moment *now,
                        const struct retread_record *record)
{
    const struct retread_event *event = record->kind == RETREAD_RECORD_EVENT ? record->event : NULL;

    if (!event || (event->type != RETREAD_EVENT_ARGUMENT && event->type != RETREAD_EVENT_RESULT))
        return;
    take_plain_calls(view, now);
    struct thread_state *state = state_of(view, replay->part);
    if (state && event->type == RETREAD_EVENT_RESULT) {
        state->result = event->value;
        state->result_at = now->instructions + 1;
    } else if (state && event->argument.index < RETREAD_ARGUMENT_COUNT) {
        state->arguments[event->argument.index] = event->argument.value;
        state->arguments_at = now->instructions + 1;
    }
}

static enum retread_status take_batch(void *context, struct rt_replay *replay, const struct rt_batch *batch,
                                      void *result, struct retread_error *error)
{
    static const struct rt_replay_hooks hooks = {
        .enter = enter, .leave = leave, .span = take_idle_span, .record = take_record, .skips_code = true
    };
    struct measurer *measurer = context;
    const rt_plain_calls *plain = result;
    struct rt_functions *own_functions = replay->functions;

    for (size_t i = 0; i < batch->part_count; i++)
        RT_EACH (item, &batch->parts.items[i].items)
            if (item->kind == RT_ITEM_CODE)
                measurer->latency->instructions += item->code.end_position - item->code.start.position;
    measurer->replay = replay;
    measurer->next = plain->items;
    measurer->end = plain->count ? plain->items + plain->count : measurer->next;
    /* The result points to functions, so they must be the flow's, which outlast the pass. */
    replay->functions = rt_pass_functions(measurer->latency->flow);
    if (has(replay, replay->functions) && rt_replay_batch(replay, batch, &hooks, measurer))
        take_plain_calls(measurer, NULL);
    replay->functions = own_functions;
    return replay->out_of_memory ? rt_fail_memory(error) : RETREAD_OK;
}

static void start_over(void *context)
{
    struct measurer *measurer = context;

    rt_latency_forget_calls(measurer->latency);
    measurer->started = measurer->threads.count = measurer->open.count = measurer->first_vacant = 0;
    memset(measurer->chains, 0, sizeof measurer->chains);
}

/* Each chooser has seen some of the functions, and a message about the name needs all of them. */
static enum retread_status check_name(struct measurer *measurer, size_t chooser_count,
                                      struct retread_error *error)
{
    struct rt_functions *functions = rt_pass_functions(measurer->latency->flow);
    __attribute__((cleanup(
        rt_selection_release))) struct rt_selection selection = { measurer->latency->options.function };

    if (!functions)
        return rt_fail_memory(error);
    for (uint32_t id = 1; id < functions->by_id.count; id++) {
        bool is_offered = false;
        for (const struct rt_function_chooser *chooser = measurer->choosers;
             chooser < measurer->choosers + chooser_count; chooser++) {
            uint8_t verdict = id < chooser->verdicts.count ? chooser->verdicts.items[id] : RT_UNDECIDED;
            is_offered |=
                verdict == RT_SELECTED || (verdict == RT_PASSED_OVER && !measurer->latency->result.calls);
        }
        const struct retread_function *function = is_offered ? rt_function_shown(functions, id) : NULL;
        if (is_offered && !function)
            return rt_fail_memory(error);
        if (function)
            rt_selects_for_latency(&selection, function);
    }
    return rt_selection_check(&selection, error);
}

enum retread_status rt_latency_measure(struct retread_latency *latency, struct retread_error *error)
{
    size_t chooser_count = rt_pass_workers(latency->flow) + 1; /* the last is for the calling thread's turn */
    RT_AUTO_FREE struct measurer *measurer = calloc(1, sizeof *measurer);
    RT_AUTO_FREE struct rt_function_chooser *choosers =
        aligned_alloc(_Alignof(struct rt_function_chooser), chooser_count * sizeof *choosers);

    if (!measurer || !choosers)
        return rt_fail_memory(error);
    measurer->latency = latency;
    measurer->choosers = choosers;
    for (size_t i = 0; i < chooser_count; i++)
        choosers[i] = (struct rt_function_chooser){ { latency->options.function } };

    struct rt_pass_options options = { latency->options.calls, .needs_time = true,
                                       .interleaves_threads = true };
    struct rt_view view = { measurer, find_plain_calls, take_batch, free_plain_calls, start_over };
    enum retread_status status =
        rt_pass_run(latency->flow, &options, &view, 1, error) ?: check_name(measurer, chooser_count, error);

    /* These were suspended and never went on. */
    RT_EACH (open, &measurer->open)
        if (open->call.shown.number)
            add_cut_call(&latency->result, &open->call.shown);
    for (size_t i = 0; i < chooser_count; i++)
        rt_function_chooser_release(&choosers[i]);
    RT_RELEASE(&measurer->threads);
    RT_RELEASE(&measurer->open);
    return status;
}
