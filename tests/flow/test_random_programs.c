#include "flow/agreement.h"
#include "flow/machine.h"

#include "base/util.h"
#include "support/testing.h"

enum { TRACE_SIZE = 70 << 10 };

static struct machine_run run;

static uint64_t seed_count(void)
{
    const char *wanted = getenv("RETREAD_TEST_SEEDS");
    return wanted ? strtoull(wanted, NULL, 10) : 40;
}

static struct decoded decode(bool with_libraries)
{
    struct retread_recording *recording = machine_recording(&run, with_libraries);
    struct decoded decoded = decode_every_way(recording, 1);
    retread_recording_close(recording);
    return decoded;
}

static void try_seed(uint64_t seed, void (*check)(uint64_t seed))
{
    machine_run(&run, seed, TRACE_SIZE);
    check(seed);
    machine_release(&run);
}

static void for_each_seed(uint64_t first, void (*check)(uint64_t seed))
{
    for (uint64_t seed = first; seed < first + seed_count(); seed++) {
        if (getenv("RETREAD_TEST_SEEDS"))
            print_message("seed %lu\n", seed);
        try_seed(seed, check);
    }
}

static void check_exact(uint64_t seed)
{
    struct decoded decoded = decode(true);

    if (decoded.addresses.count != run.addresses.count || decoded.gaps != run.overflows ||
        memcmp(decoded.addresses.items, run.addresses.items, run.addresses.count * sizeof(uint64_t)) != 0)
        fail_msg("seed %lu: %zu instructions and %lu gaps, not %zu and %lu, or in another order", seed,
                 decoded.addresses.count, decoded.gaps, run.addresses.count, run.overflows);
    RT_RELEASE(&decoded.addresses);
}

static void every_path_decodes_what_ran(void **state)
{
    (void)state;
    for_each_seed(0, check_exact);
    try_seed(638, check_exact); /* an indirect call just as the library changes */
}

static void check_nothing_invented(uint64_t seed)
{
    struct decoded decoded = decode(false);
    size_t matched = 0;

    RT_EACH (address, &run.addresses)
        matched += matched < decoded.addresses.count && decoded.addresses.items[matched] == *address;
    if (matched != decoded.addresses.count)
        fail_msg("seed %lu: instruction %zu never ran", seed, matched);
    assert_true(decoded.gaps && matched);
    RT_RELEASE(&decoded.addresses);
}

static void missing_code_invents_nothing(void **state)
{
    (void)state;
    for_each_seed(1000, check_nothing_invented);
    try_seed(1655, check_nothing_invented); /* few deferred TIPs outside the missing code */
}

static void check_damaged(uint64_t seed)
{
    uint64_t random = seed;
    size_t intact = run.trace.count / 4;

    for (size_t flips = 1 << test_below(&random, 10); flips--;) {
        size_t at = intact + test_below(&random, run.trace.count - intact - 16);
        for (size_t length = test_below(&random, 4) ? 1 : 16; length--;)
            run.trace.items[at + length] ^= 1 << test_below(&random, 8);
    }
    run.trace.count -= test_below(&random, 20);

    /* Each byte of the intact part stands for at least a tenth of an instruction. */
    struct decoded decoded = decode(true);
    assert_true(decoded.addresses.count > intact / 10);
    assert_memory_equal(decoded.addresses.items, run.addresses.items, intact / 10 * sizeof(uint64_t));
    RT_RELEASE(&decoded.addresses);
}

static void every_path_agrees_on_damaged_traces(void **state)
{
    (void)state;
    for_each_seed(2000, check_damaged);

    /* A huge CYC just after a fault, and 32-bit mode at a 64-bit address. */
    static const uint64_t once_failed[] = { 2136, 2234 };
    for (size_t i = 0; i < RT_COUNT(once_failed); i++)
        try_seed(once_failed[i], check_damaged);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_path_decodes_what_ran),
        cmocka_unit_test(missing_code_invents_nothing),
        cmocka_unit_test(every_path_agrees_on_damaged_traces),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
