/* Tables for tests, made with the writer. */
#ifndef TESTS_SFRAME_TABLES_H
#define TESTS_SFRAME_TABLES_H

#include "support/testing.h"

#include <retread/sframe.h>

enum { SP = 7, FP = 6, MOST_TABLE_BYTES = 4096 };

/* clang-format off */
#define AT_CFA(offset) { RETREAD_SFRAME_AT_CFA, 0, offset }

/* Rules of x86-64, without and with a saved frame pointer. */
#define LEAF(base, offset) { .cfa = { RETREAD_SFRAME_REGISTER, base, offset }, .ra = AT_CFA(-8) }
#define FRAMED(base, offset) { { RETREAD_SFRAME_REGISTER, base, offset }, AT_CFA(-16), AT_CFA(-8) }
/* clang-format on */

struct test_function {
    struct retread_sframe_function function;
    struct retread_sframe_row rows[4];
};

struct test_table {
    uint8_t bytes[MOST_TABLE_BYTES];
    size_t size;
};

/* The machine is x86-64 unless the format names another. */
struct test_table write_table(struct retread_sframe_format format, const struct test_function *functions,
                              size_t count);

struct retread_sframe *read_table(const void *bytes, size_t size, uint64_t address);

void assert_rule(const struct retread_sframe_rule *found, const struct retread_sframe_rule *expected);

#endif
