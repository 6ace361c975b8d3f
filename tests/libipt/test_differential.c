/* Both libraries get the same calls on random traces. Every result, event, offset and time is compared. */
#include "differences.h"
#include "scripts.h"

#include "base/util.h"
#include "support/testing.h"

#include <inttypes.h>

enum { VALID_SEEDS = 250, DAMAGED_SEEDS = 600 };

static void agree_on_valid_traces(void **state)
{
    static struct sample sample;

    for (uint64_t seed = 0; seed < VALID_SEEDS; seed++) {
        sample_make(&sample, seed);
        assert_false(has_misordered_packets(&sample, 0, sample.trace_size));
        if (!libraries_agree(*state, &sample))
            fail_msg("seed %" PRIu64, seed);
    }
}

static bool manual_lists(const char *difference)
{
    RT_AUTO_FREE char *line = NULL;
    size_t size = 0;
    bool found = false;
    FILE *manual = fopen(MANUAL, "r");

    assert_non_null(manual);
    while (!found && getline(&line, &size, manual) > 0)
        found = !strncmp(line, "| ", 2) && !strncmp(line + 2, difference, strlen(difference));
    fclose(manual);
    return found;
}

static void agree_on_damaged_traces(void **state)
{
    static struct sample sample;
    unsigned unexplained = 0;

    for (uint64_t seed = 0; seed < DAMAGED_SEEDS; seed++) {
        sample_make(&sample, seed);
        sample_damage(&sample);
        RT_AUTO_FREE char *ours = transcribe(our_library(), *state, &sample);
        RT_AUTO_FREE char *theirs = transcribe(system_library(), *state, &sample);
        if (!strcmp(ours, theirs))
            continue;

        const char *reason = explain_difference(&sample, ours, theirs);
        printf("seed %" PRIu64 ": %s\n", seed, reason ?: "unexplained");
        if (!reason || !manual_lists(reason)) {
            show_difference(ours, theirs);
            unexplained++;
        }
    }
    assert_int_equal(unexplained, 0);
}

/* Damage that is too rare for the seeds above. Here no difference is excused. */
static void agree_on_rare_damage(void **state)
{
    static const struct {
        uint64_t seed;
        script *run;
        const char *damage;
    } cases[] = {
        { 328, decode_blocks, "outcomes left over before a change of mode" },
        { 813, decode_queries, "time cut short after a MODE" },
        { 1082, decode_queries, "a TIP after an OVF" },
        { 1242, decode_queries, "a bad TIP in a PSB+" },
        { 1259, decode_queries, "a CYC between TSC and TMA" },
        { 1904, decode_queries, "a TIP.PGE without an address in a PSB+" },
        { 2311, decode_queries, "a bad packet after an OVF" },
        { 2420, decode_queries, "a CBR of 0" },
        { 3403, decode_queries, "an unknown opcode after an OVF" },
        { 3661, decode_packets, "a CYC of ten bytes" },
    };
    static struct sample sample;
    (void)state;

    for (size_t i = 0; i < RT_COUNT(cases); i++) {
        sample_make(&sample, cases[i].seed);
        sample_damage(&sample);
        if (!libraries_agree(cases[i].run, &sample))
            fail_msg("%s", cases[i].damage);
    }
}

#define BOTH_TESTS(run)                                                                                      \
    { "valid: " #run, agree_on_valid_traces, .initial_state = (run) },                                       \
    {                                                                                                        \
        "damaged: " #run, agree_on_damaged_traces, .initial_state = (run)                                    \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        BOTH_TESTS(decode_packets),
        BOTH_TESTS(decode_queries),
        BOTH_TESTS(decode_instructions),
        BOTH_TESTS(decode_blocks),
        cmocka_unit_test(agree_on_rare_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
