/*
 * The stack that gdb unwinds. A trace has the return addresses, but not where they lay, so they are put into
 * a stand-in stack at the places where each function's call frame information will look for them. Nothing
 * else in it can be read. Its addresses are not canonical, so they cannot be mistaken for real ones, and a
 * frame keeps its address for as long as it lives, which is how gdb tells frames apart when it steps.
 */
#ifndef RT_VIEWS_REPLAY_STAND_IN_H
#define RT_VIEWS_REPLAY_STAND_IN_H

#include "views/replay/objects.h"

/* setup.py knows a stand-in address by the top 16 bits of this. All threads have the same addresses. */
#define RT_STAND_IN_STACK 0x57acffffffff0000ULL

struct rt_stack_slot {
    uint64_t address, value;
};

/* A zeroed one is empty. */
struct rt_stand_in_stack {
    struct rt_register_set registers;
    RT_ARRAY(struct rt_stack_slot) slots; /* by falling address */

    /* What is known of the code, for as long as the memory is the same. */
    struct rt_process_memory memory;
    RT_ARRAY(struct rt_frame_rule) rules;
    struct rt_map rule_numbers; /* by address */
    bool has_sought_restorer;
    uint64_t restorer; /* the code that signal handlers return to, or 0 */
};

/* False when memory runs out. */
bool rt_stand_in_build(struct rt_stand_in_stack *stack, const struct rt_process_memory *memory,
                       const struct rt_thread_position *state);
/* Gives the number of bytes. */
size_t rt_stand_in_read(const struct rt_stand_in_stack *stack, uint64_t address, uint8_t *bytes, size_t size);
void rt_stand_in_release(struct rt_stand_in_stack *stack);

#endif
