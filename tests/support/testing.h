/* What every C test includes. */
#ifndef TESTS_TESTING_H
#define TESTS_TESTING_H

#include <retread/base.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* Fails the test, with the error's message, unless the call succeeds. The call may pass `&error`. */
#define assert_ok(call)                                                                                      \
    do {                                                                                                     \
        struct retread_error error = { 0 };                                                                  \
        enum retread_status assert_status_ = (call);                                                         \
        if (assert_status_ != RETREAD_OK)                                                                    \
            fail_msg("%s: %s: %s", #call, retread_status_text(assert_status_), error.message);               \
    } while (0)

/* A seeded generator: the state is the seed. */
uint64_t test_random(uint64_t *state);
/* From 0 to bound - 1. */
uint64_t test_below(uint64_t *state, uint64_t bound);

/* A path in a folder that is removed at exit. The string lasts until then. */
const char *test_path(const char *name);
/* Writes test_path(name) and returns it. */
const char *test_file(const char *name, const void *bytes, size_t size);

#endif
