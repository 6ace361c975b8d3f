/* Function names as people write them, against those that a compiler makes. */
#ifndef RT_PROBE_NAMES_H
#define RT_PROBE_NAMES_H

#include <stdbool.h>

/* Whether it is a piece that was split off a function, such as f.cold, at which no call begins. */
bool rt_is_function_piece(const char *name);

/*
 * Whether a symbol is the function `wanted`, or a specialised copy such as f.constprop.0. Spaces, ABI tags
 * and anonymous namespaces do not count, nor do template arguments if `wanted` has none.
 */
bool rt_is_loosely_called(const char *linker_name, const char *wanted);

#endif
