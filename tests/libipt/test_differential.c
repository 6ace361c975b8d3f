/* Both libraries get the same calls on random traces. Every result, event, offset and time is compared. */
#include "scripts.h"

#include "base/util.h"
#include "support/testing.h"

#include <inttypes.h>

enum { VALID_SEEDS = 250, DAMAGED_SEEDS = 400 };

static void agree_on_valid_traces(void **state)
{
    static struct sample sample;

    for (uint64_t seed = 0; seed < VALID_SEEDS; seed++) {
        sample_make(&sample, seed);
        if (!libraries_agree(*state, &sample))
            fail_msg("seed %" PRIu64, seed);
    }
}

/* Where an event cannot be reached, we refuse the next branch. The system's instruction decoder runs past it.
 */
static bool refuses_sooner(const char *ours, const char *theirs)
{
    static const char refusal[] = "insn_next = <trace stream does not match query>";
    size_t line = first_difference(ours, theirs);

    return !strncmp(ours + line, refusal, strlen(refusal));
}

/* Damage can also put packets in an order that has no meaning. Only a few traces may differ over that. */
static void agree_on_damaged_traces(void **state)
{
    static struct sample sample;
    unsigned refused = 0, differing = 0, most = *state == decode_packets ? 0 : DAMAGED_SEEDS / 40;

    for (uint64_t seed = 0; seed < DAMAGED_SEEDS; seed++) {
        sample_make(&sample, seed);
        sample_damage(&sample);
        RT_AUTO_FREE char *ours = transcribe(our_library(), *state, &sample);
        RT_AUTO_FREE char *theirs = transcribe(system_library(), *state, &sample);
        if (!strcmp(ours, theirs))
            continue;
        if (refuses_sooner(ours, theirs) ? ++refused > 2 * most : ++differing > most) {
            show_difference(ours, theirs);
            fail_msg("seed %" PRIu64 " is one too many", seed);
        }
    }
    printf("of %d traces, %u are refused sooner and %u differ otherwise\n", DAMAGED_SEEDS, refused,
           differing);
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
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
