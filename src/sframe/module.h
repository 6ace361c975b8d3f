/* The unwinding tables of one x86-64 program or library. */
#ifndef RT_SFRAME_MODULE_H
#define RT_SFRAME_MODULE_H

#include "sframe/container.h"

struct rt_module {
    struct rt_container container;
    struct retread_sframe *table; /* of its .sframe; NULL if it has none that can be used */
    struct rt_cfi_problem damage; /* the first in its .sframe */
};

/* Makes a module with a filled container ready for lookups. False when memory runs out. */
bool rt_module_prepare(struct rt_module *module);
void rt_module_release(struct rt_module *module);

/* The rule of the kernel's signal frame, on which the C library's trampoline runs. */
extern const struct retread_sframe_rule rt_sigreturn_rule;

/* Knows, by their instructions, the stubs that often have no table: PLT entries and the signal trampoline. */
bool rt_stub_rule(const uint8_t *code, uint64_t size, uint64_t offset, bool is_return,
                  struct retread_sframe_rule *rule);

#endif
