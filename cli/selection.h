/* --tid and --time. */
#ifndef CLI_SELECTION_H
#define CLI_SELECTION_H

#include "cli.h"

#include <retread/flow.h>

cli_parser cli_parse_tids, cli_parse_time;

/* Puts the selection into the options. Returns an exit status. */
int cli_select(const struct retread_recording *recording, struct retread_flow_options *options);

/* Before decoding: whether the flow can be selected from. Returns an exit status. */
int cli_check_selection(const struct retread_recording *recording, const struct retread_flow *flow);

/* After it: says so if --time lies outside the trace. */
void cli_report_selection(const struct retread_recording *recording, const struct retread_flow *flow);

/* For the option --last of a command that lists instructions; 0 for all. */
extern uint64_t cli_last_instructions;

#endif
