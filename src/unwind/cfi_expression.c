/* Evaluating the DWARF expressions of call frame information. */
#include "unwind/cfi.h"

#include <dwarf.h>

/* An expression can loop. Real ones have about ten operations. */
enum { DEEPEST_STACK = 32, MOST_OPERATIONS = 256 };

struct evaluation {
    struct rt_reader code;
    const struct rt_cfi_frame *frame;
    enum rt_cfi_outcome outcome;
    size_t depth;
    uint64_t stack[DEEPEST_STACK];
};

struct rt_reader rt_cfi_expression(const struct rt_cfi *cfi, int32_t place)
{
    struct rt_reader reader = rt_cfi_reader(cfi, place, cfi->frames.size);
    uint64_t size = rt_read_uleb(&reader);
    return (struct rt_reader){ reader.bytes + reader.position, size, 0, cfi->big_endian };
}

static void push(struct evaluation *state, uint64_t value)
{
    if (state->depth == DEEPEST_STACK)
        state->outcome = RT_CFI_MALFORMED;
    else
        state->stack[state->depth++] = value;
}

static uint64_t peek(struct evaluation *state, size_t below_top)
{
    if (below_top < state->depth)
        return state->stack[state->depth - 1 - below_top];
    state->outcome = RT_CFI_MALFORMED;
    return 0;
}

static uint64_t pop(struct evaluation *state)
{
    uint64_t value = peek(state, 0);
    state->depth -= state->depth > 0;
    return value;
}

static void push_register(struct evaluation *state, uint64_t reg)
{
    uint64_t value = 0;
    if (!state->frame->get_register(state->frame->context, reg, &value))
        state->outcome = RT_CFI_LACKS_VALUE;
    push(state, value + rt_read_leb(&state->code, true));
}

static void dereference(struct evaluation *state, unsigned size)
{
    uint64_t address = pop(state), value = 0;
    if (size < 1 || size > sizeof value || state->outcome)
        state->outcome = RT_CFI_MALFORMED;
    else if (!state->frame->load(state->frame->context, address, &value))
        state->outcome = RT_CFI_LACKS_VALUE;
    push(state, rt_load(&value, RT_MIN((size_t)size, sizeof value)));
}

/* Moves the top of the stack below the next `count` values. */
static void sink(struct evaluation *state, size_t count)
{
    uint64_t top = peek(state, 0);
    peek(state, count);
    if (state->outcome)
        return;
    uint64_t *lowest = &state->stack[state->depth - 1 - count];
    memmove(lowest + 1, lowest, count * sizeof *lowest);
    *lowest = top;
}

static void branch(struct evaluation *state, bool is_taken)
{
    int64_t distance = rt_read_signed(&state->code, 2);
    if (is_taken)
        rt_reader_seek(&state->code, state->code.position + distance);
}

static uint64_t combine(struct evaluation *state, uint8_t opcode)
{
    uint64_t b = pop(state), a = pop(state);
    int order = RT_ORDER((int64_t)a, (int64_t)b);

    if (!b && (opcode == DW_OP_div || opcode == DW_OP_mod))
        opcode = 0;
    switch (opcode) {
    case DW_OP_and: return a & b;
    case DW_OP_or: return a | b;
    case DW_OP_xor: return a ^ b;
    case DW_OP_plus: return a + b;
    case DW_OP_minus: return a - b;
    case DW_OP_mul: return a * b;
    case DW_OP_div: return b == UINT64_MAX ? -a : (uint64_t)((int64_t)a / (int64_t)b);
    case DW_OP_mod: return a % b;
    case DW_OP_shl: return b < 64 ? a << b : 0;
    case DW_OP_shr: return b < 64 ? a >> b : 0;
    case DW_OP_shra: return (int64_t)a >> RT_MIN(b, (uint64_t)63);
    case DW_OP_eq: return order == 0;
    case DW_OP_ne: return order != 0;
    case DW_OP_lt: return order < 0;
    case DW_OP_le: return order <= 0;
    case DW_OP_gt: return order > 0;
    case DW_OP_ge: return order >= 0;
    default: state->outcome = RT_CFI_MALFORMED; return 0;
    }
}

static void execute(struct evaluation *state, uint8_t opcode)
{
    struct rt_reader *code = &state->code;

    switch (opcode) {
    case DW_OP_lit0 ... DW_OP_lit31: push(state, opcode - DW_OP_lit0); break;
    case DW_OP_const1u ... DW_OP_const8s: {
        size_t size = (size_t)1 << (opcode - DW_OP_const1u) / 2;
        bool is_signed = (opcode - DW_OP_const1u) % 2;
        push(state, is_signed ? (uint64_t)rt_read_signed(code, size) : rt_read_unsigned(code, size));
        break;
    }
    case DW_OP_constu:
    case DW_OP_consts: push(state, rt_read_leb(code, opcode == DW_OP_consts)); break;
    case DW_OP_breg0 ... DW_OP_breg31: push_register(state, opcode - DW_OP_breg0); break;
    case DW_OP_bregx: push_register(state, rt_read_uleb(code)); break;
    case DW_OP_deref: dereference(state, sizeof(uint64_t)); break;
    case DW_OP_deref_size: dereference(state, rt_read_u8(code)); break;
    case DW_OP_dup: push(state, peek(state, 0)); break;
    case DW_OP_over: push(state, peek(state, 1)); break;
    case DW_OP_pick: push(state, peek(state, rt_read_u8(code))); break;
    case DW_OP_drop: pop(state); break;
    case DW_OP_swap: sink(state, 1); break;
    case DW_OP_rot: sink(state, 2); break;
    case DW_OP_abs: push(state, (int64_t)peek(state, 0) < 0 ? -pop(state) : pop(state)); break;
    case DW_OP_neg: push(state, -pop(state)); break;
    case DW_OP_not: push(state, ~pop(state)); break;
    case DW_OP_plus_uconst: push(state, pop(state) + rt_read_uleb(code)); break;
    case DW_OP_skip: branch(state, true); break;
    case DW_OP_bra: branch(state, pop(state)); break;
    case DW_OP_nop: break;
    default: push(state, combine(state, opcode));
    }
}

enum rt_cfi_outcome rt_cfi_evaluate(struct rt_reader expression, const struct rt_cfi_frame *frame,
                                    const uint64_t *cfa, uint64_t *result)
{
    struct evaluation state = { expression, frame };

    if (cfa)
        push(&state, *cfa);
    for (unsigned done = 0; rt_reader_left(&state.code) && !state.outcome; done++) {
        execute(&state, rt_read_u8(&state.code));
        if (state.code.failed || done == MOST_OPERATIONS)
            return RT_CFI_MALFORMED;
    }
    if (!state.outcome)
        *result = pop(&state);
    return state.outcome;
}
