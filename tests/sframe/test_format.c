/* Reading tables: the awkward cases, bytes that are spelled out, and damage. */
#include "base/util.h"
#include "tables.h"

static const struct test_function functions[] = {
    { { 0x1030, 96, 2, .repeat = 16 }, { { 0, LEAF(SP, 8) }, { 11, LEAF(SP, 16) } } },
    { { 0x1100, 300, 3 }, { { 0, LEAF(SP, 8) }, { 1, FRAMED(SP, 16) }, { 4, FRAMED(FP, 16) } } },
    { { 0x1240, 16, 1 }, { { 0, LEAF(SP, 40000) } } },
};

static struct test_table sample(uint32_t version)
{
    return write_table((struct retread_sframe_format){ .version = version }, functions, RT_COUNT(functions));
}

static void assert_sample(const struct retread_sframe *table)
{
    assert_rule(retread_sframe_lookup(table, 0x102f), NULL);
    for (unsigned offset = 0; offset < 16; offset++) /* the fifth entry of the PLT */
        assert_rule(retread_sframe_lookup(table, 0x1070 + offset), &functions[0].rows[offset >= 11].rule);
    assert_rule(retread_sframe_lookup(table, 0x1090), NULL);
    assert_rule(retread_sframe_lookup(table, 0x1100), &functions[1].rows[0].rule);
    assert_rule(retread_sframe_lookup(table, 0x1103), &functions[1].rows[1].rule);
    assert_rule(retread_sframe_lookup(table, 0x1100 + 299), &functions[1].rows[2].rule);
    assert_rule(retread_sframe_lookup(table, 0x1100 + 300), NULL);
    assert_rule(retread_sframe_lookup(table, 0x124f), &functions[2].rows[0].rule);
    assert_rule(retread_sframe_lookup(table, 0x1250), NULL);
    assert_rule(retread_sframe_lookup(table, UINT64_MAX), NULL);
}

static void every_form_gives_the_same_rules(void **state)
{
    (void)state;
    for (unsigned form = 0; form < 12; form++) {
        struct retread_sframe_format format = { .address = 0x2000,
                                                .version = form / 4 + 1,
                                                .big_endian = form & 1,
                                                .pc_relative = form & 2 && form >= 4 };
        struct test_table bytes = write_table(format, functions, RT_COUNT(functions));
        struct retread_sframe *table = read_table(bytes.bytes, bytes.size, format.address);

        assert_int_equal(bytes.bytes[0], format.big_endian ? 0xde : 0xe2);
        assert_int_equal(retread_sframe_format(table)->version, format.version);
        assert_int_equal(retread_sframe_format(table)->pc_relative, format.pc_relative);
        assert_sample(table);
        retread_sframe_close(table);
    }
}

static void no_data_is_no_error(void **state)
{
    (void)state;
    struct test_table header = write_table((struct retread_sframe_format){ .version = 2 }, NULL, 0);
    size_t sizes[] = { 0, header.size };

    assert_int_equal(header.size, 28);
    for (size_t i = 0; i < RT_COUNT(sizes); i++) {
        struct retread_sframe *table = read_table(header.bytes, sizes[i], 0);
        assert_null(retread_sframe_function(table, 0));
        assert_null(retread_sframe_lookup(table, 0));
        retread_sframe_close(table);
    }
}

static void concatenated_tables_are_all_read(void **state)
{
    (void)state;
    struct test_table first = write_table((struct retread_sframe_format){ .version = 1 }, &functions[2], 1);
    size_t place = (first.size + 7) / 8 * 8;
    struct test_table second =
        write_table((struct retread_sframe_format){ .address = place, .version = 3 }, functions, 2);

    memcpy(first.bytes + place, second.bytes, second.size);
    struct retread_sframe *table = read_table(first.bytes, place + second.size + 63, 0);
    assert_sample(table);
    retread_sframe_close(table);

    struct retread_error error;
    first.bytes[place] ^= 1;
    assert_int_equal(retread_sframe_open_memory(first.bytes, place + second.size, NULL, &table, &error),
                     RETREAD_ERR_FORMAT);
    assert_int_equal(error.position, place);
}

