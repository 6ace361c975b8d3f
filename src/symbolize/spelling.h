/* What compilers add to a function's name, and whether a symbol has the name that a user typed. */
#ifndef RT_SYMBOLIZE_SPELLING_H
#define RT_SYMBOLIZE_SPELLING_H

#include "image/demangle.h"

/* The length of "f" for "f.cold" or "f.cold.2", and the whole length for any other name. */
size_t rt_length_without_cold_suffix(const char *linker_name);

/* Whether it is a piece that was split off a function, such as f.cold or f.part.0, at which no call begins.
 */
bool rt_is_function_piece(const char *linker_name);

/* A JIT function's name without the mark of the compiler tier that made this code. NULL without memory. */
const char *rt_name_without_tier(const char *name, struct rt_arena *arena);

enum rt_name_match {
    RT_NAME_DIFFERS,
    RT_NAME_ENDS_ALIKE, /* as "handle" and "Server::handle" do for "net::Server::handle" */
    RT_NAME_MATCHES,
};

/*
 * A specialised copy such as f.constprop.0 matches "f", but a piece matches only its own whole name. Spaces,
 * ABI tags and anonymous namespaces do not count, nor do parameters or template arguments that `wanted`
 * omits.
 */
enum rt_name_match rt_match_name(const char *linker_name, const char *wanted);

/* The name that all overloads, instances and copies of a function share. */
void rt_common_name(const char *linker_name, struct rt_demangled *name);

#endif
