/* The summary of gaps on standard error. */
#ifndef CLI_GAP_TEXT_H
#define CLI_GAP_TEXT_H

#include <retread/shard.h>

/* Each returns the number of gaps. */
uint64_t cli_report_gaps(struct retread_flow *flow);
uint64_t cli_report_merged_gaps(const struct retread_merged *merged);

#endif
