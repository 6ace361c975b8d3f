/* From the registers of a frame to those of its caller, by a rule of any kind. */
#include "unwind/walk.h"

enum { FP = RETREAD_UNWIND_RBP, SP = RETREAD_UNWIND_RSP, PC = RETREAD_UNWIND_RIP };

/* rbx, rbp and r12 to r15: a function that gives no rule for one of these has left it alone. */
enum { CALLEE_SAVED = 1 << RETREAD_UNWIND_RBX | 1 << FP | 0xf << 12 };

struct step {
    struct rt_unwind_walk *walk;
    const struct rt_walk_frame *frame;
    uint64_t cfa;
    struct retread_unwind_registers caller;
};

static bool get_register(void *context, uint64_t reg, uint64_t *value)
{
    const struct step *step = context;
    const struct retread_unwind_registers *registers = &step->frame->registers;

    if (reg >= RETREAD_UNWIND_REGISTERS || !(registers->known >> reg & 1))
        return rt_walk_end(step->walk, RETREAD_UNWIND_NO_REGISTER, registers->values[PC], NULL);
    *value = registers->values[reg];
    return true;
}

static bool load(void *context, uint64_t address, uint64_t *value)
{
    const struct step *step = context;
    struct rt_unwind_walk *walk = step->walk;

    if (address - walk->window.start >= walk->window.size && !(walk->widen && walk->widen(walk, address)))
        return rt_walk_end(walk, RETREAD_UNWIND_STACK_ENDS, address,
                           address < step->frame->registers.values[SP] && !walk->widen
                               ? "the rule reads below the stack pointer, where no copy of the stack reaches"
                               : NULL);
    *value = rt_load((const void *)(address + walk->window.to_host), sizeof *value);
    return true;
}

/*
 * Compilers do not say when an epilogue has popped a register. Its slot is then below the stack pointer,
 * where a copy of the stack does not reach, and the register has its caller's value again.
 */
static bool load_saved(struct step *step, unsigned reg, uint64_t address, uint64_t *value)
{
    if (load(step, address, value))
        return true;
    return CALLEE_SAVED >> reg & 1 && !step->frame->is_return &&
           address < step->frame->registers.values[SP] && get_register(step, reg, value);
}

/* A caller's frame lies higher, except that a signal handler may run on a stack of its own. */
static bool advances(struct step *step, bool is_signal_frame)
{
    uint64_t sp = step->frame->registers.values[SP], next = step->caller.values[SP];

    /* vfork holds its return address in a register, and so has no frame at all. */
    if (next > sp || (is_signal_frame && next != sp) ||
        (next == sp && !step->frame->is_return && !is_signal_frame))
        return true;
    return rt_walk_end(step->walk, RETREAD_UNWIND_NO_PROGRESS, sp, NULL);
}

static bool commit(const struct step *step, bool is_signal_frame, struct rt_walk_frame *frame)
{
    /* Older thread libraries and coroutines mark their outermost frame with a return address of 0. */
    if (!step->caller.values[PC] && !is_signal_frame)
        return rt_walk_end(step->walk, RETREAD_UNWIND_COMPLETE, frame->registers.values[PC], NULL);
    frame->registers = step->caller;
    frame->registers.known |= 1 << SP | 1 << PC;
    frame->is_return = !is_signal_frame;
    frame->depth++;
    return true;
}

static bool value_by_rule(struct step *step, struct retread_sframe_value rule, unsigned reg, uint64_t *value)
{
    uint64_t base = step->cfa;

    if (rule.kind == RETREAD_SFRAME_NOT_SAVED)
        return reg == PC
                   ? rt_walk_end(step->walk, RETREAD_UNWIND_NO_RULE, step->frame->registers.values[PC], NULL)
                   : get_register(step, reg, value);
    if (rule.kind != RETREAD_SFRAME_AT_CFA && !get_register(step, rule.reg, &base))
        return false;
    *value = base + rule.offset;
    return rule.kind == RETREAD_SFRAME_REGISTER || load_saved(step, reg, *value, value);
}

