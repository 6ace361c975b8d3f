/* Random tables come back as they went in, from every version and byte order that can hold them. */
#include "base/util.h"
#include "tables.h"

enum { MOST_FUNCTIONS = 40, ROUNDS = 400 };

struct model {
    enum retread_sframe_machine machine;
    uint64_t seed, address;
    size_t count;
    struct test_function functions[MOST_FUNCTIONS];
    uint32_t oldest[MOST_FUNCTIONS]; /* the first version that can hold each */
};

static bool one_in(struct model *model, uint64_t chances)
{
    return !test_below(&model->seed, chances);
}

static void needs(struct model *model, uint32_t version)
{
    model->oldest[model->count] = RT_MAX(model->oldest[model->count], version);
}

/* A nonzero multiple of 8, of any width. */
static int32_t random_offset(struct model *model)
{
    return 8 * (rt_sign_extend(test_random(&model->seed), 2 + test_below(&model->seed, 26)) ?: 1);
}

static struct retread_sframe_value flexible_value(struct model *model)
{
    needs(model, 3);
    uint16_t reg = test_below(&model->seed, one_in(model, 4) ? 1 << 16 : 40);
    return (struct retread_sframe_value){ RETREAD_SFRAME_AT_REGISTER, reg, random_offset(model) };
}

static struct retread_sframe_value saved_value(struct model *model)
{
    if (one_in(model, 30))
        return flexible_value(model);
    if (!one_in(model, 30))
        return (struct retread_sframe_value)AT_CFA(random_offset(model));
    needs(model, model->machine == RETREAD_SFRAME_S390X ? 2 : 3);
    return (struct retread_sframe_value){ RETREAD_SFRAME_REGISTER, test_below(&model->seed, 32) };
}

static struct retread_sframe_rule random_rule(struct model *model)
{
    struct retread_sframe_rule rule = { .cfa = { RETREAD_SFRAME_REGISTER, 0, random_offset(model) } };
    uint16_t bases[2];

    if (one_in(model, 30)) {
        needs(model, 3);
        return (struct retread_sframe_rule){ .flags = RETREAD_SFRAME_OUTERMOST };
    }
    assert_true(retread_sframe_registers(model->machine, &bases[0], &bases[1]));
    rule.cfa.reg = bases[one_in(model, 2)];
    if (one_in(model, 30))
        rule.cfa = flexible_value(model);
    if (one_in(model, 2))
        rule.fp = saved_value(model);
    if (model->machine == RETREAD_SFRAME_X86_64)
        rule.ra = one_in(model, 30) ? flexible_value(model) : (struct retread_sframe_value)AT_CFA(-8);
    else if (!one_in(model, 5))
        rule.ra = saved_value(model);
    if (model->machine == RETREAD_SFRAME_AARCH64) {
        rule.flags = one_in(model, 3) ? RETREAD_SFRAME_MANGLED_RA : 0;
        needs(model, rule.fp.kind && !rule.ra.kind ? 3 : 1);
    }
    return rule;
}

static struct test_function random_function(struct model *model, uint64_t address)
{
    struct test_function made = { { address,
                                    1 + test_below(&model->seed, 2 << test_below(&model->seed, 20)) } };
    struct retread_sframe_function *function = &made.function;

    model->oldest[model->count] = 1;
    needs(model, address > model->address + INT32_MAX ? 3 : 1);
    if (one_in(model, 8))
        function->repeat = one_in(model, 2) ? 16 : 1 + test_below(&model->seed, 255);
    needs(model, function->repeat && function->repeat != 16 ? 2 : 1);
    function->flags =
        (one_in(model, 8) ? RETREAD_SFRAME_SIGNAL_FRAME : 0) |
        (model->machine == RETREAD_SFRAME_AARCH64 && one_in(model, 4) ? RETREAD_SFRAME_KEY_B : 0);

