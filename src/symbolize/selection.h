/* The functions that a user means by a name. */
#ifndef RT_SYMBOLIZE_SELECTION_H
#define RT_SYMBOLIZE_SELECTION_H

#include "base/array.h"

#include <retread/calls.h>

enum { RT_SUGGESTIONS = 3 };

/* Zero it, then set `name`: the linker's, or the demangled one with or without its parameters. */
struct rt_selection {
    const char *name;
    RT_ARRAY(uint8_t) verdicts; /* by function */
    const char *suggestions[RT_SUGGESTIONS];
    size_t suggestion_count;
    bool found, out_of_memory;
};

/* The compiler's clones of a function, such as "f.constprop.0", go by its name too. */
bool rt_selection_has(struct rt_selection *selection, const struct retread_function *function);
/* Fails, with near names, if nothing was ever selected. The functions that were offered must still exist. */
enum retread_status rt_selection_check(const struct rt_selection *selection, struct retread_error *error);
void rt_selection_release(struct rt_selection *selection);

#endif
