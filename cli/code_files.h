/* The code of a raw stream, as --elf, --raw and --maps name it. */
#ifndef CLI_CODE_FILES_H
#define CLI_CODE_FILES_H

#include "cli.h"

#include <retread/recording.h>

cli_parser cli_elf_file, cli_raw_file, cli_maps_file;

/* In the order in which they were given. Returns the exit status. */
int cli_add_code_files(struct retread_recording *recording);

#endif
