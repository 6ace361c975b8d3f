/* Scripts that decode a struct sample. Its seed also chooses the options, the image and the calls. */
#ifndef TESTS_LIBIPT_SCRIPTS_H
#define TESTS_LIBIPT_SCRIPTS_H

#include "sample.h"
#include "transcript.h"

script decode_packets, decode_queries, decode_instructions, decode_blocks;

#endif
