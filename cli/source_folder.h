/* --source-dir, for the commands that quote source lines. */
#ifndef CLI_SOURCE_FOLDER_H
#define CLI_SOURCE_FOLDER_H

#include "cli.h"

extern const struct cli_option cli_source_folder_options[];
extern const char *cli_source_folder; /* NULL unless it was given */

#endif
