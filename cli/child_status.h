/* How a command ends that has run the user's program. */
#ifndef CLI_CHILD_STATUS_H
#define CLI_CHILD_STATUS_H

#include <stdbool.h>

/*
 * Returns `own_status` if that is a failure, and else the program's exit status, or 128 plus the signal that
 * ended it. If Ctrl-C reached this process and ended the program, it does not return, but dies of SIGINT.
 */
int cli_end_like_child(int own_status, int wait_status, bool was_interrupted);

#endif
