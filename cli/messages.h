#ifndef CLI_MESSAGES_H
#define CLI_MESSAGES_H

#include "cli.h"

/* The command whose help a message about wrong usage points to. */
extern const struct cli_command *cli_running;

#endif
