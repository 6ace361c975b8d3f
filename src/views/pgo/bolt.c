/*
 * BOLT's pre-aggregated profile: a "B" line for each taken branch, and an "F" line for each range of code
 * that ran without one. From the ranges, BOLT counts how often each of its basic blocks fell through to the
 * next.
 */
#include "views/pgo/pgo.h"

static void write_address(const struct retread_pgo *pgo, struct rt_writer *writer, uint64_t address)
{
    rt_write_char(writer, ' ');
    if (address == RT_PGO_OUTSIDE)
        rt_write_string(writer, "X:0");
    else
        rt_write_hex(writer, address - pgo->base);
}

static void write_record(const struct retread_pgo *pgo, struct rt_writer *writer, char kind,
                         struct rt_pgo_edge edge)
{
    if (!edge.runs)
        return;
    rt_write_char(writer, kind);
    write_address(pgo, writer, edge.from);
    write_address(pgo, writer, edge.to);
    /* A trace does not say which branches were mispredicted. */
    rt_write_format(writer, kind == 'B' ? " %lu 0\n" : " %lu\n", edge.runs);
}

static bool is_call(const struct rt_pgo_instruction *instruction)
{
    return instruction->branch == RETREAD_BRANCH_CALL ||
           instruction->branch == RETREAD_BRANCH_INDIRECT_CALL ||
           instruction->branch == RETREAD_BRANCH_FAR_CALL;
}

/* How often control went on to the next instruction. A call need not return, so the next one's count bounds
 * it. */
static uint64_t falls(const struct rt_pgo_instruction *instruction, uint64_t jumps_to_next)
{
    const struct rt_pgo_instruction *next = instruction + 1;
    uint64_t arrivals = next->runs - RT_MIN(next->runs, jumps_to_next);

    if (instruction->address + instruction->length != next->address ||
        next->flags & (RT_PGO_ENTRY | RT_PGO_STUB) || instruction->flags & RT_PGO_STUB)
        return 0;
    if (instruction->branch == RETREAD_BRANCH_CONDITIONAL)
        return RT_MIN(instruction->runs - instruction->taken, arrivals);
    return is_call(instruction) || instruction->branch == RETREAD_BRANCH_NONE ||
                   instruction->branch == RETREAD_BRANCH_CALL_NEXT
               ? RT_MIN(instruction->runs, arrivals)
               : 0;
}

static void add_arrivals(const struct retread_pgo *pgo, uint64_t *arrivals, uint64_t address, uint64_t runs)
{
    const struct rt_pgo_instruction *target = runs ? rt_pgo_instruction_at(pgo, address) : NULL;

    if (target)
        arrivals[target - pgo->instructions.items] += runs;
}

/* One range for each stretch of instructions through which the same number fell. */
static void write_ranges(const struct retread_pgo *pgo, struct rt_writer *writer)
{
    const struct rt_pgo_instruction *all = pgo->instructions.items;
    RT_AUTO_FREE uint64_t *arrivals = calloc(pgo->instructions.count, sizeof *arrivals);
    struct rt_pgo_edge range = { 0 };

    if (!rt_writer_require(writer, arrivals))
        return;
    RT_EACH (instruction, &pgo->instructions)
        add_arrivals(pgo, arrivals, rt_pgo_target(instruction), rt_pgo_jumps(instruction));
    RT_EACH (edge, &pgo->edges)
        add_arrivals(pgo, arrivals, edge->to, edge->runs);
    for (size_t i = 0; i + 1 < pgo->instructions.count; i++) {
        uint64_t runs = falls(&all[i], arrivals[i + 1]);
        if (runs != range.runs) {
            write_record(pgo, writer, 'F', range);
            range = (struct rt_pgo_edge){ all[i].address, .runs = runs };
        }
        range.to = all[i + 1].address;
    }
    write_record(pgo, writer, 'F', range);
}

void rt_write_bolt(const struct retread_pgo *pgo, struct rt_writer *writer)
{
    RT_EACH (instruction, &pgo->instructions)
        if (!(instruction->flags & RT_PGO_STUB))
            write_record(pgo, writer, 'B',
                         (struct rt_pgo_edge){ instruction->address, rt_pgo_target(instruction),
                                               rt_pgo_jumps(instruction) });
    RT_EACH (edge, &pgo->edges) {
        const struct rt_pgo_instruction *source = rt_pgo_instruction_at(pgo, edge->from);
        struct rt_pgo_edge branch = *edge;
        /* A library may call its own functions through its PLT. */
        if (source && source->flags & RT_PGO_STUB)
            branch.from = RT_PGO_OUTSIDE;

        const struct rt_pgo_instruction *target = rt_pgo_instruction_at(pgo, edge->to);
        if (branch.from != RT_PGO_OUTSIDE || (target && !(target->flags & RT_PGO_STUB)))
            write_record(pgo, writer, 'B', branch);
    }
    write_ranges(pgo, writer);
}
