#include "views/replay/target.h"

#include "base/error.h"
#include "base/search.h"
#include "base/util.h"

enum retread_status rt_target_open(struct rt_target *target, struct retread_flow *flow, int32_t pid,
                                   struct retread_error *error)
{
    RT_TRY(rt_execution_open(&target->execution, flow, pid, error));
    if (!rt_loaded_objects_find(&target->objects, &target->execution))
        return rt_fail_memory(error);
    target->position = target->execution.life.end;
    target->list = target->objects.lists.count - 1;
    target->thread = target->execution.last_thread;
    target->has_shown_signal = true;
    return RETREAD_OK;
}

void rt_target_release(struct rt_target *target)
{
    rt_stand_in_release(&target->stack);
    RT_RELEASE(&target->state.callers);
    RT_RELEASE(&target->addresses);
    rt_map_release(&target->breakpoints);
    rt_loaded_objects_release(&target->objects);
    rt_execution_release(&target->execution);
}

static uint64_t beginning_of(const struct rt_target *target)
{
    return target->objects.lists.items[0].position;
}

bool rt_thread_is_alive(const struct rt_target *target, const struct rt_replayed_thread *thread)
{
    return target->position >= thread->life.first && thread->life.end > beginning_of(target) &&
           (target->position <= thread->life.end || !thread->stop.has_exited || thread == target->thread);
}

struct rt_process_memory rt_target_memory(const struct rt_target *target)
{
    return (struct rt_process_memory){ target->execution.image,
                                       rt_execution_view(&target->execution, target->position),
                                       &target->objects.lists.items[target->list] };
}

static enum retread_status build_stack(struct rt_target *target, const struct rt_replayed_thread *thread,
                                       uint64_t position, struct retread_error *error)
{
    struct rt_process_memory memory = rt_target_memory(target);
    bool is_at_fault = thread == target->thread && position == target->position;

    target->shown_thread = NULL;
    RT_TRY(rt_thread_position_at(&target->execution, thread, position, is_at_fault ? target->fault : NULL,
                                 &target->state, error));
    return rt_stand_in_build(&target->stack, &memory, &target->state) ? RETREAD_OK : rt_fail_memory(error);
}

enum retread_status rt_target_show(struct rt_target *target, const struct rt_replayed_thread *thread,
                                   struct retread_error *error)
{
    if (target->shown_thread != thread)
        RT_TRY(build_stack(target, thread, target->position, error));
    target->shown_thread = thread;
    return RETREAD_OK;
}

static bool list_breakpoints(struct rt_target *target)
{
    size_t cursor = 0;

    target->addresses.count = 0;
    for (const struct rt_map_entry *entry; (entry = rt_map_next(&target->breakpoints, &cursor));)
        if (entry->value && !RT_PUSH(&target->addresses, entry->key))
            return false;
    RT_SORT(&target->addresses, rt_compare_addresses);
    return true;
}

/* Where a move leads, and why it stops there. */
struct goal {
    uint64_t position;
    enum rt_stop_reason reason;
    const struct rt_replayed_thread *thread;
    const struct rt_handled_fault *fault;
};

static struct rt_position_range between(uint64_t a, uint64_t b)
{
    return (struct rt_position_range){ RT_MIN(a, b), RT_MAX(a, b) };
}

/* A thread that exists at a position: the preferred one, if it does. */
static const struct rt_replayed_thread *thread_at(const struct rt_target *target, uint64_t position,
                                                  const struct rt_replayed_thread *preferred)
{
    if (preferred->life.first <= position && position < preferred->life.end)
        return preferred;
    RT_EACH (thread, &target->execution.threads)
        if (thread->life.first <= position && position < thread->life.end)
            return thread;
    return preferred;
}