    uint32_t limit = RT_MIN(function->size, function->repeat ?: UINT32_MAX);
    for (uint32_t start = limit > 1 && one_in(model, 10);
         start < limit && function->row_count < RT_COUNT(made.rows);
         start += 1 + test_below(&model->seed, limit / 2 + 1))
        made.rows[function->row_count++] = (struct retread_sframe_row){ start, random_rule(model) };
    return made;
}

static void make_model(struct model *model, uint64_t seed)
{
    *model = (struct model){ .machine = RETREAD_SFRAME_X86_64 + seed % 3, .seed = seed };
    uint64_t address = 1 + test_below(&model->seed, 1ULL << 47);

    model->address = address + test_below(&model->seed, 1 << 24);
    for (size_t wanted = test_below(&model->seed, MOST_FUNCTIONS + 1); model->count < wanted;
         model->count++) {
        model->functions[model->count] = random_function(model, address);
        address += model->functions[model->count].function.size;
        address += one_in(model, 100) ? 1ULL << 40 : test_below(&model->seed, 3);
    }
}

static void check_function(const struct retread_sframe *table, size_t index, struct test_function expected)
{
    struct retread_sframe_function *function = &expected.function;
    struct retread_sframe_row row;

    if (retread_sframe_format(table)->version < 3)
        function->flags &= ~RETREAD_SFRAME_SIGNAL_FRAME;
    assert_non_null(retread_sframe_function(table, index));
    assert_memory_equal(retread_sframe_function(table, index), function, sizeof *function);
    for (size_t i = 0; i < function->row_count; i++) {
        expected.rows[i].rule.flags |= function->flags;
        assert_true(retread_sframe_row(table, index, i, &row));
        assert_memory_equal(&row, &expected.rows[i], sizeof row);

        uint64_t address = function->address + row.start;
        if (function->repeat)
            address += (function->size - 1 - row.start) / function->repeat * function->repeat;
        assert_rule(retread_sframe_lookup(table, address), &row.rule);
        if (row.start)
            assert_rule(retread_sframe_lookup(table, address - 1), i ? &expected.rows[i - 1].rule : NULL);
    }
}

static size_t check_format(const struct model *model, const struct retread_sframe_format *format)
{
    struct retread_sframe_writer *writer;
    const uint8_t *bytes;
    size_t size, held = 0;

    assert_ok(retread_sframe_writer_create(format, &writer, &error));
    for (size_t i = model->count; i--;)
        assert_int_equal(
            retread_sframe_writer_add(writer, &model->functions[i].function, model->functions[i].rows, NULL),
            model->oldest[i] <= format->version ? RETREAD_OK : RETREAD_ERR_UNSUPPORTED);
    assert_ok(retread_sframe_writer_finish(writer, &bytes, &size, &error));
    struct retread_sframe *table = read_table(bytes, size, format->address);
    retread_sframe_writer_destroy(writer);

    assert_int_equal(retread_sframe_format(table)->machine, model->machine);
    assert_int_equal(retread_sframe_format(table)->big_endian, format->big_endian);
    for (size_t i = 0; i < model->count; i++) {
        if (model->oldest[i] <= format->version)
            check_function(table, held++, model->functions[i]);
        else
            assert_null(retread_sframe_lookup(table, model->functions[i].function.address));
    }
    assert_null(retread_sframe_function(table, held));
    retread_sframe_close(table);
    return held;
}

static void random_tables_come_back(void **state)
{
    (void)state;
    size_t held[4] = { 0 };
    struct model model;

    for (uint64_t seed = 0; seed < ROUNDS; seed++) {
        make_model(&model, seed);
        for (unsigned form = 0; form < 12; form++) {
            struct retread_sframe_format format = { sizeof format, model.address, form / 4 + 1,
                                                    model.machine, form & 1,      form & 2 };
            if (format.version > 1 || (!format.pc_relative && model.machine != RETREAD_SFRAME_S390X))
                held[format.version] += check_format(&model, &format);
        }
    }
    assert_true(ROUNDS < held[1] && held[1] < held[2] && held[2] < held[3]);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(random_tables_come_back) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
