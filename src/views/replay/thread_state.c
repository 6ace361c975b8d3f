/* Where one thread is at a position. */
#include "base/error.h"
#include "base/search.h"
#include "callstack/block_info.h"
#include "views/replay/window.h"

/* Values this close to the real stack pointer are taken to point into the stack. */
enum { STACK_BELOW_POINTER = 64 << 10, STACK_ABOVE_POINTER = 16 << 20 };

static uint32_t number_of(const struct rt_execution *execution, const struct rt_replayed_thread *thread)
{
    return thread - execution->threads.items;
}

static uint64_t next_in_window(const struct rt_block_window *window, uint32_t thread, uint64_t position)
{
    for (size_t i = rt_blocks_before(window, position); i < window->blocks.count; i++)
        if (window->blocks.items[i].thread == thread)
            return RT_MAX(window->blocks.items[i].position, position);
    return RT_NOWHERE;
}

enum retread_status rt_next_instruction(struct rt_execution *execution,
                                        const struct rt_replayed_thread *thread, uint64_t position,
                                        uint64_t *found, struct retread_error *error)
{
    const struct rt_position_range *activity = thread->activity.items;
    const struct rt_block_window *window;

    for (*found = RT_NOWHERE; *found == RT_NOWHERE && position < thread->life.end;
         position = window->range.end) {
        uint64_t first = activity[RT_COUNT_UP_TO(activity, thread->activity.count, end, position)].first;
        position = RT_MAX(position, first);
        RT_TRY(rt_block_window_at(execution, position, &window, error));
        *found = next_in_window(window, number_of(execution, thread), position);
    }
    return RETREAD_OK;
}

enum retread_status rt_previous_instruction(struct rt_execution *execution,
                                            const struct rt_replayed_thread *thread, uint64_t position,
                                            uint64_t *found, struct retread_error *error)
{
    const struct rt_position_range *activity = thread->activity.items;
    const struct rt_block_window *window;

    for (*found = RT_NOWHERE; *found == RT_NOWHERE && position > thread->life.first;
         position = window->range.first) {
        uint64_t end = activity[RT_LAST_AT_MOST(activity, thread->activity.count, first, position - 1)].end;
        position = RT_MIN(position, end);
        RT_TRY(rt_block_window_at(execution, position - 1, &window, error));

        const struct rt_window_block *blocks = window->blocks.items;
        size_t count = RT_COUNT_UP_TO(blocks, window->blocks.count, position, position - 1);
        while (count && blocks[count - 1].thread != number_of(execution, thread))
            count--;
        if (count)
            *found = RT_MIN(blocks[count - 1].position + blocks[count - 1].block->instructions, position) - 1;
    }
    return RETREAD_OK;
}

static bool add_callers(struct rt_thread_position *state, const struct rt_block_window *window,
                        uint32_t stack)
{
    for (; stack; stack = window->nodes.items[stack].outer)
        if (!RT_PUSH(&state->callers, window->nodes.items[stack].caller))
            return false;
    return true;
}

static void add_values(struct rt_register_set *registers, const struct rt_block_window *window,
                       uint32_t thread, uint64_t position)
{
    const struct rt_window_value *values = window->values.items;

    for (size_t i = RT_COUNT_UP_TO(values, window->values.count, position, position); i--;) {
        if (values[i].thread != thread)
            continue;
        if (next_in_window(window, thread, values[i].position) != position)
            break;
        if (values[i].address == registers->values[RT_RIP])
            rt_set_register(registers, values[i].number, values[i].value);
    }
}

/*
 * gdb's stack is a stand-in. A variable that the compiler describes as the distance of a register from its
 * frame would come out wrong if that register held a real address in the stack, so such registers are left
 * out.
 */
static void take_recorded_registers(struct rt_register_set *registers, const struct rt_register_set *recorded)
{
    uint64_t lowest = recorded->values[RT_RSP] - STACK_BELOW_POINTER;

    for (unsigned i = 0; i < RT_REGISTERS && rt_knows_register(recorded, RT_RSP); i++)
        if (rt_knows_register(recorded, i) && i != RT_RIP &&
            recorded->values[i] - lowest >= STACK_BELOW_POINTER + STACK_ABOVE_POINTER)
            rt_set_register(registers, i, recorded->values[i]);
}

/* Moves past the last instruction before a stop, if the recording says where that leads. */
static bool finish_thread(struct rt_thread_position *state, const struct rt_last_stop *stop,
                          const struct rt_block_window *window, const struct rt_window_block *last)
{
    uint64_t after = last->address + last->block->size;
    const struct rt_caller_node *top = &window->nodes.items[last->stack];
    bool has_address = stop->has_address && (stop->signal || !stop->follows_gap);

    if (!has_address) {
        if (last->block->branch == RETREAD_BRANCH_NONE || last->exit == RT_EXIT_SYSTEM_CALL)
            state->registers.values[RT_RIP] = after;
        return add_callers(state, window, last->stack);
    }
    state->registers.values[RT_RIP] = stop->address;
    take_recorded_registers(&state->registers, &stop->registers);
    if (stop->follows_gap)
        return true;
    if (last->exit == RT_EXIT_CALL && !RT_PUSH(&state->callers, (struct rt_caller){ .address = after }))
        return false;
    bool has_returned =
        last->exit == RT_EXIT_RETURN || (last->exit == RT_EXIT_SIGRETURN && top->caller.is_interrupted);
    return add_callers(state, window, has_returned ? top->outer : last->stack);
}

enum retread_status rt_thread_position_at(struct rt_execution *execution,
                                          const struct rt_replayed_thread *thread, uint64_t position,
                                          const struct rt_handled_fault *fault,
                                          struct rt_thread_position *state, struct retread_error *error)
{
    const struct rt_block_window *window;
    uint64_t next = RT_NOWHERE;

    if (!fault)
        RT_TRY(rt_next_instruction(execution, thread, position, &next, error));
    position = next != RT_NOWHERE ? next : (fault ? fault->position : thread->life.end) - 1;
    RT_TRY(rt_block_window_at(execution, position, &window, error));

    size_t index = rt_blocks_before(window, position);
    if (index == window->blocks.count || window->blocks.items[index].position > position)
        return rt_fail(error, RETREAD_ERR_MISMATCH, "the recording changed while it was read; try again");
    const struct rt_window_block *ran = &window->blocks.items[index];
    uint64_t address = ran->address;
    for (size_t i = 0; i < position - ran->position; i++)
        address += ran->block->lengths[i];

    state->callers.count = state->registers.known = 0;
    rt_set_register(&state->registers, RT_RIP, address);
    if (next == RT_NOWHERE)
        return finish_thread(state, fault ? &fault->stop : &thread->stop, window, ran)
                   ? RETREAD_OK
                   : rt_fail_memory(error);
    add_values(&state->registers, window, ran->thread, position);
    return add_callers(state, window, ran->stack) ? RETREAD_OK : rt_fail_memory(error);
}