/* The goal if nothing comes in the way. */
static enum retread_status find_goal(struct rt_target *target, const struct rt_move *move, struct goal *goal,
                                     struct retread_error *error)
{
    struct rt_execution *execution = &target->execution;
    bool follows_thread = move->is_step || move->is_alone;
    struct rt_position_range life = follows_thread ? move->thread->life : execution->life;
    uint64_t position = target->position, first = RT_MAX(life.first, beginning_of(target)),
             found = RT_NOWHERE;

    if (move->is_backward)
        *goal = (struct goal){ RT_MIN(position, first), RT_STOP_BEGINNING,
                               follows_thread ? move->thread : thread_at(target, first, target->thread) };
    else
        *goal = (struct goal){ RT_MAX(position, life.end), RT_STOP_END,
                               follows_thread ? move->thread : execution->last_thread };
    if (move->is_step)
        RT_TRY((move->is_backward ? rt_previous_instruction : rt_next_instruction)(execution, move->thread,
                                                                                   position, &found, error));
    if (found != RT_NOWHERE && found >= first)
        *goal = (struct goal){ found + !move->is_backward, RT_STOP_STEPPED, move->thread };
    return RETREAD_OK;
}

static void stop_at_other_libraries(const struct rt_target *target, const struct rt_move *move,
                                    struct goal *goal)
{
    const struct rt_object_list *list = &target->objects.lists.items[target->list];
    bool has_next = target->list + 1 < target->objects.lists.count;

    if (move->is_backward ? goal->position >= list->position
                          : !has_next || goal->position <= list[1].position)
        return;
    goal->position = list[!move->is_backward].position;
    goal->reason = RT_STOP_LIBRARIES;
    if (!move->is_step && !move->is_alone)
        goal->thread = thread_at(target, goal->position, target->thread);
}

/* The thread's gaps that a move over the range crosses. One after a crash is part of the crash. */
static size_t gaps_in(const struct rt_replayed_thread *thread, struct rt_position_range range,
                      const struct rt_thread_gap **first)
{
    uint64_t end = thread->stop.signal && !thread->stop.follows_gap ? RT_MIN(range.end, thread->life.end - 1)
                                                                    : range.end;
    size_t before = RT_COUNT_UP_TO(thread->gaps.items, thread->gaps.count, position, range.first);
    size_t until = RT_COUNT_UP_TO(thread->gaps.items, thread->gaps.count, position, end);

    *first = until > before ? &thread->gaps.items[before] : NULL;
    return *first ? until - before : 0;
}

/* The frame that `next` or `finish` waits for has another address beyond a gap, so gdb would run past it. */
static void stop_at_gap(const struct rt_target *target, const struct rt_move *move,
                        const struct rt_replayed_thread *thread, struct goal *goal)
{
    const struct rt_thread_gap *gaps;
    size_t count = thread ? gaps_in(thread, between(target->position, goal->position), &gaps) : 0;

    if (count)
        *goal = (struct goal){ move->is_backward ? gaps[count - 1].position - 1 : gaps->position, RT_STOP_GAP,
                               thread };
}

/* As in a live session. Backward, this leads from a handler that has ended the program to the cause. */
static void stop_at_fault(const struct rt_target *target, const struct rt_move *move, struct goal *goal)
{
    RT_EACH (thread, &target->execution.threads) {
        const struct rt_handled_fault *faults = thread->faults.items;
        struct rt_position_range range = between(target->position, goal->position);
        size_t first = RT_COUNT_UP_TO(faults, thread->faults.count, position, range.first);
        size_t end = RT_COUNT_UP_TO(faults, thread->faults.count, position, range.end);

        end -= end > first && move->is_backward && &faults[end - 1] == target->fault;
        if (end > first && (!move->is_alone || thread == move->thread)) {
            const struct rt_handled_fault *fault = &faults[move->is_backward ? end - 1 : first];
            *goal = (struct goal){ fault->position, RT_STOP_FAULT, thread, fault };
        }
    }
}

static enum retread_status stop_at_breakpoint(struct rt_target *target, struct rt_breakpoint_search search,
                                              struct goal *goal, struct retread_error *error)
{
    struct rt_breakpoint_hit hit;