static void flexible_rows_as_the_assembler_writes_them(void **state)
{
    (void)state;
    /* clang-format off */
    static const int8_t bytes[] = {
        -0x1e, -0x22, 3, 1, 3, 0, -8, 0,  1, 0, 0, 0,  5, 0, 0, 0,  30, 0, 0, 0,  0, 0, 0, 0,  16, 0, 0, 0,
        100, 0, 0, 0, 0, 0, 0, 0,  50, 0, 0, 0,  0, 0, 0, 0,
        5, 0, 0, 1, 0,
        0, 2 << 1, 81, 0,
        10, 5 << 1, 51, -8, 0, 51, 0,
        20, 4 << 1, 57, 8, 17, 0,
        30, 4 << 1, 57, 8, 2, -16,
        40, 0,
    };
    /* clang-format on */
    static const struct retread_sframe_rule rules[] = {
        LEAF(10, 0),
        { { RETREAD_SFRAME_AT_REGISTER, FP, -8 }, { RETREAD_SFRAME_AT_REGISTER, FP, 0 }, AT_CFA(-8) },
        { .cfa = { RETREAD_SFRAME_REGISTER, SP, 8 }, .ra = { RETREAD_SFRAME_REGISTER, 2, 0 } },
        { .cfa = { RETREAD_SFRAME_REGISTER, SP, 8 }, .ra = AT_CFA(-16) },
        { .flags = RETREAD_SFRAME_OUTERMOST },
    };
    struct retread_sframe *table = read_table(bytes, sizeof bytes, 0);

    for (size_t i = 0; i < RT_COUNT(rules); i++)
        assert_rule(retread_sframe_lookup(table, 100 + 10 * i + 9), &rules[i]);
    retread_sframe_close(table);
}

static void version_2_may_have_a_row_with_no_words(void **state)
{
    (void)state;
    struct test_table bytes = write_table((struct retread_sframe_format){ .version = 2 }, &functions[2], 1);

    bytes.bytes[28 + 20 + 1] = 0;
    struct retread_sframe *table = read_table(bytes.bytes, bytes.size, 0);
    assert_rule(retread_sframe_lookup(table, 0x1240),
                &(struct retread_sframe_rule){ .flags = RETREAD_SFRAME_OUTERMOST });
    retread_sframe_close(table);
}

static void damage_has_a_position(void **state)
{
    (void)state;
    enum { FIRST = 28, SECOND = FIRST + 20, ROWS = FIRST + 60 };
    static const struct {
        size_t at;
        uint8_t value;
        size_t position;
        const char *words;
    } cases[] = {
        { 0, 0, 0, "neither an ELF file nor" },
        { 2, 9, 2, "version 9" },
        { 3, 0x40, 3, "flag set 64" },
        { 4, 7, 4, "ABI 7" },
        { 11, 1, 8, "descriptors reach past" },
        { 15, 1, 12, "more rows than" },
        { 19, 1, 16, "rows reach past" },
        { 27, 1, 16, "rows reach past" },
        { SECOND + 11, 1, SECOND, "rows reach past" },
        { SECOND + 15, 1, SECOND, "rows reach past" },
        { SECOND + 16, 3, SECOND, "unknown type" },
        { FIRST + 17, 0, FIRST, "block size of 0" },
        { ROWS, 12, ROWS + 3, "out of order" },
        { ROWS + 1, 0x63, ROWS, "unknown size" },
        { ROWS + 1, 0x07, ROWS, "too many words" },
        { ROWS + 7, 9, ROWS + 6, "past the end of its function" },
    };

    for (size_t i = 0; i < RT_COUNT(cases); i++) {
        struct test_table bytes = sample(2);
        struct retread_sframe *table;
        struct retread_error error;

        bytes.bytes[cases[i].at] = cases[i].value;
        assert_int_not_equal(retread_sframe_open_memory(bytes.bytes, bytes.size, NULL, &table, &error), 0);
        if (!strstr(error.message, cases[i].words) || error.position != cases[i].position)
            fail_msg("case %zu: %s", i, error.message);
    }
}

static void salvage_keeps_the_intact_functions(void **state)
{
    (void)state;
    struct retread_sframe_options options = { sizeof options, .salvage = true };
    struct test_table bytes = sample(2);
    struct retread_sframe *table;

    bytes.bytes[28 + 20 + 11] = 1;
    assert_ok(retread_sframe_open_memory(bytes.bytes, bytes.size, &options, &table, &error));
    assert_null(retread_sframe_lookup(table, 0x1100));
    assert_rule(retread_sframe_lookup(table, 0x1240), &functions[2].rows[0].rule);
    assert_int_equal(retread_sframe_omission(table, 0)->address, 0x1100);
    assert_true(retread_sframe_omission(table, 0)->damaged);
    assert_null(retread_sframe_omission(table, 1));
    retread_sframe_close(table);
}