bool rt_step_by_rule(struct rt_unwind_walk *walk, const struct retread_sframe_rule *rule,
                     struct rt_walk_frame *frame)
{
    bool is_signal_frame = rule->flags & RETREAD_SFRAME_SIGNAL_FRAME;

    if (rule->flags & RETREAD_SFRAME_OUTERMOST)
        return rt_walk_end(walk, RETREAD_UNWIND_COMPLETE, frame->registers.values[PC], NULL);
    struct step step = { walk, frame };
    if (!value_by_rule(&step, rule->cfa, SP, &step.cfa))
        return false;
    step.caller.values[SP] = step.cfa;
    if (value_by_rule(&step, rule->fp, FP, &step.caller.values[FP]))
        step.caller.known = 1 << FP;
    return advances(&step, is_signal_frame) && value_by_rule(&step, rule->ra, PC, &step.caller.values[PC]) &&
           commit(&step, is_signal_frame, frame);
}

static bool evaluate(struct step *step, const struct rt_cfi *cfi, int32_t place, const uint64_t *cfa,
                     uint64_t *value)
{
    struct rt_cfi_frame frame = { get_register, load, step };
    enum rt_cfi_outcome outcome = rt_cfi_evaluate(rt_cfi_expression(cfi, place), &frame, cfa, value);

    if (outcome == RT_CFI_MALFORMED)
        rt_walk_end(step->walk, RETREAD_UNWIND_BAD_TABLE, cfi->frames.position + place,
                    "an expression in .eh_frame is malformed or does not end");
    return outcome == RT_CFI_EVALUATED;
}

static bool value_by_cfi(struct step *step, const struct rt_cfi_run *run, unsigned reg, uint64_t *value)
{
    struct rt_cfi_column column = run->row.columns[reg];

    *value = step->cfa + column.value;
    switch (column.kind) {
    case RT_CFI_CFA_PLUS: return true;
    case RT_CFI_AT_CFA: return load_saved(step, reg, *value, value);
    case RT_CFI_REGISTER: return get_register(step, column.value, value);
    case RT_CFI_EXPRESSION: return evaluate(step, run->cfi, column.value, &step->cfa, value);
    case RT_CFI_AT_EXPRESSION:
        return evaluate(step, run->cfi, column.value, &step->cfa, value) &&
               load_saved(step, reg, *value, value);
    default: break;
    }
    if (column.kind == RT_CFI_SAME && CALLEE_SAVED >> reg & 1)
        return get_register(step, reg, value);
    return reg == SP ||
           rt_walk_end(step->walk, RETREAD_UNWIND_NO_RULE, step->frame->registers.values[PC], NULL);
}

static bool cfa_by_cfi(struct step *step, const struct rt_cfi_run *run)
{
    const struct rt_cfi_row *row = &run->row;

    if (row->cfa.kind == RT_CFI_EXPRESSION)
        return evaluate(step, run->cfi, row->cfa.value, NULL, &step->cfa);
    if (row->cfa.kind != RT_CFI_REGISTER)
        return rt_walk_end(step->walk, RETREAD_UNWIND_NO_RULE, step->frame->registers.values[PC], NULL);
    if (!get_register(step, row->cfa.value, &step->cfa))
        return false;
    step->cfa += row->cfa_offset;
    return true;
}

bool rt_step_by_cfi(struct rt_unwind_walk *walk, const struct rt_cfi_run *run, struct rt_walk_frame *frame)
{
    bool is_signal_frame = run->function->flags & RETREAD_SFRAME_SIGNAL_FRAME;
    struct step step = { walk, frame };

    if (!cfa_by_cfi(&step, run))
        return false;
    for (unsigned reg = 0; reg < PC; reg++)
        if (reg != SP && value_by_cfi(&step, run, reg, &step.caller.values[reg]))
            step.caller.known |= 1U << reg;
    /* A function with a rule for the stack pointer, such as setcontext, may go on to any stack. */
    bool switches_stack = run->row.columns[SP].kind != RT_CFI_SAME;
    return value_by_cfi(&step, run, SP, &step.caller.values[SP]) &&
           advances(&step, is_signal_frame || switches_stack) &&
           value_by_cfi(&step, run, PC, &step.caller.values[PC]) && commit(&step, is_signal_frame, frame);
}
