/* Walks over made-up stacks, in a program that has nothing but an .sframe segment. */
#include "base/util.h"
#include "tables.h"

#include <retread/unwind.h>

#include <elf.h>

/* The file is loaded at BASE, and its link addresses are its offsets plus LINKED. */
enum { BASE = 0x7000000, LINKED = 0x400000, STACK = 0x10000, PID = 1 };
enum {
    START = 0x100,
    MAIN = 0x110,
    ENDS_IN_CALL = 0x120,
    AFTER_IT = 0x130,
    REALIGNED = 0x140,
    STUCK = 0x150,
    TRAMPOLINE = 0x160,
    NEEDS_R10 = 0x170,
    UNCOVERED = 0x180,
    PLT = 0x200,
};

/* clang-format off */
#define FUNCTION(offset, flags, ...) { { LINKED + (offset), 16, 1, 0, flags }, { { 0, __VA_ARGS__ } } }
#define AT(reg, offset) { RETREAD_SFRAME_AT_REGISTER, reg, offset }
/* clang-format on */

static const struct test_function functions[] = {
    FUNCTION(START, 0, { .flags = RETREAD_SFRAME_OUTERMOST }),
    FUNCTION(MAIN, 0, FRAMED(FP, 16)),
    FUNCTION(ENDS_IN_CALL, 0, LEAF(SP, 16)),
    FUNCTION(AFTER_IT, 0, LEAF(SP, 8)),
    FUNCTION(REALIGNED, 0, { AT(FP, -8), AT(FP, 0), AT_CFA(-8) }),
    FUNCTION(STUCK, 0, { .cfa = { RETREAD_SFRAME_REGISTER, SP, 0 }, .ra = AT_CFA(0) }),
    FUNCTION(TRAMPOLINE, RETREAD_SFRAME_SIGNAL_FRAME, { AT(SP, 0), AT(SP, 8), AT(SP, 16) }),
    FUNCTION(NEEDS_R10, 0, LEAF(10, 0)),
    { { LINKED + PLT, 128, 2, .repeat = 16 }, { { 0, LEAF(SP, 8) }, { 11, LEAF(SP, 16) } } },
};

static struct program {
    Elf64_Ehdr header;
    Elf64_Phdr segments[2];
    uint8_t code[1024];
    struct test_table table;
} program;

static struct retread_image *image;
static struct retread_unwinder *unwinder;

