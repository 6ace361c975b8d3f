#ifndef RT_IMAGE_DEMANGLE_H
#define RT_IMAGE_DEMANGLE_H

#include "base/arena.h"

#include <stdbool.h>

enum { RT_LONGEST_DEMANGLED = 16384 };

struct rt_demangled {
    size_t length;
    char text[RT_LONGEST_DEMANGLED + 1];
};

/* False if the name is not C++ or Rust, is malformed, or grows too long. A suffix from '@' on is kept. */
bool rt_demangle(const char *name, bool with_parameters, struct rt_demangled *result);

/* The demangled name, in the arena, or else `name` itself. NULL when memory runs out. */
const char *rt_demangled_copy(const char *name, struct rt_arena *arena);

#endif
