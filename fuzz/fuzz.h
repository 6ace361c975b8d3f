/* What every target includes. A target defines fuzz_one(), and aborts if the library misbehaves. */
#ifndef FUZZ_FUZZ_H
#define FUZZ_FUZZ_H

#include <retread/base.h>

#include "base/util.h"

#include <elf.h>
#include <stdio.h>

void fuzz_one(const uint8_t *bytes, size_t size);

_Noreturn void fuzz_fail(const char *file, int line, const char *claim, const char *detail);

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition, ""))

/* For a call that no input may make fail. It may pass `&error`, here and below. */
#define MUST(call)                                                                                           \
    do {                                                                                                     \
        struct retread_error error;                                                                          \
        error.message[0] = '\0';                                                                             \
        if ((call) != RETREAD_OK)                                                                            \
            fuzz_fail(__FILE__, __LINE__, #call, error.message);                                             \
    } while (0)

/* Whether the call succeeded. A failure must be described, and must not be for lack of memory. */
#define WORKS(call)                                                                                          \
    ({                                                                                                       \
        struct retread_error error;                                                                          \
        error.code = RETREAD_OK;                                                                             \
        error.message[0] = '\0';                                                                             \
        fuzz_check_status(__FILE__, __LINE__, (call), &error);                                               \
    })

bool fuzz_check_status(const char *file, int line, enum retread_status status,
                       const struct retread_error *error);

/* Writes a file in the scratch folder. The path lasts until exit. */
const char *fuzz_file(const char *name, const void *bytes, size_t size);

/* Whether the library may touch a path: only in the scratch folder and among the fixtures. */
bool fuzz_is_inside(const char *path);

/* Discards what is written to it, after the sanitizers have checked the bytes. */
FILE *fuzz_sink(void);

/* A copy with a terminator. Free it. */
char *fuzz_text(const uint8_t *bytes, size_t size);

static inline bool fuzz_is_elf(const uint8_t *bytes, size_t size)
{
    return size > SELFMAG && !memcmp(bytes, ELFMAG, SELFMAG);
}

#endif
