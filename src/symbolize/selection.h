/* The functions that a user means by a name. */
#ifndef RT_SYMBOLIZE_SELECTION_H
#define RT_SYMBOLIZE_SELECTION_H

#include "base/array.h"

#include <retread/calls.h>

enum { RT_SUGGESTIONS = 3 };

/*
 * Zero it, then set `name`. That is the linker's name or the demangled one, with or without its parameters,
 * of the function or of an alias. "f" means all static functions of that name, and "f@a.c" or "a.c:f" one of
 * them. If no binary has a function of that name, it may be the last part of one, as "handle" is of
 * "Server::handle". "::f" is never taken that way.
 */
struct rt_selection {
    const char *name;
    RT_ARRAY(uint8_t) verdicts; /* by function */
    const char *suggestions[RT_SUGGESTIONS];
    size_t suggestion_count;
    const char *by_last_name[RT_SUGGESTIONS]; /* the linker's names of different functions that it selected */
    size_t by_last_name_count;
    bool searched_image, image_has_name, found_whole_name;
    bool found, out_of_memory;
};

/*
 * The compiler's clones of a function, such as "f.constprop.0", go by its name too. The answer does not
 * depend on which functions were offered before. `function` is from rt_function_shown().
 */
bool rt_selection_has(struct rt_selection *selection, const struct retread_function *function);
/*
 * Fails if nothing was ever selected, or if the name is the last part of several that were. The functions
 * that were offered must still exist.
 */
enum retread_status rt_selection_check(const struct rt_selection *selection, struct retread_error *error);
void rt_selection_release(struct rt_selection *selection);

#endif
