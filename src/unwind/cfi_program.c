/* Running a function's call frame instructions, one row at a time. */
#include "unwind/cfi.h"

#include <dwarf.h>

/* The three most common instructions hold their first operand in the low bits of the opcode. */
enum { SHORT_OPCODE = 0xc0, SHORT_OPERAND = 0x3f };

static void refuse(struct rt_cfi_run *run, const char *cause, bool damaged)
{
    if (!run->problem.cause)
        run->problem = (struct rt_cfi_problem){ cause, 0, damaged };
}

static uint64_t read_unsigned(struct rt_cfi_run *run)
{
    return rt_read_uleb(&run->program);
}

static int32_t scale(struct rt_cfi_run *run, int64_t value, int64_t factor)
{
    int32_t product;
    if (__builtin_mul_overflow(value, factor, &product))
        refuse(run, "an offset does not fit in 32 bits", false);
    return product;
}

static int32_t read_offset(struct rt_cfi_run *run, bool is_signed)
{
    return scale(run, rt_read_leb(&run->program, is_signed), run->function->data_factor);
}

static int32_t read_register(struct rt_cfi_run *run)
{
    uint64_t reg = read_unsigned(run);
    if (reg > UINT16_MAX)
        refuse(run, "a call frame instruction names a register that does not exist", true);
    return (uint16_t)reg;
}

/* Steps over an expression, and gives its place. */
static int32_t read_expression(struct rt_cfi_run *run)
{
    int32_t place = scale(run, run->program.position, 1);
    rt_read_bytes(&run->program, read_unsigned(run));
    return place;
}

/* -1 for a register that is of no interest. */
static int column_of(const struct rt_cfi_run *run, uint64_t reg)
{
    const struct rt_sframe_machine *machine = run->cfi->machine;

    if (machine->id == RETREAD_SFRAME_X86_64)
        return reg < RT_CFI_COLUMNS ? (int)reg : -1;
    /* s390x code saves the stack pointer with the others, although the CFA gives it too. */
    if (reg == machine->sp && machine->id != RETREAD_SFRAME_S390X)
        return RT_CFI_SP;
    return reg == machine->fp ? RT_CFI_FP : reg == machine->ra ? RT_CFI_RA : -1;
}

static void set_column(struct rt_cfi_run *run, uint64_t reg, enum rt_cfi_kind kind, int32_t value)
{
    int column = column_of(run, reg);
    if (column >= 0)
        run->row.columns[column] = (struct rt_cfi_column){ kind, value };
}

static void restore_column(struct rt_cfi_run *run, uint64_t reg)
{
    int column = column_of(run, reg);
    if (column >= 0)
        run->row.columns[column] = run->initial.columns[column];
}

static bool change_column(struct rt_cfi_run *run, uint8_t opcode)
{
    uint64_t reg = read_unsigned(run);

    switch (opcode) {
    case DW_CFA_restore_extended: restore_column(run, reg); break;
    case DW_CFA_undefined: set_column(run, reg, RT_CFI_UNDEFINED, 0); break;
    case DW_CFA_same_value: set_column(run, reg, RT_CFI_SAME, 0); break;
    case DW_CFA_register: set_column(run, reg, RT_CFI_REGISTER, read_register(run)); break;
    case DW_CFA_offset_extended: set_column(run, reg, RT_CFI_AT_CFA, read_offset(run, false)); break;
    case DW_CFA_offset_extended_sf: set_column(run, reg, RT_CFI_AT_CFA, read_offset(run, true)); break;
    case DW_CFA_GNU_negative_offset_extended:
        set_column(run, reg, RT_CFI_AT_CFA, scale(run, read_offset(run, false), -1));
        break;
    case DW_CFA_val_offset: set_column(run, reg, RT_CFI_CFA_PLUS, read_offset(run, false)); break;
    case DW_CFA_val_offset_sf: set_column(run, reg, RT_CFI_CFA_PLUS, read_offset(run, true)); break;
    case DW_CFA_expression: set_column(run, reg, RT_CFI_AT_EXPRESSION, read_expression(run)); break;
    case DW_CFA_val_expression: set_column(run, reg, RT_CFI_EXPRESSION, read_expression(run)); break;
    default: return false;
    }
    return true;
}