    search.addresses = target->addresses.items;
    search.count = target->addresses.count;
    RT_TRY(rt_find_breakpoint(&target->execution, &search, &hit, error));
    if (hit.thread)
        *goal = (struct goal){ hit.position, RT_STOP_BREAKPOINT, hit.thread };
    return RETREAD_OK;
}

/* gdb cannot follow a longjmp or an exception without registers, and would wait for ever for the call to
 * return. */
static enum retread_status stop_at_unwinding(struct rt_target *target, const struct rt_move *move,
                                             struct goal *goal, struct retread_error *error)
{
    const struct rt_replayed_thread *thread = move->is_alone ? move->thread : target->awaited.thread;
    const uint64_t *stack_pointer = &target->stack.registers.values[RT_RSP];

    if (!thread || move->is_backward || move->is_step)
        return RETREAD_OK;
    RT_TRY(rt_target_show(target, thread, error));

    uint64_t callers = target->awaited.thread == thread ? target->awaited.stack_pointer : *stack_pointer + 1;
    const uint64_t *positions = thread->unwindings.items;
    size_t count = thread->unwindings.count;
    for (size_t i = RT_COUNT_UP_TO_KEY(positions, count, &target->position, rt_compare_addresses);
         i < count && positions[i] < goal->position; i++) {
        RT_TRY(build_stack(target, thread, positions[i], error));
        if (*stack_pointer >= callers)
            *goal = (struct goal){ positions[i], RT_STOP_UNWOUND, thread };
    }
    return RETREAD_OK;
}

static enum retread_status plan(struct rt_target *target, const struct rt_move *move, bool steps_over,
                                struct goal *goal, struct retread_error *error)
{
    struct rt_breakpoint_search search = { .range = target->passed_over,
                                           move->is_backward,
                                           .except = target->thread };

    if (!list_breakpoints(target))
        return rt_fail_memory(error);
    if (!move->is_step && !move->is_alone && target->passed_backward == move->is_backward) {
        RT_TRY(stop_at_breakpoint(target, search, goal, error));
        if (goal->thread)
            return RETREAD_OK;
    }
    RT_TRY(find_goal(target, move, goal, error));
    if (target->fault && move->is_step && !move->is_backward && move->thread == target->thread)
        *goal = (struct goal){ target->position, RT_STOP_STEPPED, move->thread }; /* into the handler */
    stop_at_other_libraries(target, move, goal);
    stop_at_fault(target, move, goal);
    if (!steps_over)
        stop_at_gap(target, move, move->is_step || move->is_alone ? move->thread : target->awaited.thread,
                    goal);
    if (move->is_step && move->is_alone)
        return RETREAD_OK;
    search.range = between(target->position, goal->position);
    search.only = move->is_alone ? move->thread : NULL;
    search.except = move->is_step ? move->thread : NULL;
    RT_TRY(stop_at_breakpoint(target, search, goal, error));
    return stop_at_unwinding(target, move, goal, error);
}

static void count_gaps(const struct rt_target *target, struct rt_position_range range,
                       const struct rt_replayed_thread *only, struct rt_target_stop *stop)
{
    RT_EACH (thread, &target->execution.threads) {
        const struct rt_thread_gap *first = NULL;
        stop->gaps += !only || thread == only ? gaps_in(thread, range, &first) : 0;
        stop->gap_cause = first ? first->cause : stop->gap_cause;
    }
}

/* gdb takes the breakpoints in a library to vanish with it, and does not remove them. */
static void change_libraries(struct rt_target *target, size_t list)
{
    const struct rt_object_list *lists = target->objects.lists.items;

    RT_EACH (address, &target->addresses) {
        const struct rt_loaded_object *object = rt_object_at(&lists[target->list], *address);
        if (object && object != rt_object_at(&lists[list], *address))
            *rt_map_find(&target->breakpoints, *address) = false;
    }
    target->list = list;
}

