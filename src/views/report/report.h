/*
 * What a report and the viewer both learn in their one pass over a recording. A report writes all of it into
 * its page; the viewer keeps it as an index. docs/view.md describes the JSON.
 */
#ifndef RT_VIEWS_REPORT_REPORT_H
#define RT_VIEWS_REPORT_REPORT_H

#include "views/report/latencies.h"
#include "views/report/profile.h"
#include "views/report/timeline.h"
#include "views/report/waits.h"

#include <retread/report.h>

struct rt_report {
    const struct retread_recording *recording;
    struct rt_quoting quoting;
    struct rt_report_names names;
    pthread_mutex_t lock; /* guards the timeline while the pass is under way */
    struct rt_report_timeline timeline;
    size_t late_room; /* for the last calls */
    struct rt_latencies latencies;
    struct rt_report_waits waits;
    struct rt_report_profile profile; /* of the whole run */
    uint64_t sample_count;
};

/* The caller then sets the rules of the timeline. */
void rt_report_init(struct rt_report *report, const struct retread_recording *recording, uint32_t flags,
                    const char *source_folder);
void rt_report_release(struct rt_report *report);

/* One pass. The timeline includes the latencies and the waits. `profile` may be NULL; it is finished, but has
 * no lines. */
enum retread_status rt_report_read_flow(struct rt_report *report, struct retread_flow *flow,
                                        bool fills_timeline, struct rt_report_profile *profile,
                                        struct retread_error *error);
enum retread_status rt_report_read_stacks(struct rt_report *report, struct retread_stacks *stacks,
                                          struct retread_error *error);

/* These write members of an open object. The summary is the first, one of the next two, and the progress. */
void rt_report_write_summary(const struct rt_report *report, struct rt_writer *json);
void rt_report_write_gaps(const struct rt_report *report, struct retread_flow *flow, struct rt_writer *json);
void rt_report_write_short_stacks(const struct retread_stacks *stacks, struct rt_writer *json);

/* Writes an item of the list of gaps. `file` may be NULL. `text` describes the first of them. */
void rt_report_write_gap(struct rt_writer *json, const char *cause, const char *file, const char *text,
                         uint64_t count);

#endif
