/* Scripts that decode a struct sample. Its seed also chooses the options, the image and the calls. */
#ifndef TESTS_LIBIPT_SCRIPTS_H
#define TESTS_LIBIPT_SCRIPTS_H

#include "sample.h"
#include "transcript.h"

script decode_packets, decode_queries, decode_instructions, decode_blocks;

/* The scripts' callback for unknown packets. */
int skip_unknown(struct pt_packet_unknown *unknown, const struct pt_config *config, const uint8_t *bytes,
                 void *context);

#endif
