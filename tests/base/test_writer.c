#include "support/testing.h"

#include "base/writer.h"

#include <jansson.h>
#include <math.h>

static void json_gets_its_commas_and_reads_back(void **state)
{
    (void)state;
    RT_AUTO_WRITER struct rt_writer writer = { 0 };

    rt_json_begin_object(&writer, NULL);
    rt_json_string(&writer, "name", "a\"<\n\xff");
    rt_json_string(&writer, "none", NULL);
    rt_json_begin_array(&writer, "items");
    rt_json_break(&writer);
    rt_json_signed(&writer, NULL, INT64_MIN);
    rt_json_break(&writer);
    rt_json_begin_object(&writer, NULL);
    rt_json_end_object(&writer);
    rt_json_real(&writer, NULL, -1.9996, 3);
    rt_json_real(&writer, NULL, 0.05, 2);
    rt_json_real(&writer, NULL, NAN, 2);
    rt_json_break(&writer);
    rt_json_end_array(&writer);
    rt_json_hex(&writer, "at", UINT64_MAX);
    rt_json_bool(&writer, "ok", true);
    rt_json_end_object(&writer);
    rt_json_end_line(&writer);
    assert_string_equal(
        rt_writer_text(&writer),
        "{\"name\":\"a\\\"\\u003c\\u000a\\ufffd\",\"none\":null,\"items\":[\n"
        "-9223372036854775808,\n{},-2.000,0.05,null\n],\"at\":\"0xffffffffffffffff\",\"ok\":true}\n");

    json_t *parsed = json_loads(rt_writer_text(&writer), 0, NULL);
    assert_int_equal(json_array_size(json_object_get(parsed, "items")), 5);
    json_decref(parsed);
}

static void a_stream_gets_what_stdio_would_write(void **state)
{
    (void)state;
    char *ours, *theirs;
    size_t our_size, their_size;
    struct rt_writer writer = { open_memstream(&ours, &our_size) };
    FILE *stream = open_memstream(&theirs, &their_size);
    uint64_t seed = 1;

    for (int i = 0; i < 2000; i++) {
        uint64_t number = test_random(&seed) >> test_below(&seed, 64);
        int width = (int)test_below(&seed, i % 500 ? 300 : 400000);
        rt_write_format(&writer, "%*d", width, i);
        rt_write_decimal(&writer, number);
        rt_write_spaces(&writer, width % 7);
        rt_write_hex(&writer, number);
        fprintf(stream, "%*d%lu%*s%lx", width, i, number, width % 7, "", number);
    }
    assert_ok(rt_writer_finish(&writer, "it", &error));
    fclose(writer.stream);
    fclose(stream);
    assert_int_equal(our_size, their_size);
    assert_memory_equal(ours, theirs, our_size);
    free(ours);
    free(theirs);
}

static void the_first_failure_sticks(void **state)
{
    (void)state;
    struct rt_writer writer = { fopen("/dev/full", "we") };
    struct retread_error error;

    for (int i = 0; i < 100; i++)
        rt_write_spaces(&writer, 10000);
    assert_null(rt_writer_room(&writer, 1));
    assert_false(rt_writer_require(&writer, false));
    assert_int_not_equal(rt_writer_finish(&writer, "the table", &error), RETREAD_OK);
    assert_non_null(strstr(error.message, "cannot write the table: No space left"));
    fclose(writer.stream);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(json_gets_its_commas_and_reads_back),
        cmocka_unit_test(a_stream_gets_what_stdio_would_write),
        cmocka_unit_test(the_first_failure_sticks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
