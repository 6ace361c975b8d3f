#ifndef RT_BASE_ERROR_H
#define RT_BASE_ERROR_H

#include <retread/base.h>

/* Returns from the calling function unless the call gives RETREAD_OK. */
#define RT_TRY(call)                                                                                         \
    do {                                                                                                     \
        enum retread_status try_status_ = (call);                                                            \
        if (try_status_ != RETREAD_OK)                                                                       \
            return try_status_;                                                                              \
    } while (0)

/* Refuses a bad argument of a public function. */
#define RT_REQUIRE(condition, error)                                                                         \
    do {                                                                                                     \
        if (!(condition))                                                                                    \
            return rt_fail(error, RETREAD_ERR_ARGUMENT, "%s: bad argument: needs %s", __func__, #condition); \
    } while (0)

void rt_describe(struct retread_error *error, enum retread_status code, uint64_t position, const char *format,
                 ...) __attribute__((format(printf, 4, 5), cold));

/* These fill in the error, which may be NULL, and give its code. */
#define rt_fail_at(error, code, position, ...)                                                               \
    ({                                                                                                       \
        enum retread_status fail_code_ = (code);                                                             \
        rt_describe(error, fail_code_, position, __VA_ARGS__);                                               \
        fail_code_;                                                                                          \
    })
#define rt_fail(error, code, ...) rt_fail_at(error, code, RETREAD_NO_POSITION, __VA_ARGS__)
#define rt_fail_memory(error) rt_fail(error, RETREAD_ERR_MEMORY, "out of memory")

/* Appends errno's text to the message, and chooses the code by it. */
enum retread_status rt_fail_errno(struct retread_error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3), cold));

/*
 * Copies a caller's option struct, which may be NULL, older or newer than ours. Missing fields become zero;
 * unknown ones must be zero.
 */
enum retread_status rt_copy_options(void *ours, size_t our_size, const void *theirs,
                                    struct retread_error *error);

#endif
