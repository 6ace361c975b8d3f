/* A view of the pass that fills in a report's profile. Each worker sums up its own batches. */
#ifndef RT_VIEWS_REPORT_WEIGHER_H
#define RT_VIEWS_REPORT_WEIGHER_H

#include "callstack/pass.h"
#include "views/report/profile.h"

/* A zeroed one is closed. */
struct rt_weigher {
    struct rt_worker_weights *workers;
    size_t worker_count;
};

/* These give false when memory runs out. The pass `needs_time`. */
bool rt_weigher_open(struct rt_weigher *weigher, const struct retread_flow *flow, struct rt_view *view);
bool rt_weigher_finish(struct rt_weigher *weigher, struct retread_flow *flow,
                       struct rt_report_profile *profile);
void rt_weigher_close(struct rt_weigher *weigher);

#endif
