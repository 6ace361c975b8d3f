/*
 * What every part of the library shares.
 *
 * A function that can fail returns a status and, if its last argument is not NULL, describes the failure
 * there. A NULL for any other pointer is RETREAD_ERR_ARGUMENT unless the function says otherwise. An option
 * struct starts with its size: zero it, set `size` to its sizeof, and fill in what you need.
 *
 * Unless a comment says otherwise:
 * - An option struct, and what it points to, is needed only during the call. A callback's context is needed
 *   for as long as the object that calls it.
 * - What a callback is given lasts until it returns.
 * - A pointer that an object hands out is not to be freed, and lasts as long as that object.
 * - An object must not outlive the recording, flow or image that it was made from.
 */
#ifndef RETREAD_BASE_H
#define RETREAD_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define RETREAD_API extern "C" __attribute__((visibility("default")))
#else
#define RETREAD_API extern __attribute__((visibility("default")))
#endif

enum retread_status {
    RETREAD_OK,
    RETREAD_END, /* nothing more to read; not a failure */
    RETREAD_ERR_ARGUMENT,
    RETREAD_ERR_MEMORY,
    RETREAD_ERR_IO,
    RETREAD_ERR_PERMISSION,
    RETREAD_ERR_NOT_FOUND,
    RETREAD_ERR_FORMAT,      /* damaged input, or input of another kind */
    RETREAD_ERR_TRUNCATED,   /* the input ends in the middle of something */
    RETREAD_ERR_UNSUPPORTED, /* valid, but beyond this version or this machine */
    RETREAD_ERR_LIMIT,       /* past a documented limit */
    RETREAD_ERR_MISMATCH,    /* two inputs that do not belong together */
    RETREAD_ERR_NOT_MAPPED,
    RETREAD_ERR_UNKNOWN_OPCODE,
    RETREAD_ERR_BAD_PACKET,
    RETREAD_ERR_TOOL, /* a program that retread runs is missing or failed */
    RETREAD_ERR_CANCELLED,
};

#define RETREAD_NO_POSITION UINT64_MAX

struct retread_error {
    enum retread_status code;
    uint64_t position;  /* a byte offset in the input, or RETREAD_NO_POSITION */
    char message[1024]; /* the file, the place, the cause and the remedy; may quote untrusted text */
};

/* A few words for a status. The string is static. */
RETREAD_API const char *retread_status_text(enum retread_status status);

RETREAD_API const char *retread_version(void);

#endif
