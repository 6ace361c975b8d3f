/* Option structs of other versions, and errors. */
#include "support/testing.h"

#include "base/error.h"

#include <errno.h>
#include <string.h>

struct options {
    size_t size;
    uint64_t first, second;
};

static void missing_fields_become_zero(void **state)
{
    struct options ours = { 1, 2, 3 }, older = { offsetof(struct options, second), 7, 8 };
    (void)state;

    assert_ok(rt_copy_options(&ours, sizeof ours, &older, &error));
    assert_memory_equal(&ours, (&(struct options){ sizeof ours, 7, 0 }), sizeof ours);
    assert_ok(rt_copy_options(&ours, sizeof ours, NULL, &error));
    assert_memory_equal(&ours, &(struct options){ sizeof ours }, sizeof ours);
}

static void unknown_fields_must_be_zero(void **state)
{
    struct options ours;
    uint64_t newer[4] = { sizeof newer, 7, 8, 0 };
    (void)state;

    assert_ok(rt_copy_options(&ours, sizeof ours, newer, &error));
    assert_int_equal(ours.second, 8);
    newer[3] = 1ULL << 63;
    assert_int_equal(rt_copy_options(&ours, sizeof ours, newer, NULL), RETREAD_ERR_UNSUPPORTED);
}

static void a_size_that_was_never_set_is_refused(void **state)
{
    struct options ours;
    (void)state;

    assert_int_equal(rt_copy_options(&ours, sizeof ours, &(struct options){ 0 }, NULL), RETREAD_ERR_ARGUMENT);
    assert_int_equal(rt_copy_options(&ours, sizeof ours, &(struct options){ SIZE_MAX }, NULL),
                     RETREAD_ERR_ARGUMENT);
}

static void an_error_may_quote_the_one_that_it_replaces(void **state)
{
    struct retread_error error;
    (void)state;

    errno = EACCES;
    assert_int_equal(rt_fail_errno(&error, "cannot open %s", "100%s"), RETREAD_ERR_PERMISSION);
    (void)rt_fail_at(&error, RETREAD_ERR_FORMAT, 12, "outer: %s", error.message);
    assert_string_equal(error.message, "outer: cannot open 100%s: Permission denied");
    assert_int_equal(error.position, 12);
    (void)rt_fail(&error, RETREAD_ERR_LIMIT, "%5000s", "long");
    assert_int_equal(strlen(error.message), sizeof error.message - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(missing_fields_become_zero),
        cmocka_unit_test(unknown_fields_must_be_zero),
        cmocka_unit_test(a_size_that_was_never_set_is_refused),
        cmocka_unit_test(an_error_may_quote_the_one_that_it_replaces),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
