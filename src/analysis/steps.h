#ifndef RT_ANALYSIS_STEPS_H
#define RT_ANALYSIS_STEPS_H

#include <retread/calls.h>

/* Without the survey, the summary knows nothing, and an outer frame opens only when a return reveals it. */
enum retread_status rt_calls_open(struct retread_flow *flow, const struct retread_calls_options *options,
                                  bool surveys, struct retread_calls **calls, struct retread_error *error);

/* Not if the flow is one thread, followed without a break from its program's entry point. Rewinds the flow.
 */
enum retread_status rt_may_have_outer_frames(struct retread_flow *flow, bool *may,
                                             struct retread_error *error);

#endif
