/* The fuzzers' bitmap from lanes and chunks, against the one from a single stepper. */
#include "flow/agreement.h"
#include "flow/machine.h"

#include "base/util.h"
#include "support/testing.h"

#include <retread/recording.h>

enum { TRACE_SIZE = 40 << 10, SEEDS = 30, RUNS_A_SEED = 12 };

/* Any part of the trace, perhaps damaged, in memory of its exact size. */
static uint8_t *some_part(const struct machine_run *machine, uint64_t *random, size_t *size)
{
    size_t start = test_below(random, 2) ? 0 : test_below(random, machine->trace.count / 2);

    *size = 1 + test_below(random, machine->trace.count - start);
    uint8_t *part = memcpy(malloc(*size), machine->trace.items + start, *size);
    for (size_t flips = test_below(random, 2) << test_below(random, 9); flips--;)
        part[test_below(random, *size)] ^= 1 << test_below(random, 8);
    return part;
}

/* Returns the number of edges. */
static uint64_t compare_runs(const struct machine_run *machine, const struct retread_image *image,
                             uint64_t seed)
{
    struct retread_bitmap_decoder *warm;
    uint64_t random = seed, edges = 0;

    assert_ok(retread_bitmap_decoder_create(image, NULL, &warm, &error));
    for (int i = 0; i < RUNS_A_SEED; i++) {
        struct retread_bitmap_run run = { sizeof run };
        RT_AUTO_FREE uint8_t *part = some_part(machine, &random, &run.trace_size);
        run.trace = part;
        run.view = retread_image_view(image, RETREAD_ALL_PROCESSES, i % 2 ? UINT64_MAX : 0).id;
        edges += assert_bitmaps_agree(image, i % 3 ? warm : NULL, run);
    }
    retread_bitmap_decoder_destroy(warm);
    return edges;
}

static void lanes_give_the_bitmap_of_the_stepper(void **state)
{
    const char *wanted = getenv("RETREAD_TEST_SEEDS");
    uint64_t seeds = wanted ? strtoull(wanted, NULL, 10) : SEEDS, edges = 0;
    (void)state;

    for (uint64_t seed = 0; seed < seeds; seed++) {
        struct machine_run machine;
        machine_run(&machine, seed, TRACE_SIZE);
        struct retread_recording *recording = machine_recording(&machine, seed % 3);
        edges += compare_runs(&machine, retread_recording_image(recording), seed);
        retread_recording_close(recording);
        machine_release(&machine);
    }
    assert_true(edges > seeds * TRACE_SIZE / 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(lanes_give_the_bitmap_of_the_stepper) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
