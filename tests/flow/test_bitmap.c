/* The fuzzers' bitmap from lanes and chunks, against the one from a single stepper. */
#include "flow/agreement.h"
#include "flow/machine.h"

#include "base/util.h"
#include "flow/fast/memo.h"
#include "flow/flow.h"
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

/* A loop of conditional branches, each to the next, has 4096 walks from each of them. */
static void a_full_memo_is_replaced(void **state)
{
    enum { BRANCHES = 1021, BASE = 0x10000, SEGMENT_TNTS = 2 * BRANCHES, SEGMENTS = 1100, PSB_SIZE = 25 };
    static const uint8_t psb[PSB_SIZE] =
        "\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82\x99\1\x5d\0\0\1\0\2\x23";
    const size_t size = (size_t)SEGMENTS * (PSB_SIZE + SEGMENT_TNTS),
                 branches = 6UL * SEGMENTS * SEGMENT_TNTS;
    RT_AUTO_FREE uint8_t *trace = malloc(size);
    uint8_t code[2 * BRANCHES + 5] = { [2 * BRANCHES] = 0xe9 };
    uint64_t random = 1;
    (void)state;

    for (size_t i = 0; i < BRANCHES; i++)
        code[2 * i] = 0x74;
    memcpy(code + sizeof code - 4, &(int32_t){ -(int32_t)sizeof code }, 4);
    for (size_t i = 0; i < size; i++)
        trace[i] = i % (size / SEGMENTS) < PSB_SIZE ? psb[i % (size / SEGMENTS)]
                                                    : 0x80 | test_below(&random, 64) << 1;

    struct retread_mapping mapping = { BASE, BASE + sizeof code };
    struct retread_recording *recording;
    struct retread_section *section;
    assert_ok(retread_recording_open_memory(trace, size, NULL, &recording, &error));
    struct retread_image *image = retread_recording_image(recording);
    assert_ok(retread_section_open_memory(code, sizeof code, NULL, "loop", &section, &error));
    assert_ok(retread_image_add_binary(image, "loop", section, &mapping.binary, &error));
    retread_section_release(section);
    assert_ok(retread_image_map(image, RETREAD_ALL_PROCESSES, 0, &mapping, &error));

    struct retread_bitmap_run run = { sizeof run, trace, size,
                                      retread_image_view(image, RETREAD_ALL_PROCESSES, 0).id };
    assert_int_equal(assert_bitmaps_agree(image, NULL, run), branches - 1);

    struct retread_flow *flow;
    const struct retread_counts *counts;
    assert_ok(retread_flow_open(recording, NULL, &flow, &error));
    assert_ok(retread_flow_count(flow, &counts, &error));
    assert_int_equal(counts->conditionals, branches);
    /* The trace has more distinct walks than a memo holds, so this is the second. */
    assert_true(flow->memos->current[RT_MEMO_FOR_COUNTS]->walk_limit < RT_MEMO_MOST_WALKS / 2);
    retread_flow_close(flow);
    retread_recording_close(recording);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(lanes_give_the_bitmap_of_the_stepper),
                                        cmocka_unit_test(a_full_memo_is_replaced) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
