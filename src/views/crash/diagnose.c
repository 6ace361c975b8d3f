/* Names the common causes of a crash from its evidence. */
#include "views/crash/crash.h"

#include "flow/events/event_text.h"

#include <signal.h>

enum {
    LOWEST_MAPPING = 64 << 10, /* Linux maps nothing below this, by default */
    PAGE = 4096,
    RED_ZONE = 128,
    LARGEST_FRAME = 1 << 20,
    DEEP_STACK = 100,
};

static bool stack_has(const struct retread_traced_stack *stack, const char *function)
{
    for (size_t i = 0; i < stack->count; i++)
        if (!strcmp(stack->frames[i].place.function, function))
            return true;
    return false;
}

/*
 * The fault is at the stack pointer, or within the newest frame of a deep stack. A write that runs off the
 * other end of a shallow stack also faults above the stack pointer, but is no overflow.
 */
static bool is_stack_overflow(const struct retread_crash_signal *signal, uint64_t depth)
{
    int64_t distance = (int64_t)(signal->fault_address - signal->registers[RETREAD_SAMPLE_SP]);

    return signal->known_registers & 1U << RETREAD_SAMPLE_SP && distance >= -PAGE &&
           distance <= (depth >= DEEP_STACK ? LARGEST_FRAME : RED_ZONE);
}

static enum retread_crash_cause cause_of(const struct retread_crash_result *result,
                                         enum retread_branch branch)
{
    const struct retread_crash_signal *signal = &result->signal;
    const struct retread_traced_stack *stack = &result->threads->stack;
    bool is_memory_fault = signal->is_fault && (signal->number == SIGSEGV || signal->number == SIGBUS);
    bool may_be_fault =
        is_memory_fault || (result->ending == RETREAD_ENDING_INTERRUPTED && signal->place.function);

    if (stack_has(stack, "__stack_chk_fail"))
        return RETREAD_CAUSE_STACK_PROTECTOR;
    if (!signal->is_fault && stack_has(stack, "abort"))
        return RETREAD_CAUSE_ABORT;
    if (!may_be_fault)
        return RETREAD_CAUSE_OTHER;
    /* A branch to an address that cannot exist faults itself. To any other, it completes, and its target
     * faults. */
    if (!signal->place.module && result->branch_count)
        branch = result->branches[result->branch_count - 1].kind;
    else if (is_stack_overflow(signal, stack->depth))
        return RETREAD_CAUSE_STACK_OVERFLOW;
    if (branch == RETREAD_BRANCH_RETURN)
        return RETREAD_CAUSE_BAD_RETURN;
    /* For an address that cannot exist, the kernel gives the code SI_KERNEL and no address. */
    if ((branch == RETREAD_BRANCH_INDIRECT_CALL || branch == RETREAD_BRANCH_INDIRECT_JUMP) &&
        (!signal->place.module ||
         (signal->code == SI_KERNEL && signal->text && !strpbrk(signal->text, "[("))))
        return RETREAD_CAUSE_BAD_CALL;
    return is_memory_fault && signal->code != SI_KERNEL && signal->fault_address < LOWEST_MAPPING
               ? RETREAD_CAUSE_NULL_POINTER
               : RETREAD_CAUSE_OTHER;
}

/* The base register of the instruction's memory operand, which comes first in either syntax. */
static uint64_t pointer_used(const struct retread_crash_signal *signal)
{
    const char *operand = signal->text ? strpbrk(signal->text, "[(") : NULL;

    if (!operand)
        return 0;
    operand += 1 + (operand[1] == '%');
    for (uint32_t number = 0; number < RETREAD_SAMPLE_REGISTERS; number++) {
        const char *name = rt_register_name(number);
        size_t length = name ? strlen(name) : 0;
        if (name && signal->known_registers & 1U << number && !strncmp(operand, name, length) &&
            strchr("]+-,)", operand[length]))
            return signal->registers[number];
    }
    return 0;
}

/* Freed memory mostly stays mapped. The fault then comes from a pointer that was read out of it. */
static void find_freed_pointer(struct retread_crash_result *result, struct rt_given_value *given)
{
    const struct retread_crash_signal *signal = &result->signal;

    for (uint32_t number = 0; number < RETREAD_SAMPLE_REGISTERS; number++) {
        uint64_t value = signal->registers[number];
        const struct rt_given_value *slot = rt_given_slot(given, value);
        if (value >= LOWEST_MAPPING && slot->value == value && slot->was_taken) {
            result->suspect_pointer = value;
            result->suspect_register = rt_register_name(number);
            return;
        }
    }
}

void rt_diagnose(struct retread_crash_result *result, enum retread_branch branch,
                 struct rt_given_value *given)
{
    result->cause = cause_of(result, branch);
    if (!given || !result->signal.is_fault || result->cause == RETREAD_CAUSE_STACK_OVERFLOW ||
        result->cause == RETREAD_CAUSE_BAD_RETURN)
        return;
    uint64_t used = result->cause == RETREAD_CAUSE_OTHER ? pointer_used(&result->signal) : 0;
    result->suspect_pointer = used;
    if (!used || rt_given_slot(given, used)->value != used)
        find_freed_pointer(result, given);
}
