/* From the rows of call frame information to SFrame's rules. */
#include "sframe/words.h"
#include "unwind/cfi.h"

#include <dwarf.h>

enum { PLT_ENTRY_SIZE = 16 };

/* Fits "register + offset" with at most one load, counting the one that `is_address` implies. */
static bool fit_expression(const struct rt_cfi *cfi, int32_t place, bool is_address,
                           struct retread_sframe_value *value)
{
    struct rt_reader code = rt_cfi_expression(cfi, place);
    uint8_t opcode = rt_read_u8(&code);
    uint64_t reg = opcode == DW_OP_bregx ? rt_read_uleb(&code) : (uint64_t)opcode - DW_OP_breg0;
    int64_t offset = rt_read_leb(&code, true);

    if (opcode != DW_OP_bregx && (opcode < DW_OP_breg0 || opcode > DW_OP_breg31))
        return false;
    if (rt_reader_left(&code) && (is_address || !(is_address = rt_read_u8(&code) == DW_OP_deref)))
        return false;
    *value = (struct retread_sframe_value){ is_address ? RETREAD_SFRAME_AT_REGISTER : RETREAD_SFRAME_REGISTER,
                                            reg, offset };
    return !code.failed && !rt_reader_left(&code) && value->reg == reg && value->offset == offset;
}

/* If the CFA is that of an x86-64 PLT, the offset in each entry from which a word has been pushed; else 0. */
static unsigned plt_push_end(const struct rt_cfi_run *run)
{
    enum { LIMIT_AT = 6 };
    uint8_t expected[] = { DW_OP_breg7, 8,        DW_OP_breg16, 0,         DW_OP_lit15, DW_OP_and,
                           DW_OP_lit0,  DW_OP_ge, DW_OP_lit3,   DW_OP_shl, DW_OP_plus };

    if (run->row.cfa.kind != RT_CFI_EXPRESSION || run->cfi->machine->id != RETREAD_SFRAME_X86_64)
        return 0;
    struct rt_reader code = rt_cfi_expression(run->cfi, run->row.cfa.value);
    if (code.size != sizeof expected)
        return 0;
    expected[LIMIT_AT] = code.bytes[LIMIT_AT];
    unsigned limit = code.bytes[LIMIT_AT] - DW_OP_lit0;
    return limit < PLT_ENTRY_SIZE && !memcmp(code.bytes, expected, sizeof expected) ? limit : 0;
}

static bool fit_cfa(const struct rt_cfi_run *run, uint64_t address, struct retread_sframe_value *value)
{
    const struct rt_cfi_row *row = &run->row;
    unsigned push_end = plt_push_end(run);

    if (push_end)
        *value = (struct retread_sframe_value){ RETREAD_SFRAME_REGISTER, run->cfi->machine->sp,
                                                address % PLT_ENTRY_SIZE < push_end ? 8 : 16 };
    else if (row->cfa.kind == RT_CFI_REGISTER)
        *value = (struct retread_sframe_value){ RETREAD_SFRAME_REGISTER, row->cfa.value, row->cfa_offset };
    else
        return row->cfa.kind == RT_CFI_EXPRESSION && fit_expression(run->cfi, row->cfa.value, false, value);
    return true;
}

static bool fit_column(const struct rt_cfi_run *run, int number, uint16_t own_register,
                       struct retread_sframe_value *value)
{
    struct rt_cfi_column column = run->row.columns[number];

    *value = (struct retread_sframe_value){ 0 };
    switch (column.kind) {
    case RT_CFI_SAME: return true;
    case RT_CFI_AT_CFA: *value = rt_sframe_at_cfa(column.value); return true;
    case RT_CFI_REGISTER:
        if (column.value != own_register)
            *value = (struct retread_sframe_value){ RETREAD_SFRAME_REGISTER, column.value };
        return true;
    case RT_CFI_AT_EXPRESSION:
    case RT_CFI_EXPRESSION:
        return fit_expression(run->cfi, column.value, column.kind == RT_CFI_AT_EXPRESSION, value);
    default: return false;
    }
}

/* SFrame derives the caller's stack pointer from the CFA. A signal frame's own rule for it says the same. */
static bool stack_pointer_follows(const struct rt_cfi_run *run, struct retread_sframe_value cfa)
{
    struct rt_cfi_column column = run->row.columns[RT_CFI_SP];
    struct retread_sframe_value sp;

    if (column.kind == RT_CFI_SAME || (column.kind == RT_CFI_CFA_PLUS && !column.value))
        return true;
    return fit_column(run, RT_CFI_SP, run->cfi->machine->sp, &sp) && rt_sframe_same_value(sp, cfa);
}

