#include "base/util.h"
#include "support/testing.h"

#include <retread/probe.h>

#include <signal.h>
#include <stdio.h>

static struct retread_probe *parsed(const char *text)
{
    struct retread_probe *probe = NULL;
    assert_ok(retread_probe_parse(text, &probe, &error));
    return probe;
}

static void wire_vectors(void **state)
{
    static const struct {
        const char *text, *hex;
    } vectors[] = {
        { "do_exit", "00080000000000000000000000646f5f6578697400" },
        { "vfs_read+0x10", "000900000010000000000000007666735f7265616400" },
        { "a+0x0102030405060708", "000200000008070605040302016100" },
        { "0xffffffff81000000", "0100000081ffffffff" },
        { "0x0", "010000000000000000" },
    };
    (void)state;
    for (size_t i = 0; i < RT_COUNT(vectors); i++) {
        struct retread_probe *probe = parsed(vectors[i].text), *decoded = NULL;
        uint8_t bytes[RETREAD_PROBE_LONGEST_WIRE_FORM] = { 0 };
        char hex[2 * sizeof bytes + 1];
        size_t size, used;

        assert_ok(retread_probe_encode(probe, bytes, sizeof bytes, &size, &error));
        for (size_t j = 0; j < size; j++)
            snprintf(hex + 2 * j, 3, "%02x", bytes[j]);
        assert_string_equal(hex, vectors[i].hex);
        for (size_t prefix = 0; prefix < size; prefix++)
            assert_int_equal(retread_probe_decode(bytes, prefix, &decoded, &used, NULL),
                             RETREAD_ERR_TRUNCATED);
        assert_null(decoded);
        assert_ok(retread_probe_decode(bytes, sizeof bytes, &decoded, &used, &error));
        assert_int_equal(used, size);
        assert_true(retread_probe_equal(probe, decoded));
        assert_int_equal(retread_probe_encode(probe, bytes, size - 1, &used, NULL), RETREAD_ERR_LIMIT);
        assert_int_equal(used, size);
        retread_probe_destroy(probe);
        retread_probe_destroy(decoded);
    }
}

static void every_form_parses_prints_and_copies(void **state)
{
    static const struct {
        const char *text, *printed, *file, *symbol;
        uint64_t offset, address;
        int signal;
    } cases[] = {
        { "do_exit", "do_exit+0x0", NULL, "do_exit" },
        { "f+16", "f+0x10", NULL, "f", 16 },
        { "f+020", "f+0x10", NULL, "f", 16 },
        { "\xef\xbb\xbf f.isra.0 + 0X1A\r\n", "f.isra.0+0x1a", NULL, "f.isra.0", 26 },
        { "vfs_read+0x9d/0x310", "vfs_read+0x9d", NULL, "vfs_read", 0x9d },
        { "18446744071578845184", "0xffffffff81000000", .address = 0xffffffff81000000 },
        { ":main", ":main", NULL, "main" },
        { "libstdc++.so.6:f+4", "libstdc++.so.6:f+0x4", "libstdc++.so.6", "f", 4 },
        { "/a:b/my prog:ns::f(int, char*)", NULL, "/a:b/my prog", "ns::f(int, char*)" },
        { ":\xef\xbb\xbf \xef\xbb\xbf\xef\xbb\xbfmain", ":main", NULL, "main" },
        { "a.out:::f", "a.out:f", "a.out", "f" },
        { ":name[abi:cxx11]()", NULL, NULL, "name[abi:cxx11]()" },
        { ":V::operator+", NULL, NULL, "V::operator+" },
        { ":V::operator++", NULL, NULL, "V::operator++" },
        { ":V::operator+=", NULL, NULL, "V::operator+=" },
        { ":V::operator+(V)+0x8", NULL, NULL, "V::operator+(V)", 8 },
        { "./signal:0x1139", NULL, "./signal", .address = 0x1139 },
        { ":0000000000001139", ":0x1139", .address = 0x1139 },
        { "a.out: 40113a:", "a.out:0x40113a", "a.out", .address = 0x40113a },
        { ":0000000000001139 <ns::f(int)>:", ":0x1139", .address = 0x1139 },
        { ":0x113d <main+4>", ":0x113d", .address = 0x113d },
        { "ffffffff81000000", "0xffffffff81000000", .address = 0xffffffff81000000 },
        { "poll", "poll+0x0", NULL, "poll" },
        { "Signal: sigsegv", "signal:SEGV", .signal = SIGSEGV },
        { "signal:6", "signal:ABRT", .signal = SIGABRT },
        { "signal:40", NULL, .signal = 40 },
    };
    (void)state;
    for (size_t i = 0; i < RT_COUNT(cases); i++) {
        struct retread_probe *original = parsed(cases[i].text), *probe;
        assert_ok(retread_probe_copy(original, &probe, &error));
        retread_probe_destroy(original);
        assert_string_equal(retread_probe_text(probe), cases[i].printed ?: cases[i].text);
        assert_string_equal(retread_probe_file(probe) ?: "none", cases[i].file ?: "none");
        assert_string_equal(retread_probe_symbol(probe) ?: "none", cases[i].symbol ?: "none");
        assert_int_equal(retread_probe_offset(probe), cases[i].offset);
        assert_int_equal(retread_probe_address(probe), cases[i].address);
        assert_int_equal(retread_probe_signal(probe), cases[i].signal);

        struct retread_probe *again = parsed(retread_probe_text(probe));
        assert_true(retread_probe_equal(probe, again));
        retread_probe_destroy(again);
        retread_probe_destroy(probe);
    }
}

