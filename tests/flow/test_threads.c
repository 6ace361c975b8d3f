#include "flow/agreement.h"
#include "flow/machine.h"

#include "support/testing.h"

enum { TRACE_SIZE = 1100 << 10 };

static void eight_jobs_give_what_one_does(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 2; seed++) {
        struct machine_run run;
        machine_run(&run, seed, TRACE_SIZE);
        struct retread_recording *recording = machine_recording(&run, !seed);
        struct decoded decoded = decode_every_way(recording, 8);

        if (seed)
            assert_true(decoded.gaps);
        else
            assert_int_equal(decoded.addresses.count, run.addresses.count);
        RT_RELEASE(&decoded.addresses);
        retread_recording_close(recording);
        machine_release(&run);
    }
}

static void a_flow_can_be_closed_or_rewound_while_it_decodes_ahead(void **state)
{
    (void)state;
    struct retread_flow_options options = { sizeof options, .jobs = 2 };
    struct machine_run run;
    struct retread_flow *flow;
    const struct retread_record *records;
    size_t count, first_count;

    machine_run(&run, 3, TRACE_SIZE / 4);
    struct retread_recording *recording = machine_recording(&run, true);
    assert_ok(retread_flow_open(recording, &options, &flow, &error));
    assert_ok(retread_flow_next(flow, &records, &first_count, &error));
    const struct retread_block *first = records->blocks[0];
    assert_ok(retread_flow_next(flow, &records, &count, &error));

    assert_ok(retread_flow_rewind(flow, &error));
    assert_ok(retread_flow_next(flow, &records, &count, &error));
    assert_int_equal(count, first_count);
    assert_ptr_equal(records->blocks[0], first);
    retread_flow_close(flow);
    retread_recording_close(recording);
    machine_release(&run);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(eight_jobs_give_what_one_does),
        cmocka_unit_test(a_flow_can_be_closed_or_rewound_while_it_decodes_ahead),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