static bool change_cfa(struct rt_cfi_run *run, uint8_t opcode)
{
    struct rt_cfi_row *row = &run->row;

    if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_sf || opcode == DW_CFA_def_cfa_register)
        row->cfa = (struct rt_cfi_column){ RT_CFI_REGISTER, read_register(run) };
    switch (opcode) {
    case DW_CFA_def_cfa_register: break;
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_offset: row->cfa_offset = scale(run, read_unsigned(run), 1); break;
    case DW_CFA_def_cfa_sf:
    case DW_CFA_def_cfa_offset_sf: row->cfa_offset = read_offset(run, true); break;
    case DW_CFA_def_cfa_expression:
        row->cfa = (struct rt_cfi_column){ RT_CFI_EXPRESSION, read_expression(run) };
        break;
    default: return false;
    }
    return true;
}

static void remember(struct rt_cfi_run *run)
{
    if (run->depth == RT_CFI_MOST_REMEMBERED)
        refuse(run, "it remembers more than 16 states at once", false);
    else
        run->remembered[run->depth++] = run->row;
}

static void recall(struct rt_cfi_run *run)
{
    if (!run->depth)
        refuse(run, "a call frame instruction restores a state that was not remembered", true);
    else
        run->row = run->remembered[--run->depth];
}

static void advance(struct rt_cfi_run *run, uint64_t steps)
{
    uint64_t distance;
    if (__builtin_mul_overflow(steps, run->function->code_factor, &distance) ||
        __builtin_add_overflow(run->until, distance, &run->until))
        run->until = UINT64_MAX;
}

static void set_location(struct rt_cfi_run *run)
{
    const struct rt_cfi_function *function = run->function;
    uint64_t address =
        rt_cfi_read_pointer(&run->program, function->pointer_encoding, run->cfi->frames.address);

    if (address < function->address + run->until)
        refuse(run, "a call frame instruction moves backwards", true);
    run->until = address - function->address;
}

static void execute(struct rt_cfi_run *run, uint8_t opcode)
{
    uint8_t operand = opcode & SHORT_OPERAND;

    switch (opcode & SHORT_OPCODE ?: opcode) {
    case DW_CFA_advance_loc: advance(run, operand); break;
    case DW_CFA_offset: set_column(run, operand, RT_CFI_AT_CFA, read_offset(run, false)); break;
    case DW_CFA_restore: restore_column(run, operand); break;
    case DW_CFA_nop: break;
    case DW_CFA_set_loc: set_location(run); break;
    case DW_CFA_advance_loc1: advance(run, rt_read_u8(&run->program)); break;
    case DW_CFA_advance_loc2: advance(run, rt_read_u16(&run->program)); break;
    case DW_CFA_advance_loc4: advance(run, rt_read_u32(&run->program)); break;
    case DW_CFA_remember_state: remember(run); break;
    case DW_CFA_restore_state: recall(run); break;
    case DW_CFA_GNU_args_size: read_unsigned(run); break;
    default:
        if (opcode == DW_CFA_AARCH64_negate_ra_state && run->cfi->machine->id == RETREAD_SFRAME_AARCH64)
            run->row.ra_is_mangled = !run->row.ra_is_mangled;
        else if (!change_cfa(run, opcode) && !change_column(run, opcode))
            refuse(run, "it uses a call frame instruction that SFrame has no counterpart of", false);
    }
}

/* Executes instructions until the location moves. False at a problem. */
static bool execute_row(struct rt_cfi_run *run)
{
    while (run->until == run->from && rt_reader_left(&run->program)) {
        uint64_t position = run->cfi->frames.position + run->program.position;

        execute(run, rt_read_u8(&run->program));
        if (run->program.failed)
            refuse(run, "a call frame instruction is cut short", true);
        if (run->problem.cause) {
            run->problem.position = position;
            return false;
        }
    }
    return true;
}

void rt_cfi_start(struct rt_cfi_run *run, const struct rt_cfi *cfi, const struct rt_cfi_function *function)
{
    memset(run, 0, offsetof(struct rt_cfi_run, remembered));
    run->cfi = cfi;
    run->function = function;
    run->program = rt_cfi_reader(cfi, function->common_program, function->common_end);
    if (!execute_row(run))
        return;
    if (run->until || function->ra_column != cfi->machine->ra)
        run->problem = (struct rt_cfi_problem){ run->until ? "its common entry has more than one row"
                                                           : "it returns through an unusual register",
                                                cfi->frames.position + function->entry };
    run->initial = run->row;
    run->program = rt_cfi_reader(cfi, function->program, function->end);
}

bool rt_cfi_next_row(struct rt_cfi_run *run)
{
    run->from = run->until;
    if (run->problem.cause || run->from >= run->function->size || !execute_row(run))
        return false;
    if (run->until == run->from || run->until > run->function->size)
        run->until = run->function->size;
    return true;
}
