/* Each call by which our code gets memory. The linker sends it here: area.cmake reads the FAILING lines. */
#include "allocators.h"

#include "base/arena.h"
#include "base/map.h"

#include <errno.h>
#include <execinfo.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/mman.h>

struct allocations *allocations;

static bool is_doomed(void)
{
    if (!allocations || ++allocations->count != allocations->doomed)
        return false;
    allocations->caller_count = backtrace(allocations->callers, MOST_CALLERS);
    errno = ENOMEM;
    return true;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): these are lists of parameters and arguments */
#define FAILING(type, name, failure, parameters, arguments)                                                  \
    type __real_##name parameters;                                                                           \
    type __wrap_##name parameters                                                                            \
    {                                                                                                        \
        return is_doomed() ? failure : __real_##name arguments;                                              \
    }

#define FAILING_FORMATTER(type, name, takes_list)                                                            \
    type __wrap_##name(char **text, const char *format, ...)                                                 \
    {                                                                                                        \
        va_list list;                                                                                        \
        va_start(list, format);                                                                              \
        type length = takes_list(text, format, list);                                                        \
        va_end(list);                                                                                        \
        return length;                                                                                       \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* clang-format off */
FAILING(void *, malloc, NULL, (size_t size), (size))
FAILING(void *, calloc, NULL, (size_t count, size_t size), (count, size))
FAILING(void *, realloc, NULL, (void *old, size_t size), (old, size))
FAILING(void *, reallocarray, NULL, (void *old, size_t count, size_t size), (old, count, size))
FAILING(void *, aligned_alloc, NULL, (size_t alignment, size_t size), (alignment, size))
FAILING(int, posix_memalign, ENOMEM, (void **result, size_t alignment, size_t size), (result, alignment, size))
FAILING(char *, strdup, NULL, (const char *text), (text))
FAILING(char *, strndup, NULL, (const char *text, size_t size), (text, size))
FAILING(char *, realpath, NULL, (const char *path, char *result), (path, result))
FAILING(int, vasprintf, -1, (char **text, const char *format, va_list list), (text, format, list))
FAILING_FORMATTER(int, asprintf, __wrap_vasprintf)
FAILING(FILE *, fopen, NULL, (const char *path, const char *mode), (path, mode))
FAILING(FILE *, fdopen, NULL, (int fd, const char *mode), (fd, mode))
FAILING(FILE *, open_memstream, NULL, (char **text, size_t *size), (text, size))
FAILING(FILE *, fopencookie, NULL, (void *cookie, const char *mode, cookie_io_functions_t calls), (cookie, mode, calls))
FAILING(void *, ZSTD_createDStream, NULL, (void), ())

/* These take memory only now and then, but any call may be the one. */
FAILING(void *, rt_arena_alloc, NULL, (struct rt_arena *arena, size_t size), (arena, size))
FAILING(char *, rt_arena_text, NULL, (struct rt_arena *arena, const char *text, size_t size), (arena, text, size))
/* clang-format on */

uint64_t *__real_rt_map_insert(struct rt_map *map, uint64_t key);

uint64_t *__wrap_rt_map_insert(struct rt_map *map, uint64_t key)
{
    return key && !rt_map_find(map, key) && is_doomed() ? NULL : __real_rt_map_insert(map, key);
}

void *__real_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset);

void *__wrap_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    return is_doomed() ? MAP_FAILED : __real_mmap(address, size, protection, flags, fd, offset);
}
