/* What the commands that follow a recording's flow share. */
#ifndef CLI_DECODE_H
#define CLI_DECODE_H

#include "input.h"

#include <retread/flow.h>

cli_parser cli_parse_jobs; /* uint32_t */

/* --jobs, --tid, --time and --strict. */
extern const struct cli_option cli_decode_options[];

struct cli_decoding {
    struct retread_recording *recording;
    struct retread_flow *flow;
    struct retread_stacks *stacks; /* instead of the flow, for a view of samples */
    FILE *output;
    const struct cli_decoding *earlier; /* see cli_decode_pair() */
};

typedef enum retread_status cli_view(const struct cli_decoding *decoding, struct retread_error *error);

/*
 * Opens the input, its flow and the output, calls the view, and sums up the gaps on standard error.
 * `flow_flags` are enum retread_flow_flag. Returns the exit status.
 */
int cli_decode(int operand_count, char **operands, uint32_t flow_flags, cli_view *view);

/* The same, but a recording with no trace goes to `sample_view`. If `view` is NULL, every recording does. */
int cli_decode_either(int operand_count, char **operands, uint32_t flow_flags, cli_view *view,
                      cli_view *sample_view);

/* Calls the view for each operand in turn. It has an output only for the last. */
int cli_decode_each(int operand_count, char **operands, uint32_t flow_flags, cli_view *view);

/* Calls the view once, for the second of two operands, with the first one open as `earlier`. */
int cli_decode_pair(char **operands, cli_view *view);

#endif
