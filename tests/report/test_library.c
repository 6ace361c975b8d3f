/* The report's calls refuse bad arguments before they write anything. */
#include "support/testing.h"

#include <retread/report.h>

#include <stdlib.h>
#include <string.h>

static void only_good_arguments_give_a_page(void **state)
{
    static const char trace[] = "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x23";
    struct retread_report_options unknown = { sizeof unknown, .flags = 1U << 31 };
    struct retread_report_options large = { sizeof large, .calls = RETREAD_REPORT_MOST_CALLS + 1 };
    struct retread_recording *recording;
    struct retread_flow *flow;
    char *page;
    size_t size;
    FILE *stream = open_memstream(&page, &size);

    (void)state;
    assert_int_equal(retread_recording_open_memory(trace, sizeof trace - 1, NULL, &recording, NULL),
                     RETREAD_OK);
    assert_int_equal(retread_flow_open(recording, NULL, &flow, NULL), RETREAD_OK);
    assert_int_equal(retread_write_report(NULL, flow, NULL, stream, NULL), RETREAD_ERR_ARGUMENT);
    assert_int_equal(retread_write_report(recording, NULL, NULL, stream, NULL), RETREAD_ERR_ARGUMENT);
    assert_int_equal(retread_write_report(recording, flow, NULL, NULL, NULL), RETREAD_ERR_ARGUMENT);
    assert_int_equal(retread_write_sample_report(recording, NULL, NULL, stream, NULL), RETREAD_ERR_ARGUMENT);
    assert_int_equal(retread_write_report(recording, flow, &unknown, stream, NULL), RETREAD_ERR_ARGUMENT);
    assert_int_equal(retread_write_report(recording, flow, &large, stream, NULL), RETREAD_ERR_LIMIT);
    assert_int_equal(ftell(stream), 0);

    assert_int_equal(retread_write_report(recording, flow, NULL, stream, NULL), RETREAD_OK);
    fclose(stream);
    assert_non_null(strstr(page, "</html>"));
    free(page);
    retread_flow_close(flow);
    retread_recording_close(recording);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(only_good_arguments_give_a_page) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
