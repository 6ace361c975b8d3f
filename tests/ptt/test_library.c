/* The compiler's public interface. The language itself is tested through the commands. */
#include "support/testing.h"

#include <retread/compile.h>

#include <string.h>

static const char *source(const char *text)
{
    return test_file("unit.ptt", text, strlen(text));
}

static void gives_files_and_labels_in_memory(void **state)
{
    const char *path = source("org 0x8000\nnop\nlast: jmp 0x9000\n"
                              "; @pt pad()\n; @pt end: ovf()\n; @pt .exp(t)\n");
    struct retread_compilation *compilation;
    uint64_t value;

    (void)state;
    assert_ok(retread_compile(path, NULL, &compilation, &error));
    const struct retread_compiled_file *trace = retread_compilation_file(compilation, RETREAD_COMPILED_TRACE);
    const struct retread_compiled_file *code = retread_compilation_file(compilation, RETREAD_COMPILED_CODE);
    assert_string_equal(trace->name, "unit.pt");
    assert_int_equal(trace->size, 3);
    assert_memory_equal(trace->bytes, "\x00\x02\xf3", 3);
    assert_int_equal(code->address, 0x8000);
    assert_int_equal(code->size, 4);
    assert_int_equal(retread_compilation_file(compilation, 3)->kind, RETREAD_COMPILED_EXPECTATION);
    assert_null(retread_compilation_file(compilation, 4));

    assert_true(retread_compilation_label(compilation, "last", &value) && value == 0x8001);
    assert_true(retread_compilation_label(compilation, "end", &value) && value == 1);
    assert_true(retread_compilation_label(compilation, "eos", &value) && value == 3);
    assert_false(retread_compilation_label(compilation, "las", &value));
    retread_compilation_destroy(compilation);
}

static void a_mistake_has_its_byte_offset(void **state)
{
    struct retread_compilation *compilation = NULL;
    struct retread_error error;

    (void)state;
    assert_int_equal(retread_compile(source("nop\r\n; @pt mtc(x)"), NULL, &compilation, &error),
                     RETREAD_ERR_FORMAT);
    assert_int_equal(error.position, strlen("nop\r\n; @pt mtc("));
    assert_null(compilation);
    assert_int_equal(retread_compile(source("; @pt mtc(x)"), NULL, &compilation, NULL), RETREAD_ERR_FORMAT);
}

static void refuses_bad_arguments(void **state)
{
    struct retread_compile_options options = { .size = sizeof options, .assembler = "false" };
    struct retread_compilation *compilation;
    uint64_t value;

    (void)state;
    assert_int_equal(retread_compile(NULL, NULL, &compilation, NULL), RETREAD_ERR_ARGUMENT);
    assert_int_equal(retread_compile(source(""), NULL, NULL, NULL), RETREAD_ERR_ARGUMENT);
    assert_int_equal(retread_compile(test_path("absent"), NULL, &compilation, NULL), RETREAD_ERR_NOT_FOUND);
    assert_int_equal(retread_compile(source(""), &options, &compilation, NULL), RETREAD_ERR_TOOL);
    assert_int_equal(retread_compilation_write(NULL, ".", NULL), RETREAD_ERR_ARGUMENT);
    assert_null(retread_compilation_file(NULL, 0));
    assert_false(retread_compilation_label(NULL, "eos", &value));
    retread_compilation_destroy(NULL);
}

/* Whatever one character of a directive becomes, the result is a trace or a message with a place. */
static void survives_changed_directives(void **state)
{
    static const char clean[] = "here: nop\n"
                                "; @sb primary(pevent, a)\n; @sb pevent-sample_type(tid, 4)\n"
                                "; @sb s: pevent-mmap(1, 1, %here, 1, 0, file, 1, 1, 2)\n"
                                "; @pt p: tip(3: %here)\n; @pt pwrx(hw: c1, c2)\n; @pt trig(1, icnt: 2)\n"
                                "; @pt .exp(t)\n;%?p.2 %0s";
    static const char characters[] = "%(),.:;#?09xt \n\xff";
    uint64_t seed = 3;
    unsigned refused = 0;

    (void)state;
    for (int round = 0; round < 100; round++) {
        char text[sizeof clean];
        struct retread_compilation *compilation = NULL;
        struct retread_error error;

        memcpy(text, clean, sizeof text);
        text[test_below(&seed, strlen(clean))] = characters[test_below(&seed, strlen(characters))];
        if (retread_compile(source(text), NULL, &compilation, &error)) {
            assert_int_equal(error.code, RETREAD_ERR_FORMAT);
            assert_in_range(error.position, 0, strlen(text));
            refused++;
        }
        retread_compilation_destroy(compilation);
    }
    assert_in_range(refused, 30, 99);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gives_files_and_labels_in_memory),
        cmocka_unit_test(a_mistake_has_its_byte_offset),
        cmocka_unit_test(refuses_bad_arguments),
        cmocka_unit_test(survives_changed_directives),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
