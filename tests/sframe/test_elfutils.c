/* Stock programs convert, and each converted row is what elfutils reads in their .eh_frame. */
#include "base/util.h"
#include "tables.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <glob.h>

enum { RA = 16 };

/* Each register has a value of its own, and so has each word of memory. */
static uint64_t register_value(uint64_t reg, uint64_t pc)
{
    return reg == RA ? pc : rt_hash(reg + 1);
}

static uint64_t memory_value(uint64_t address)
{
    return rt_hash(address ^ address >> 31);
}

static uint64_t our_value(struct retread_sframe_value value, unsigned reg, uint64_t pc, uint64_t cfa)
{
    switch (value.kind) {
    case RETREAD_SFRAME_NOT_SAVED: return register_value(reg, pc);
    case RETREAD_SFRAME_AT_CFA: return memory_value(cfa + value.offset);
    case RETREAD_SFRAME_REGISTER: return register_value(value.reg, pc) + value.offset;
    default: return memory_value(register_value(value.reg, pc) + value.offset);
    }
}

static uint64_t their_value(const Dwarf_Op *op, size_t count, bool is_location, uint64_t pc, uint64_t cfa)
{
    uint64_t stack[16] = { 0 }, *top = stack;

    assert_in_range(count, 1, RT_COUNT(stack) - 1);
    for (; count--; op++) {
        switch (op->atom) {
        case DW_OP_call_frame_cfa: *++top = cfa; break;
        case DW_OP_bregx: *++top = register_value(op->number, pc) + op->number2; break;
        case DW_OP_breg0 ... DW_OP_breg31:
            *++top = register_value(op->atom - DW_OP_breg0, pc) + op->number;
            break;
        case DW_OP_lit0 ... DW_OP_lit31: *++top = op->atom - DW_OP_lit0; break;
        case DW_OP_regx: return register_value(op->number, pc);
        case DW_OP_stack_value: return *top;
        case DW_OP_deref: *top = memory_value(*top); break;
        case DW_OP_plus_uconst: *top += op->number; break;
        case DW_OP_plus: top--, *top += top[1]; break;
        case DW_OP_and: top--, *top &= top[1]; break;
        case DW_OP_shl: top--, *top <<= top[1]; break;
        case DW_OP_ge: top--, *top = *top >= top[1]; break;
        default: fail_msg("operation 0x%x at 0x%lx should not have converted", op->atom, pc);
        }
    }
    return is_location ? memory_value(*top) : *top;
}

static void check_register(Dwarf_Frame *frame, unsigned reg, struct retread_sframe_value value, uint64_t pc,
                           uint64_t cfa)
{
    Dwarf_Op room[3], *ops;
    size_t count;

    assert_int_equal(dwarf_frame_register(frame, reg, room, &ops, &count), 0);
    assert_true(count || !ops); /* not undefined */
    uint64_t theirs = count ? their_value(ops, count, true, pc, cfa) : register_value(reg, pc);
    if (our_value(value, reg, pc, cfa) != theirs)
        fail_msg("register %u differs at 0x%lx", reg, pc);
}

/* Returns the end of elfutils' row. */
static uint64_t check_address(Dwarf_CFI *cfi, const struct retread_sframe_rule *rule, uint64_t pc)
{
    RT_AUTO_FREE Dwarf_Frame *frame = NULL;
    Dwarf_Op room[3], *ops;
    Dwarf_Addr end;
    size_t count;
    bool is_signal_frame;

    assert_non_null(rule);
    assert_int_equal(dwarf_cfi_addrframe(cfi, pc, &frame), 0);
    assert_int_equal(dwarf_frame_info(frame, NULL, &end, &is_signal_frame), RA);
    assert_int_equal(is_signal_frame, !!(rule->flags & RETREAD_SFRAME_SIGNAL_FRAME));
    if (rule->flags & RETREAD_SFRAME_OUTERMOST) {
        assert_int_equal(dwarf_frame_register(frame, RA, room, &ops, &count), 0);
        assert_true(!count && ops);
        return end;
    }
    assert_int_equal(dwarf_frame_cfa(frame, &ops, &count), 0);
    uint64_t cfa = their_value(ops, count, false, pc, 0);
    if (our_value(rule->cfa, SP, pc, 0) != cfa)
        fail_msg("the CFA differs at 0x%lx", pc);
    check_register(frame, FP, rule->fp, pc, cfa);
    check_register(frame, RA, rule->ra, pc, cfa);
    return end;
}

