/* Opening the INPUT operand. */
#ifndef CLI_INPUT_H
#define CLI_INPUT_H

#include "cli.h"

#include <retread/recording.h>

/* --symfs, and for raw streams --elf, --raw, --maps, --cpu and the clock's parameters. */
extern const struct cli_option cli_input_options[];

/* Opens the one operand, or perf.data, and prints its warnings. Returns the exit status. */
int cli_open_input(int operand_count, char **operands, struct retread_recording **recording);

/* Fails, with a message, if the recording holds no trace. Returns the exit status. */
int cli_require_trace(const struct retread_recording *recording);

#endif
