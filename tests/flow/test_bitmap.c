/* The fuzzers' bitmap from lanes and chunks, against the one from a single stepper. */
#include "flow/machine.h"

#include "base/util.h"
#include "support/testing.h"
#include "views/bitmap/bitmap.h"

#include <retread/recording.h>

enum { TRACE_SIZE = 40 << 10, BITMAP_SIZE = 1 << 14, SEEDS = 30, RUNS_A_SEED = 12 };

struct filled {
    struct retread_bitmap_result result;
    uint8_t bitmap[BITMAP_SIZE];
};

static void fill(struct retread_bitmap_decoder *decoder, struct retread_bitmap_run run, struct filled *filled)
{
    run.bitmap = filled->bitmap;
    run.bitmap_size = sizeof filled->bitmap;
    assert_ok(retread_bitmap_add(decoder, &run, &filled->result, &error));
}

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
    static struct filled expected, found;
    struct retread_bitmap_decoder *stepper, *warm, *cold;
    uint64_t random = seed, edges = 0;

    assert_ok(retread_bitmap_decoder_create(image, NULL, &stepper, &error));
    assert_ok(retread_bitmap_decoder_create(image, NULL, &warm, &error));
    rt_bitmap_decoder_use_stepper_only(stepper);
    for (int i = 0; i < RUNS_A_SEED; i++) {
        struct retread_bitmap_run run = { sizeof run };
        RT_AUTO_FREE uint8_t *part = some_part(machine, &random, &run.trace_size);
        run.trace = part;
        run.view = retread_image_view(image, RETREAD_ALL_PROCESSES, i % 2 ? UINT64_MAX : 0).id;
        assert_ok(retread_bitmap_decoder_create(image, NULL, &cold, &error));

        /* The bitmap is not cleared first. */
        for (size_t k = 0; k < BITMAP_SIZE; k++)
            expected.bitmap[k] = found.bitmap[k] = k % 8 ? 0 : test_random(&random);
        fill(stepper, run, &expected);
        fill(i % 3 ? warm : cold, run, &found);
        if (memcmp(&expected, &found, sizeof found) != 0)
            fail_msg("seed %lu, run %d: %lu edges and %lu gaps, not %lu and %lu, or in other bytes", seed, i,
                     found.result.edges, found.result.gaps, expected.result.edges, expected.result.gaps);
        edges += found.result.edges;
        retread_bitmap_decoder_destroy(cold);
    }
    retread_bitmap_decoder_destroy(stepper);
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