/* Looks wherever either side starts a row, and at every byte of a PLT. */
static void check_function(Dwarf_CFI *cfi, const struct retread_sframe *table, size_t index)
{
    const struct retread_sframe_function *function = retread_sframe_function(table, index);
    struct retread_sframe_row row;
    size_t next_row = 0;

    for (uint64_t offset = 0; offset < function->size;) {
        uint64_t pc = function->address + offset;
        uint64_t end = check_address(cfi, retread_sframe_lookup(table, pc), pc) - function->address;

        assert_true(end > offset);
        while (retread_sframe_row(table, index, next_row, &row) && row.start <= offset)
            next_row++;
        offset = function->repeat ? offset + 1 : row.start > offset ? RT_MIN(end, (uint64_t)row.start) : end;
    }
}

/* Goes by way of the bytes of version 3, so that the writer and the reader are checked too. */
static struct retread_sframe *convert(const char *path)
{
    struct retread_sframe_options options = { sizeof options, .source = RETREAD_SFRAME_FROM_EH_FRAME };
    struct retread_sframe_format format = { sizeof format, 0, 3, RETREAD_SFRAME_X86_64 };
    const struct retread_sframe_function *function;
    struct retread_sframe_writer *writer;
    struct retread_sframe *table;
    const uint8_t *bytes;
    size_t count = 0, omitted = 0, size;

    assert_ok(retread_sframe_open(path, &options, &table, &error));
    assert_ok(retread_sframe_writer_create(&format, &writer, &error));
    for (; (function = retread_sframe_function(table, count)); count++) {
        RT_AUTO_FREE struct retread_sframe_row *rows = calloc(function->row_count, sizeof *rows);
        for (size_t i = 0; i < function->row_count; i++)
            retread_sframe_row(table, count, i, &rows[i]);
        assert_ok(retread_sframe_writer_add(writer, function, rows, &error));
    }
    while (retread_sframe_omission(table, omitted))
        omitted++;
    print_message("%s: %zu of %zu functions convert\n", path, count, count + omitted);
    assert_true(count > 1000 && omitted * 1000 <= (count + omitted) * 5);
    retread_sframe_close(table);

    assert_ok(retread_sframe_writer_finish(writer, &bytes, &size, &error));
    table = read_table(bytes, size, 0);
    retread_sframe_writer_destroy(writer);
    return table;
}

static void agrees_with_elfutils(void **pattern)
{
    glob_t paths;

    assert_int_equal(glob(*pattern, 0, NULL, &paths), 0);
    struct retread_sframe *table = convert(paths.gl_pathv[0]);
    RT_AUTO_CLOSE int fd = open(paths.gl_pathv[0], O_RDONLY);
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    Dwarf_CFI *cfi = dwarf_getcfi_elf(elf);

    assert_non_null(cfi);
    for (size_t i = 0; retread_sframe_function(table, i); i++)
        check_function(cfi, table, i);
    dwarf_cfi_end(cfi);
    elf_end(elf);
    retread_sframe_close(table);
    globfree(&paths);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(agrees_with_elfutils, "/lib/x86_64-linux-gnu/libc.so.6"),
        cmocka_unit_test_prestate(agrees_with_elfutils, "/usr/bin/python3"),
        cmocka_unit_test_prestate(agrees_with_elfutils, "/usr/lib*/gcc/x86_64-linux-gnu/*/cc1"),
    };
    elf_version(EV_CURRENT);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