const char *rt_cfi_rule(const struct rt_cfi_run *run, uint64_t address, struct retread_sframe_rule *rule)
{
    const struct rt_sframe_machine *machine = run->cfi->machine;

    *rule = (struct retread_sframe_rule){ .flags = run->function->flags };
    if (run->row.columns[RT_CFI_RA].kind == RT_CFI_UNDEFINED) {
        rule->flags |= RETREAD_SFRAME_OUTERMOST;
        return NULL;
    }
    rule->flags |= run->row.ra_is_mangled ? RETREAD_SFRAME_MANGLED_RA : 0;
    if (!fit_cfa(run, address, &rule->cfa))
        return "the CFA is not a register plus an offset, with at most one load";
    if (!fit_column(run, RT_CFI_RA, machine->ra, &rule->ra) || (machine->fixed_ra && !rule->ra.kind))
        return "the return address is neither in a register nor saved at an offset from one";
    if (!fit_column(run, RT_CFI_FP, machine->fp, &rule->fp))
        return "the frame pointer is neither in a register nor saved at an offset from one";
    if (!stack_pointer_follows(run, rule->cfa))
        return "the caller's stack pointer is not the CFA";
    return NULL;
}

struct converter {
    struct retread_sframe *table;
    struct rt_cfi_run run;
    bool has_open_function; /* the table's last one, which the next plain row extends */
    struct retread_sframe_rule previous;
    bool out_of_memory;
};

static void begin_function(struct converter *converter, uint32_t repeat)
{
    const struct rt_cfi_run *run = &converter->run;
    struct retread_sframe_function function = { run->function->address + run->from, run->until - run->from,
                                                .repeat = repeat, .flags = run->function->flags };

    converter->out_of_memory |= !rt_table_add_function(converter->table, function);
    converter->has_open_function = !repeat;
}

static void add_row(struct converter *converter, uint32_t start, struct retread_sframe_rule rule)
{
    converter->out_of_memory = converter->out_of_memory || !rt_table_add_row(converter->table, start, rule);
    converter->previous = rule;
}

/* The entries of a PLT become a repeating function of their own. */
static const char *convert_row(struct converter *converter)
{
    const struct rt_cfi_run *run = &converter->run;
    struct retread_sframe *table = converter->table;
    uint64_t address = run->function->address + run->from;
    unsigned push_end = plt_push_end(run);
    struct retread_sframe_rule rule;

    const char *problem = rt_cfi_rule(run, address, &rule);
    if (problem)
        return problem;
    if (push_end) {
        if (address % PLT_ENTRY_SIZE)
            return "the entries of the PLT are not aligned";
        begin_function(converter, PLT_ENTRY_SIZE);
        add_row(converter, 0, rule);
        rt_cfi_rule(run, address + push_end, &rule);
        add_row(converter, push_end, rule);
    } else if (!converter->has_open_function) {
        begin_function(converter, 0);
        add_row(converter, 0, rule);
    } else {
        struct retread_sframe_function *function = &table->functions.items[table->functions.count - 1].public;
        function->size += run->until - run->from;
        if (memcmp(&rule, &converter->previous, sizeof rule) != 0)
            add_row(converter, address - function->address, rule);
    }
    return NULL;
}

static struct rt_cfi_problem convert_function(struct converter *converter, const struct rt_cfi *cfi,
                                              const struct rt_cfi_function *function)
{
    const char *cause = function->size > UINT32_MAX ? "it is larger than 4 GB" : NULL;

    converter->has_open_function = false;
    rt_cfi_start(&converter->run, cfi, function);
    while (!cause && !converter->out_of_memory && rt_cfi_next_row(&converter->run))
        cause = convert_row(converter);
    return cause ? (struct rt_cfi_problem){ cause, cfi->frames.position + function->entry }
                 : converter->run.problem;
}

bool rt_cfi_convert(const struct rt_cfi *cfi, const struct rt_cfi *except, struct retread_sframe *table)
{
    struct converter converter = { table };
    struct rt_cfi_function function;
    struct rt_cfi_problem problem;

    for (uint64_t cursor = 0; rt_cfi_next_function(cfi, &cursor, &function, &problem);) {
        size_t count = table->functions.count;

        if (!problem.cause && except &&
            rt_cfi_find_function(except, function.address, &(struct rt_cfi_function){ 0 },
                                 &(struct rt_cfi_problem){ 0 }))
            continue;
        if (!problem.cause)
            problem = convert_function(&converter, cfi, &function);
        if (converter.out_of_memory)
            return false;
        if (!problem.cause)
            continue;
        rt_table_truncate(table, count);
        if (!RT_PUSH(&table->omissions,
                     (struct retread_sframe_omission){ function.address, function.size, problem.position,
                                                       problem.cause, problem.damaged }))
            return false;
    }
    return true;
}
