/* A lookup that runs out of memory can only answer "none". The library must not pass that off as a result. */
#include <retread/coverage.h>
#include <retread/listing.h>
#include <retread/report.h>
#include <retread/stats.h>

#include "support/testing.h"

static enum retread_status lack_memory(void *context, enum retread_file_role role, const char *path,
                                       const uint8_t *build_id, size_t build_id_size,
                                       struct retread_section **section, struct retread_error *error)
{
    (void)context, (void)role, (void)path, (void)build_id, (void)build_id_size, (void)section, (void)error;
    return RETREAD_ERR_MEMORY;
}

static void assert_views_give(enum retread_status status, const struct retread_recording *recording)
{
    struct retread_profile_options flat = { sizeof flat, RETREAD_PROFILE_FLAT };
    FILE *stream = fopen(test_path("output"), "w");
    struct retread_profile *profiles[2];
    struct retread_coverage *coverage;
    struct retread_stats *stats;
    struct retread_flow *flow;

    assert_int_equal(retread_image_check(retread_recording_image(recording), NULL), status);
    assert_ok(retread_flow_open(recording, NULL, &flow, &error));
    assert_int_equal(retread_listing_write(recording, flow, NULL, stream, NULL), status);
    assert_int_equal(retread_write_calls(recording, flow, NULL, stream, NULL), status);
    assert_int_equal(retread_write_report(recording, flow, NULL, stream, NULL), status);
    for (size_t i = 0; i < 2; i++) {
        assert_ok(retread_profile_create(i ? &flat : NULL, &profiles[i], &error));
        assert_int_equal(retread_profile_add_flow(profiles[i], recording, flow, NULL, NULL), status);
        retread_profile_destroy(profiles[i]);
    }
    assert_ok(retread_coverage_create(NULL, &coverage, &error));
    assert_int_equal(retread_coverage_add_flow(coverage, flow, NULL), status);
    retread_coverage_destroy(coverage);
    assert_ok(retread_stats_create(&stats, &error));
    assert_int_equal(retread_stats_add_flow(stats, recording, flow, NULL), status);
    retread_stats_destroy(stats);
    retread_flow_close(flow);
    fclose(stream);
}

static void every_view_fails_after_a_lookup_lacked_memory(void **state)
{
    static const char psb[] = "\2\202\2\202\2\202\2\202\2\202\2\202\2\202\2\202\2\43";
    struct retread_image_options image = { sizeof image, .find = lack_memory };
    struct retread_recording_options options = { sizeof options, &image };
    struct retread_recording *recording;
    struct retread_binary *binary;

    (void)state;
    assert_ok(retread_recording_open_memory(psb, sizeof psb, &options, &recording, &error));
    assert_ok(retread_image_binary(retread_recording_image(recording), "/program", NULL, 0, &binary, &error));
    assert_views_give(RETREAD_OK, recording);
    assert_null(retread_binary_symbol(binary, 0));
    assert_views_give(RETREAD_ERR_MEMORY, recording);
    retread_recording_close(recording);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(every_view_fails_after_a_lookup_lacked_memory) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
