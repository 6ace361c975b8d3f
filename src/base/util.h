#ifndef RT_BASE_UTIL_H
#define RT_BASE_UTIL_H

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RT_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define RT_MIN(a, b) ((a) < (b) ? (a) : (b))
#define RT_MAX(a, b) ((a) > (b) ? (a) : (b))
/* -1, 0 or 1, for qsort. */
#define RT_ORDER(a, b) (((a) > (b)) - ((a) < (b)))

#define RT_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define RT_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define RT_INLINE static inline __attribute__((always_inline))
#define RT_NOINLINE static __attribute__((noinline))

/* A pointer that is freed, and a descriptor that is closed, when its scope ends. */
#define RT_AUTO_FREE __attribute__((cleanup(rt_free_at)))
#define RT_AUTO_CLOSE __attribute__((cleanup(rt_close_at)))

static inline void rt_free_at(void *variable)
{
    void *pointer;
    memcpy(&pointer, variable, sizeof pointer);
    free(pointer);
}

static inline void rt_close_at(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

/* Takes a pointer out of its variable, so that RT_AUTO_FREE leaves it alone. */
#define RT_TAKE(variable)                                                                                    \
    ({                                                                                                       \
        __auto_type taken_ = (variable);                                                                     \
        (variable) = NULL;                                                                                   \
        taken_;                                                                                              \
    })

/* A little-endian value of up to 8 bytes, at any alignment. */
static inline uint64_t rt_load(const void *bytes, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, bytes, size);
    return value;
}

static inline int64_t rt_sign_extend(uint64_t value, unsigned bits)
{
    return (int64_t)(value << (64 - bits)) >> (64 - bits);
}

/* The high bits of the result are the good ones. */
static inline uint64_t rt_hash(uint64_t value)
{
    return value * 0x9e3779b97f4a7c15ULL;
}

#endif