static void mistakes_are_refused_with_their_cause(void **state)
{
    static const char *const cases[][2] = {
        { " ", "empty" },
        { "f+zz", "not a number" },
        { "f+", "not a number" },
        { "f+-1", "not a number" },
        { "f+08", "not a number" },
        { "f+0x", "not a number" },
        { "f+1+2", "not a number" },
        { ":f+zz", "not a number" },
        { "12ab", "not a number" },
        { "a:::::::x", "cannot be told apart" },
        { ": :f", "cannot be told apart" },
        { ":::1", "cannot be told apart" },
        { ":f+g+0", "cannot be told apart" },
        { "+4", "neither" },
        { "-1", "neither" },
        { ".foo", "neither" },
        { "two words", "neither" },
        { "0x10000000000000000", "64 bits" },
        { "ffffffff81000000+4", "takes no offset" },
        { ":12g4", "in hexadecimal" },
        { "SIGSEGV", "write signal:SEGV" },
        { "sigabrt", "write signal:ABRT" },
        { "BUS", "write signal:BUS" },
        { "ns::f", "needs its file" },
        { "a.out:", "must follow" },
        { "signal:NOPE", "no such signal" },
        { "signal:0", "no such signal" },
        { "signal:65", "no such signal" },
    };
    (void)state;
    for (size_t i = 0; i < RT_COUNT(cases); i++) {
        struct retread_probe *probe = NULL;
        struct retread_error error;
        assert_int_equal(retread_probe_parse(cases[i][0], &probe, &error), RETREAD_ERR_FORMAT);
        assert_null(probe);
        if (!strstr(error.message, cases[i][1]))
            fail_msg("%s", error.message);
    }
}

static void user_locations_differ_by_file_and_have_no_wire_form(void **state)
{
    struct retread_probe *own = parsed(":f"), *kernel = parsed("f"), *library;
    uint8_t bytes[RETREAD_PROBE_LONGEST_WIRE_FORM];
    size_t size;
    (void)state;

    assert_ok(retread_probe_create_user("lib.so", "f", 0, &library, &error));
    assert_false(retread_probe_equal(own, library));
    assert_false(retread_probe_equal(own, kernel));
    assert_int_equal(retread_probe_encode(own, bytes, sizeof bytes, &size, NULL), RETREAD_ERR_UNSUPPORTED);
    retread_probe_destroy(own);
    retread_probe_destroy(kernel);
    retread_probe_destroy(library);
}

static void null_is_an_error(void **state)
{
    struct retread_probe *probe;
    uint64_t address;
    size_t size;
    (void)state;

    assert_int_equal(retread_probe_parse(NULL, &probe, NULL), RETREAD_ERR_ARGUMENT);
    assert_int_equal(retread_probe_create_symbol(NULL, 0, &probe, NULL), RETREAD_ERR_ARGUMENT);
    assert_int_equal(retread_probe_create_address(0, NULL, NULL), RETREAD_ERR_ARGUMENT);
    assert_int_equal(retread_probe_copy(NULL, &probe, NULL), RETREAD_ERR_ARGUMENT);
    assert_int_equal(retread_probe_decode(NULL, 9, &probe, &size, NULL), RETREAD_ERR_ARGUMENT);
    assert_int_equal(retread_probe_resolve(NULL, NULL, &address, NULL), RETREAD_ERR_ARGUMENT);
    assert_int_equal(retread_probe_kind(NULL), RETREAD_PROBE_NONE);
    assert_null(retread_probe_text(NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wire_vectors),
        cmocka_unit_test(every_form_parses_prints_and_copies),
        cmocka_unit_test(mistakes_are_refused_with_their_cause),
        cmocka_unit_test(user_locations_differ_by_file_and_have_no_wire_form),
        cmocka_unit_test(null_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