static void make_program(void)
{
    size_t table_at = offsetof(struct program, table);

    program = (struct program){
        .header = { { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
                    ET_DYN,
                    EM_X86_64,
                    EV_CURRENT,
                    .e_phoff = sizeof(Elf64_Ehdr),
                    .e_phentsize = sizeof(Elf64_Phdr),
                    .e_phnum = 2 },
        .table = write_table((struct retread_sframe_format){ .address = LINKED + table_at, .version = 3 },
                             functions, RT_COUNT(functions)),
    };
    program.segments[0] =
        (Elf64_Phdr){ PT_LOAD, PF_R | PF_X, 0, LINKED, LINKED, sizeof program, sizeof program };
    program.segments[1] =
        (Elf64_Phdr){ 0x6474e554, PF_R, table_at, LINKED + table_at, .p_filesz = program.table.size };
}

static void map(const char *path, uint64_t start)
{
    struct retread_mapping mapping = { start, start + sizeof program };

    assert_ok(retread_image_binary(image, path, NULL, 0, &mapping.binary, &error));
    assert_ok(retread_image_map(image, PID, 0, &mapping, &error));
}

/* The program is at BASE, a missing file at twice that, and a damaged copy at three times. */
static int load(void **state)
{
    (void)state;
    assert_ok(retread_image_create(NULL, &image, &error));
    make_program();
    map(test_file("program", &program, sizeof program), BASE);
    map(test_path("missing"), 2 * BASE);
    program.table.bytes[28 + 16 + 15] = 0x7f;
    map(test_file("damaged", &program, sizeof program), 3 * BASE);
    assert_ok(retread_unwinder_create(image, &unwinder, &error));
    return 0;
}

static int unload(void **state)
{
    (void)state;
    retread_unwinder_destroy(unwinder);
    retread_image_destroy(image);
    return 0;
}

/* Walks twice, because the second walk takes its rules from the cache. */
static struct retread_unwind_stack walk(uint64_t pc, uint64_t fp, const uint64_t *words, size_t size)
{
    struct retread_unwind_registers registers = { { [FP] = fp, [SP] = STACK, [RETREAD_UNWIND_RIP] = pc },
                                                  1 << FP | 1 << SP | 1 << RETREAD_UNWIND_RIP };
    uint64_t view = retread_image_view(image, PID, 0).id;
    struct retread_unwind_stack first, second;

    assert_ok(retread_unwind(unwinder, view, &registers, words, size, &first, &error));
    assert_ok(retread_unwind(unwinder, view, &registers, words, size, &second, &error));
    assert_int_equal(first.count, second.count);
    assert_int_equal(first.end.reason, second.end.reason);
    assert_int_equal(first.end.position, second.end.position);
    return second;
}

#define WALK(pc, fp, ...) walk(pc, fp, (uint64_t[]){ __VA_ARGS__ }, sizeof((uint64_t[]){ __VA_ARGS__ }))

static void assert_end(struct retread_unwind_stack stack, size_t count, enum retread_unwind_reason reason,
                       uint64_t position)
{
    assert_int_equal(stack.end.reason, reason);
    assert_int_equal(stack.count, count);
    assert_int_equal(stack.end.position, position);
    assert_non_null(stack.end.cause);
}

static void assert_complete(struct retread_unwind_stack stack, size_t count)
{
    assert_end(stack, count, RETREAD_UNWIND_COMPLETE, BASE + START + 5);
}

static void a_return_address_is_looked_up_one_byte_back(void **state)
{
    (void)state;
    struct retread_unwind_stack stack = WALK(BASE + AFTER_IT, 0, BASE + AFTER_IT, 1, BASE + START + 5);

    assert_complete(stack, 3);
    assert_false(stack.frames[0].is_return);
    assert_true(stack.frames[1].is_return);
    assert_int_equal(stack.frames[1].stack_pointer, STACK + 8);
    assert_int_equal(stack.frames[2].stack_pointer, STACK + 24);
    assert_int_equal(stack.frames[2].mapping->start, BASE);
}

static void a_plt_entry_is_crossed(void **state)
{
    (void)state;
    assert_complete(WALK(BASE + PLT + 4 * 16 + 6, 0, BASE + START + 5), 2);
    assert_complete(WALK(BASE + PLT + 4 * 16 + 12, 0, 4, BASE + START + 5), 2);
}

static void a_realigned_frame_loads_its_cfa(void **state)
{
    (void)state;
    assert_complete(WALK(BASE + REALIGNED, STACK + 8, STACK + 40, STACK + 48, 1, 1, BASE + MAIN + 5, 1, 0,
                         BASE + START + 5),
                    3);
}

static void the_frame_after_a_signal_frame_is_exact(void **state)
{
    (void)state;
    struct retread_unwind_stack stack =
        WALK(BASE + AFTER_IT, 0, BASE + TRAMPOLINE + 1, STACK + 32, 0, BASE + AFTER_IT, BASE + START + 5);

    assert_complete(stack, 4);
    assert_false(stack.frames[2].is_return);
}

static void a_popped_frame_pointer_is_taken_from_its_register(void **state)
{
    (void)state;
    assert_complete(WALK(BASE + MAIN, STACK - 8, BASE + START + 5), 2);
}

static void each_early_end_has_its_reason(void **state)
{
    (void)state;
    assert_end(WALK(BASE + ENDS_IN_CALL, 0, 1), 1, RETREAD_UNWIND_STACK_ENDS, STACK + 8);
    assert_end(walk(BASE + AFTER_IT, 0, NULL, 0), 1, RETREAD_UNWIND_STACK_ENDS, STACK);
    assert_end(WALK(BASE + AFTER_IT, 0, 0x1234), 2, RETREAD_UNWIND_NOT_MAPPED, 0x1234);
    assert_end(WALK(BASE + UNCOVERED, 0, 1), 1, RETREAD_UNWIND_NO_RULE, BASE + UNCOVERED);
    assert_end(WALK(BASE + NEEDS_R10, 0, 1), 1, RETREAD_UNWIND_NO_REGISTER, BASE + NEEDS_R10);
    assert_end(WALK(BASE + AFTER_IT, 0, BASE + STUCK + 1, BASE + STUCK + 1), 2, RETREAD_UNWIND_NO_PROGRESS,
               STACK + 8);
    assert_end(WALK(BASE + MAIN, STACK, STACK, BASE + MAIN + 1), 2, RETREAD_UNWIND_NO_PROGRESS, STACK + 16);

    struct retread_unwind_stack stack = WALK(2 * BASE + MAIN, 0, 1);
    assert_end(stack, 1, RETREAD_UNWIND_NO_FILE, 2 * BASE + MAIN);
    assert_non_null(strstr(stack.end.cause, test_path("missing")));
}

static void damage_costs_only_its_function(void **state)
{
    (void)state;
    assert_end(WALK(3 * BASE + AFTER_IT, 0, 3 * BASE + MAIN + 1), 2, RETREAD_UNWIND_BAD_TABLE,
               offsetof(struct program, table) + 28 + 16);
}

static void signal_frames_in_a_ring_end(void **state)
{
    (void)state;
    struct retread_unwind_stack stack =
        WALK(BASE + TRAMPOLINE, 0, STACK + 24, 0, BASE + TRAMPOLINE, STACK, 0, BASE + TRAMPOLINE);

    assert_int_equal(stack.end.reason, RETREAD_UNWIND_TOO_DEEP);
    assert_in_range(stack.count, 6, 30);
}

static void every_random_walk_ends(void **state)
{
    (void)state;
    unsigned reasons = 0;
    uint64_t seed = 1, words[34];

    for (size_t round = 0; round < 20000; round++) {
        for (size_t i = 0; i < RT_COUNT(words); i++)
            words[i] = test_below(&seed, 3) ? BASE + START + test_below(&seed, 0x90)
                                            : STACK + test_below(&seed, 40) * 8 - 16;
        struct retread_unwind_stack stack = walk(words[0], words[1], words + 2, test_below(&seed, 257));
        assert_in_range(stack.count, 1, 50);
        reasons |= 1 << stack.end.reason;
    }
    assert_true(__builtin_popcount(reasons) >= 6);
}

static void perf_registers_are_renumbered(void **state)
{
    (void)state;
    uint64_t values[] = { 0xb, 0xb9, 0x59, 0x19, 0xf1, 0x15 }; /* bx, bp, sp, ip, flags, r15 */
    struct retread_unwind_registers registers = retread_unwind_registers_of_perf(0x8003c2, values);
    struct retread_unwind_registers expected = {
        { [3] = 0xb, [FP] = 0xb9, [SP] = 0x59, [15] = 0x15, [16] = 0x19 }
    };
    struct retread_unwind_stack stack;

    assert_memory_equal(registers.values, expected.values, sizeof expected.values);
    assert_int_equal(registers.known, 0x180c8);
    assert_int_equal(retread_unwind(unwinder, 0, &expected, values, 8, &stack, NULL), RETREAD_ERR_ARGUMENT);
    assert_int_equal(retread_unwind(NULL, 0, &registers, values, 8, &stack, NULL), RETREAD_ERR_ARGUMENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_return_address_is_looked_up_one_byte_back),
        cmocka_unit_test(a_plt_entry_is_crossed),
        cmocka_unit_test(a_realigned_frame_loads_its_cfa),
        cmocka_unit_test(the_frame_after_a_signal_frame_is_exact),
        cmocka_unit_test(a_popped_frame_pointer_is_taken_from_its_register),
        cmocka_unit_test(each_early_end_has_its_reason),
        cmocka_unit_test(damage_costs_only_its_function),
        cmocka_unit_test(signal_frames_in_a_ring_end),
        cmocka_unit_test(every_random_walk_ends),
        cmocka_unit_test(perf_registers_are_renumbered),
    };
    return cmocka_run_group_tests(tests, load, unload);
}
