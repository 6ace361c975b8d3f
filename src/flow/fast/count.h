/* Counting blocks: threads take shares of the trace, and their tallies are added up. */
#ifndef RT_FLOW_FAST_COUNT_H
#define RT_FLOW_FAST_COUNT_H

#include "flow/fast/tally.h"
#include "flow/flow.h"

/* count_workers.c: on every job, by the fast path. */
enum retread_status rt_count_in_parallel(struct retread_flow *flow, struct rt_tally *tally,
                                         struct retread_error *error);

/* count_records.c: from the records, for filters that need each block's time. */
enum retread_status rt_count_records(struct retread_flow *flow, struct rt_tally *tally,
                                     struct retread_error *error);

/* An indirect jump or call to an address. Other branches are ignored. */
void rt_count_edge(const struct retread_flow *flow, struct rt_tally *tally, const struct retread_block *from,
                   uint64_t view, uint64_t address);

/* Whether an event shows that its thread was traced. */
bool rt_event_shows_thread(const struct retread_event *event);

#endif
