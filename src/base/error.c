#include "base/error.h"

#include "base/util.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const char *retread_version(void)
{
    return RETREAD_VERSION;
}

const char *retread_status_text(enum retread_status status)
{
    static const char *const texts[] = {
        [RETREAD_OK] = "success",
        [RETREAD_END] = "end of input",
        [RETREAD_ERR_ARGUMENT] = "bad argument",
        [RETREAD_ERR_MEMORY] = "out of memory",
        [RETREAD_ERR_IO] = "input or output failed",
        [RETREAD_ERR_PERMISSION] = "not permitted",
        [RETREAD_ERR_NOT_FOUND] = "not found",
        [RETREAD_ERR_FORMAT] = "damaged or of the wrong kind",
        [RETREAD_ERR_TRUNCATED] = "cut short",
        [RETREAD_ERR_UNSUPPORTED] = "not supported",
        [RETREAD_ERR_LIMIT] = "past a limit",
        [RETREAD_ERR_MISMATCH] = "inputs do not match",
        [RETREAD_ERR_NOT_MAPPED] = "not mapped",
        [RETREAD_ERR_UNKNOWN_OPCODE] = "unknown opcode",
        [RETREAD_ERR_BAD_PACKET] = "bad packet payload",
        [RETREAD_ERR_TOOL] = "another program failed",
        [RETREAD_ERR_CANCELLED] = "cancelled",
    };
    return (size_t)status < RT_COUNT(texts) ? texts[status] : "unknown status";
}

static void describe(struct retread_error *error, enum retread_status code, uint64_t position,
                     const char *format, va_list arguments)
{
    /* An argument may be the message that this one replaces. */
    char message[sizeof error->message];
    vsnprintf(message, sizeof message, format, arguments);
    error->code = code;
    error->position = position;
    memcpy(error->message, message, strlen(message) + 1);
}

void rt_describe(struct retread_error *error, enum retread_status code, uint64_t position, const char *format,
                 ...)
{
    if (!error)
        return;
    va_list arguments;
    va_start(arguments, format);
    describe(error, code, position, format, arguments);
    va_end(arguments);
}

static enum retread_status status_of(int number)
{
    switch (number) {
    case ENOMEM: return RETREAD_ERR_MEMORY;
    case ENOENT:
    case ENOTDIR: return RETREAD_ERR_NOT_FOUND;
    case EACCES:
    case EPERM: return RETREAD_ERR_PERMISSION;
    default: return RETREAD_ERR_IO;
    }
}

enum retread_status rt_fail_errno(struct retread_error *error, const char *format, ...)
{
    int number = errno;
    enum retread_status code = status_of(number);
    if (!error)
        return code;

    va_list arguments;
    va_start(arguments, format);
    describe(error, code, RETREAD_NO_POSITION, format, arguments);
    va_end(arguments);
    errno = number;
    return rt_fail(error, code, "%s: %m", error->message);
}

enum retread_status rt_copy_options(void *ours, size_t our_size, const void *theirs,
                                    struct retread_error *error)
{
    enum { LARGEST_OPTIONS = 4096 };
    size_t their_size = theirs ? *(const size_t *)theirs : 0;

    memset(ours, 0, our_size);
    if (theirs && (their_size < sizeof(size_t) || their_size > LARGEST_OPTIONS))
        return rt_fail(error, RETREAD_ERR_ARGUMENT, "an option struct's size is %zu: set it to its sizeof",
                       their_size);
    for (size_t i = our_size; i < their_size; i++)
        if (((const char *)theirs)[i])
            return rt_fail(error, RETREAD_ERR_UNSUPPORTED,
                           "an option is set that libretread %s does not know: upgrade it", RETREAD_VERSION);
    if (theirs)
        memcpy(ours, theirs, RT_MIN(our_size, their_size));
    *(size_t *)ours = our_size;
    return RETREAD_OK;
}
