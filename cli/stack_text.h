/* Unwound stacks as text. */
#ifndef CLI_STACK_TEXT_H
#define CLI_STACK_TEXT_H

#include "cli.h"

#include <retread/stacks.h>

enum cli_stack_format { CLI_STACK_TEXT, CLI_STACK_ADDR, CLI_STACK_OFFSET };

/* Whose stack it is. Only CLI_STACK_TEXT shows this. */
struct cli_stack_owner {
    const char *name; /* may be NULL */
    int32_t pid, tid;
    uint64_t time;
    bool hit_trigger;
};

void cli_print_stack(FILE *stream, enum cli_stack_format format, const struct cli_stack_owner *owner,
                     const struct retread_unwind_stack *stack);

/* Sums up on standard error the stacks that ended early, with the remedies. Returns their number. */
uint64_t cli_report_stacks(const struct retread_stacks *stacks, bool emulated);

#endif