static void mutated_tables_are_read_or_refused(void **state)
{
    (void)state;
    uint64_t seed = 1;
    size_t refused = 0, rounds = 30000;

    for (size_t round = 0; round < rounds; round++) {
        struct test_table bytes = sample(round % 3 + 1);
        size_t size = round % 8 ? bytes.size : 1 + test_below(&seed, bytes.size);
        RT_AUTO_FREE uint8_t *exact = memcpy(malloc(size), bytes.bytes, size);
        struct retread_sframe *table;
        struct retread_error error;
        uint64_t address;

        for (size_t n = test_below(&seed, 4); n--;)
            exact[test_below(&seed, size)] = test_random(&seed);
        if (retread_sframe_open_memory(exact, size, NULL, &table, &error)) {
            assert_in_range(error.position, 0, size);
            refused++;
            continue;
        }
        for (size_t i = 0; retread_sframe_function(table, i); i++)
            assert_int_not_equal(retread_sframe_compare(table, i, table, &address), RETREAD_ERR_MISMATCH);
        retread_sframe_close(table);
    }
    assert_in_range(refused, rounds / 10, rounds - rounds / 10);
}

static void comparing_finds_the_first_difference(void **state)
{
    (void)state;
    struct test_function changed[] = { functions[0], functions[1] };
    struct test_table bytes = sample(3);
    struct retread_sframe *table = read_table(bytes.bytes, bytes.size, 0);
    uint64_t address;

    changed[0].rows[1].start = 9;
    bytes = write_table((struct retread_sframe_format){ .version = 1 }, changed, RT_COUNT(changed));
    struct retread_sframe *reference = read_table(bytes.bytes, bytes.size, 0);
    assert_int_equal(retread_sframe_compare(table, 0, reference, &address), RETREAD_ERR_MISMATCH);
    assert_int_equal(address, 0x1039);
    assert_int_equal(retread_sframe_compare(table, 1, reference, &address), RETREAD_OK);
    assert_int_equal(retread_sframe_compare(table, 2, reference, &address), RETREAD_ERR_NOT_FOUND);
    retread_sframe_close(table);
    retread_sframe_close(reference);
}

static void bad_arguments_are_errors(void **state)
{
    (void)state;
    struct retread_sframe_format format = { sizeof format, .version = 4, .machine = RETREAD_SFRAME_S390X };
    struct retread_sframe_row backwards[] = { functions[1].rows[2], functions[1].rows[1],
                                              functions[1].rows[0] };
    struct retread_sframe_writer *writer;
    struct retread_sframe *table;

    assert_int_equal(retread_sframe_open(NULL, NULL, &table, NULL), RETREAD_ERR_ARGUMENT);
    assert_int_equal(retread_sframe_open_memory(NULL, 1, NULL, &table, NULL), RETREAD_ERR_ARGUMENT);
    assert_null(retread_sframe_lookup(NULL, 0));
    assert_false(retread_sframe_row(NULL, 0, 0, NULL));
    assert_int_equal(retread_sframe_writer_create(&format, &writer, NULL), RETREAD_ERR_UNSUPPORTED);
    format.version = 1;
    assert_int_equal(retread_sframe_writer_create(&format, &writer, NULL), RETREAD_ERR_UNSUPPORTED);
    format.machine = RETREAD_SFRAME_X86_64;
    assert_ok(retread_sframe_writer_create(&format, &writer, &error));
    assert_int_equal(retread_sframe_writer_add(writer, &functions[1].function, backwards, NULL),
                     RETREAD_ERR_ARGUMENT);
    assert_int_equal(retread_sframe_writer_add(writer, &functions[1].function, NULL, NULL),
                     RETREAD_ERR_ARGUMENT);
    retread_sframe_writer_destroy(writer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_form_gives_the_same_rules),
        cmocka_unit_test(no_data_is_no_error),
        cmocka_unit_test(concatenated_tables_are_all_read),
        cmocka_unit_test(flexible_rows_as_the_assembler_writes_them),
        cmocka_unit_test(version_2_may_have_a_row_with_no_words),
        cmocka_unit_test(damage_has_a_position),
        cmocka_unit_test(salvage_keeps_the_intact_functions),
        cmocka_unit_test(mutated_tables_are_read_or_refused),
        cmocka_unit_test(comparing_finds_the_first_difference),
        cmocka_unit_test(bad_arguments_are_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
