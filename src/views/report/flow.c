/* The pass over a trace. */
#include "views/report/viewer.h"

#include "base/error.h"
#include "base/lock.h"

static bool add_steps(struct rt_report *report, struct rt_latencies *latencies,
                      const struct retread_step *steps, size_t count)
{
    RT_LOCK(&report->lock);
    bool timed = report->timeline.timed;

    for (const struct retread_step *step = steps; step < steps + count; step++) {
        struct rt_example_call call = { rt_step_start(step, timed),
                                        rt_step_end(step, timed) - rt_step_start(step, timed),
                                        step->instructions - step->start_instructions,
                                        step->flags,
                                        step->tid,
                                        step->depth };
        if (!rt_report_timeline_add(&report->timeline, step) ||
            (step->kind == RETREAD_STEP_LEAVE && !rt_latencies_add(latencies, step->function, &call)))
            return false;
    }
    return true;
}

enum retread_status rt_report_profile_flow(struct rt_report_profiles *profiles,
                                           const struct retread_recording *recording,
                                           struct retread_flow *flow, struct retread_error *error)
{
    RT_TRY(rt_report_profiles_add(profiles, RETREAD_WEIGHT_INSTRUCTIONS, error));
    if (retread_flow_is_timed(flow))
        RT_TRY(rt_report_profiles_add(profiles, RETREAD_WEIGHT_TIME, error));
    for (size_t i = 0; i < profiles->count; i++) {
        RT_TRY(retread_profile_add_flow(profiles->items[i].paths, recording, flow, NULL, error));
        RT_TRY(retread_profile_add_flow(profiles->items[i].lines, recording, flow, NULL, error));
    }
    return RETREAD_OK;
}

enum retread_status rt_report_read_flow(struct rt_report *report, struct retread_flow *flow,
                                        struct retread_error *error)
{
    struct rt_latencies latencies = { .has_periods = report->latencies.has_periods };
    struct retread_calls *calls;
    const struct retread_step *steps;
    size_t count;
    enum retread_status status;

    report->timeline.timed = retread_flow_is_timed(flow);
    RT_TRY(retread_calls_open(flow, NULL, &calls, error));
    while (!(status = retread_calls_next(calls, &steps, &count, error)))
        if (!add_steps(report, &latencies, steps, count) && (status = rt_fail_memory(error)))
            break;
    pthread_mutex_lock(&report->lock);
    if (status == RETREAD_END)
        status = rt_report_timeline_finish(&report->timeline) &&
                         rt_latencies_merge(&report->latencies, &latencies, &report->timeline.numbers)
                     ? RETREAD_OK
                     : rt_fail_memory(error);
    pthread_mutex_unlock(&report->lock);
    rt_latencies_release(&latencies);
    retread_calls_close(calls);
    return status ?: rt_report_profile_flow(&report->profiles, report->recording, flow, error);
}
