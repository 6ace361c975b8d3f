/* Raw trace that repeats gives the same branches and the same stack, whether it is copied or converted anew.
 */
#include "record/software/repeats.h"
#include "support/testing.h"

enum { SEEDS = 40, BATCHES = 600, LONGEST_BATCH = 4096, LONGEST_LOOP = 120, DEEPEST = 8192 };

/* One record of a loop. A return has no address here, since it goes to the last call. */
struct step {
    uint8_t tag;
    uint64_t return_address, target;
};

struct program {
    uint64_t random;
    struct step loop[LONGEST_LOOP];
    size_t length, next;
    uint64_t noise; /* one step in so many is replaced by another */
    uint64_t returns[DEEPEST];
    size_t depth;
};

/* What packets say, whichever way their outcomes are divided: a byte for each outcome, and each TIP as it is.
 */
typedef RT_ARRAY(uint8_t) meaning;

/* A few, so that different loops share some. They need all sizes of TIP. */
static uint64_t any_address(struct program *program)
{
    static const uint64_t regions[] = { 0x401000, 0x421000, 0x7f0000001000, 0x7f0000001100 };
    return regions[test_below(&program->random, RT_COUNT(regions))] + test_below(&program->random, 3);
}

static struct step any_step(struct program *program)
{
    static const uint8_t tags[] = { RT_RAW_CALL, RT_RAW_INDIRECT_CALL, RT_RAW_RETURN, RT_RAW_RETURN,
                                    RT_RAW_INDIRECT_JUMP };
    uint64_t kind = test_below(&program->random, 2 * RT_COUNT(tags)), count = test_below(&program->random, 6);
    uint8_t tag = kind < RT_COUNT(tags) ? tags[kind] | count : 2 << count | test_below(&program->random, 2);

    return (struct step){ tag, any_address(program), any_address(program) };
}

/* Most loops do not end at the depth at which they start, so they reach both ends of a decoder's stack. */
static void start_loop(struct program *program)
{
    program->length = 1 + test_below(&program->random, test_below(&program->random, 2) ? 8 : LONGEST_LOOP);
    program->next = 0;
    program->noise = 30 << test_below(&program->random, 8);
    for (size_t i = 0; i < program->length; i++)
        program->loop[i] = any_step(program);
}

static uint8_t *put_step(struct program *program, uint8_t *raw)
{
    struct step step = program->loop[program->next++ % program->length];
    bool is_noise = !test_below(&program->random, program->noise);

    if (is_noise && test_below(&program->random, 2))
        step = any_step(program);
    else if (is_noise)
        step.target = any_address(program);
    uint8_t kind = step.tag & ~RT_RAW_NOT_TAKEN_MASK;
    if (kind < RT_RAW_CALL)
        return mempcpy(raw, &step.tag, 1);
    if (kind == RT_RAW_RETURN && program->depth && !is_noise)
        step.target = program->returns[--program->depth % DEEPEST];
    if (kind == RT_RAW_RETURN || kind == RT_RAW_INDIRECT_JUMP)
        return mempcpy(raw, &(struct rt_raw_branch){ step.tag, step.target }, sizeof(struct rt_raw_branch));

    struct rt_raw_indirect_call call = { { step.tag, .stack = step.target }, step.target };
    memcpy(call.call.return_address, &step.return_address, sizeof call.call.return_address);
    program->returns[program->depth++ % DEEPEST] = step.return_address;
    return mempcpy(raw, &call, kind == RT_RAW_CALL ? sizeof call.call : sizeof call);
}

static void add_outcomes(meaning *said, uint64_t outcomes)
{
    for (int bit = 62 - __builtin_clzll(outcomes); bit >= 0; bit--)
        assert_true(RT_PUSH(said, outcomes >> bit & 1));
}

static void convert(struct rt_converter *converter, const uint8_t *raw, const uint8_t *end, meaning *said)
{
    static uint8_t packets[RT_MOST_CONVERTED];

    converter->encoder.out = packets;
    assert_ptr_equal((converter->repeats ? rt_convert_repeats : rt_convert_branches)(converter, raw, end + 1),
                     end);
    for (const uint8_t *packet = packets; packet < converter->encoder.out;) {
        if (*packet % 2 == 0) {
            add_outcomes(said, *packet++ >> 1);
            continue;
        }
        for (const uint8_t *next = packet + 1 + rt_ip_bytes(*packet >> 5); packet < next; packet++)
            assert_true(RT_PUSH(said, *packet));
    }
}

static void assert_same_callers(const struct rt_shadow_stack *a, const struct rt_shadow_stack *b)
{
    assert_int_equal(a->compressible, b->compressible);
    assert_int_equal(a->calls.count, b->calls.count);
    for (size_t i = a->calls.count - RT_MIN(a->calls.count, LONGEST_BATCH / 8); i < a->calls.count; i++) {
        assert_int_equal(a->calls.items[i].return_address, b->calls.items[i].return_address);
        assert_int_equal(a->calls.items[i].stack, b->calls.items[i].stack);
    }
}

/* Gives the number of raw bytes. */
static uint64_t compare(uint64_t seed, struct rt_repeats *repeats)
{
    static struct program program;
    static uint8_t raw[LONGEST_BATCH + 128];
    struct rt_converter plain, copying;
    meaning expected = { 0 }, got = { 0 };
    uint64_t total = 0;

    program = (struct program){ seed + 1 };
    assert_true(rt_converter_init(&plain, &(struct rt_converter_options){ .is_portable = true }));
    assert_true(rt_converter_init(&copying, &(struct rt_converter_options){ 0 }));
    copying.repeats = repeats;
    for (int batch = 0; batch < BATCHES; batch++) {
        uint8_t *end = raw, *wanted = raw + test_below(&program.random, LONGEST_BATCH);

        if (batch % 60 == 0)
            start_loop(&program);
        while (end < wanted)
            end = put_step(&program, end);
        *end = RT_RAW_TIME;
        total += end - raw;
        convert(&plain, raw, end, &expected);
        convert(&copying, raw, end, &got);
        assert_same_callers(&plain.callers, &copying.callers);
        if (!test_below(&program.random, 20)) /* as at a PSB */
            plain.callers.compressible = copying.callers.compressible = 0;
    }
    add_outcomes(&expected, plain.encoder.outcomes);
    add_outcomes(&got, copying.encoder.outcomes);
    assert_int_equal(got.count, expected.count);
    assert_true(!memcmp(got.items, expected.items, got.count));
    RT_RELEASE(&expected);
    RT_RELEASE(&got);
    rt_converter_release(&plain);
    rt_converter_release(&copying);
    return total;
}

static void copied_segments_equal_converted_ones(void **state)
{
    uint64_t total = 0, replayed = 0;

    (void)state;
    if (!rt_has_fast_bit_instructions())
        skip(); /* the recorder does not copy on such a processor */
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct rt_repeats *repeats = rt_repeats_create();
        assert_non_null(repeats);
        total += compare(seed, repeats);
        replayed += rt_repeats_replayed(repeats);
        free(repeats);
    }
    assert_in_range(replayed, total / 20, total);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(copied_segments_equal_converted_ones) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
