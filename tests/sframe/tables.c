#include "tables.h"

#include <string.h>

struct test_table write_table(struct retread_sframe_format format, const struct test_function *functions,
                              size_t count)
{
    struct retread_sframe_writer *writer;
    struct test_table table = { 0 };
    const uint8_t *bytes;

    format.size = sizeof format;
    format.machine = format.machine ?: RETREAD_SFRAME_X86_64;
    assert_ok(retread_sframe_writer_create(&format, &writer, &error));
    for (size_t i = 0; i < count; i++)
        assert_ok(retread_sframe_writer_add(writer, &functions[i].function, functions[i].rows, &error));
    assert_ok(retread_sframe_writer_finish(writer, &bytes, &table.size, &error));
    assert_in_range(table.size, 1, sizeof table.bytes);
    memcpy(table.bytes, bytes, table.size);
    retread_sframe_writer_destroy(writer);
    return table;
}

struct retread_sframe *read_table(const void *bytes, size_t size, uint64_t address)
{
    struct retread_sframe_options options = { sizeof options, address };
    struct retread_sframe *table;

    assert_ok(retread_sframe_open_memory(bytes, size, &options, &table, &error));
    return table;
}

void assert_rule(const struct retread_sframe_rule *found, const struct retread_sframe_rule *expected)
{
    assert_int_equal(found != NULL, expected != NULL);
    if (expected)
        assert_memory_equal(found, expected, sizeof *expected);
}
