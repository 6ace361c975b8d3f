/* Whether the program crashed. The pass notes what may be a crash, and <retread/crash.h> then examines that
 * spot. */
#ifndef RT_VIEWS_REPORT_ENDING_H
#define RT_VIEWS_REPORT_ENDING_H

#include "views/report/profile.h"
#include "views/report/timeline.h"

/* Writes "crash", if there was one. The pass over the flow must have ended. */
enum retread_status rt_report_write_ending(const struct rt_report_timeline *timeline,
                                           struct retread_flow *flow, struct rt_quoting quoting,
                                           struct rt_writer *json, struct retread_error *error);

#endif