static void go_to(struct rt_target *target, const struct rt_move *move, bool steps_over,
                  const struct goal *goal)
{
    struct rt_position_range range = between(target->position, goal->position),
                             *passed = &target->passed_over;
    bool goes_on = passed->first < passed->end && target->passed_backward == move->is_backward &&
                   target->thread == goal->thread;

    if (steps_over && goes_on)
        range =
            (struct rt_position_range){ RT_MIN(range.first, passed->first), RT_MAX(range.end, passed->end) };
    *passed = steps_over && goal->reason == RT_STOP_STEPPED ? range : (struct rt_position_range){ 0 };
    target->passed_backward = move->is_backward;
    target->has_shown_signal &= goal->position == target->position;
    target->position = goal->position;
    target->thread = goal->thread;
    target->fault = goal->fault;
    target->shown_thread = NULL;
    if (goal->reason == RT_STOP_LIBRARIES)
        change_libraries(target, move->is_backward ? target->list - 1 : target->list + 1);
}

/* Some reasons depend on where a forward move has left the thread. */
static enum retread_status refine_reason(struct rt_target *target, bool has_moved,
                                         struct rt_target_stop *stop, struct retread_error *error)
{
    const struct rt_register_set *registers = &target->stack.registers;
    const struct rt_awaited_return *awaited = &target->awaited;

    RT_TRY(rt_target_show(target, target->thread, error));
    if (stop->reason == RT_STOP_END && target->thread->stop.signal && !target->has_shown_signal) {
        /* The instruction that faulted is not in the trace, but it was reached. */
        const uint64_t *is_inserted = rt_map_find(&target->breakpoints, registers->values[RT_RIP]);
        stop->reason = has_moved && is_inserted && *is_inserted ? RT_STOP_BREAKPOINT : RT_STOP_SIGNAL;
        target->has_shown_signal = stop->reason == RT_STOP_SIGNAL;
    }
    if (stop->reason <= RT_STOP_BREAKPOINT && awaited->thread == target->thread &&
        awaited->address == registers->values[RT_RIP] &&
        awaited->stack_pointer <= registers->values[RT_RSP] && awaited->result != RT_RESULT_NONE &&
        !(awaited->result == RT_RESULT_IN_RAX && rt_knows_register(registers, RT_RAX)))
        stop->reason = RT_STOP_RETURNED;
    return RETREAD_OK;
}

static enum retread_status move_target(struct rt_target *target, const struct rt_move *move,
                                       struct rt_target_stop *stop, struct retread_error *error)
{
    uint64_t start = target->position;
    struct goal goal = { 0 };
    bool steps_over = false;

    if (move->is_step && move->is_alone) {
        RT_TRY(rt_target_show(target, move->thread, error));
        steps_over = rt_map_find(&target->breakpoints, target->stack.registers.values[RT_RIP]);
    }
    RT_TRY(plan(target, move, steps_over, &goal, error));
    stop->reason = goal.reason;
    count_gaps(target, between(start, goal.position), move->is_step || move->is_alone ? move->thread : NULL,
               stop);
    go_to(target, move, steps_over, &goal);
    /* The move has been made, so it is too late to give it up. */
    target->execution.is_interrupted = NULL;
    return move->is_backward ? RETREAD_OK : refine_reason(target, goal.position != start, stop, error);
}

enum retread_status rt_target_move(struct rt_target *target, const struct rt_move *move,
                                   struct rt_target_stop *stop, struct retread_error *error)
{
    *stop = (struct rt_target_stop){ RT_STOP_INTERRUPTED };
    enum retread_status status = move_target(target, move, stop, error);

    target->execution.is_interrupted = NULL;
    if (status == RETREAD_ERR_CANCELLED && move->is_alone && target->thread != move->thread)
        go_to(target, move, false, &(struct goal){ target->position, RT_STOP_INTERRUPTED, move->thread });
    return status == RETREAD_ERR_CANCELLED ? RETREAD_OK : status;
}
