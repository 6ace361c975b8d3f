/* Code that often has no table, and is known by its instructions: PLT entries and the signal trampoline. */
#ifndef RT_UNWIND_STUBS_H
#define RT_UNWIND_STUBS_H

#include <retread/sframe.h>

/* The rule of the kernel's signal frame, on which the C library's trampoline runs. */
extern const struct retread_sframe_rule rt_sigreturn_rule;

/* The rule at `offset` in `code`. False if no stub is there. */
bool rt_stub_rule(const uint8_t *code, uint64_t size, uint64_t offset, bool is_return,
                  struct retread_sframe_rule *rule);

#endif
