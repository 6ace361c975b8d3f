/* The order of counts must not depend on which block was decoded first. */
#include <retread/flow.h>

#include "support/testing.h"

#define PSB "\2\202\2\202\2\202\2\202\2\202\2\202\2\202\2\202\2\43"
/* MODE.EXEC, TIP.PGE and TIP to 0x4000, then TIP.PGD. */
#define RUN_TWICE_IN(mode) "\x99" mode "\x31\0\x40\x2d\0\x40\1"

static void one_place_in_three_modes_is_listed_by_mode(void **state)
{
    static const char trace[] = PSB RUN_TWICE_IN("\1") RUN_TWICE_IN("\0") RUN_TWICE_IN("\2"),
                      jump[] = "\xff\xe0";
    static const enum retread_mode modes[] = { RETREAD_MODE_16, RETREAD_MODE_32, RETREAD_MODE_64 };
    struct retread_flow_options options = { sizeof options, .flags = RETREAD_FLOW_EDGES };
    struct retread_recording *recording;
    const struct retread_counts *counts;
    struct retread_flow *flow;

    (void)state;
    assert_ok(retread_recording_open_memory(trace, sizeof trace, NULL, &recording, &error));
    assert_ok(retread_recording_add_bytes(recording, test_file("code", jump, 2), 0, 0, 0x4000, &error));
    assert_ok(retread_flow_open(recording, &options, &flow, &error));
    assert_ok(retread_flow_count(flow, &counts, &error));
    assert_int_equal(counts->block_count, 3);
    assert_int_equal(counts->edge_count, 3);
    for (size_t i = 0; i < 3; i++) {
        assert_int_equal(counts->blocks[i].block->mode, modes[i]);
        assert_int_equal(counts->blocks[i].runs, 2);
        assert_int_equal(counts->edges[i].from->mode, modes[i]);
    }
    retread_flow_close(flow);
    retread_recording_close(recording);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(one_place_in_three_modes_is_listed_by_mode) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
