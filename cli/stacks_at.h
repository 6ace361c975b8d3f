/* 'stacks --at LOC -- COMMAND'. */
#ifndef CLI_STACKS_AT_H
#define CLI_STACKS_AT_H

#include "stack_text.h"

/* --at, --skip, --count and --uprobe. */
extern const struct cli_option cli_stacks_at_options[];

/* Returns the exit status. */
int cli_stacks_at(char **command, enum cli_stack_format format);

#endif
