/* The unwinding tables of one x86-64 program or library. */
#ifndef RT_UNWIND_MODULE_H
#define RT_UNWIND_MODULE_H

#include "sframe/container.h"

struct rt_module {
    struct rt_container container;
    struct retread_sframe *table; /* of its .sframe; NULL if it has none that can be used */
    struct rt_cfi_problem damage; /* the first in its .sframe */
};

/* Makes a module with a filled container ready for lookups. False when memory runs out. */
bool rt_module_prepare(struct rt_module *module);
void rt_module_release(struct rt_module *module);

#endif
