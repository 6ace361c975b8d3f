/* The report of a trace. */
#include "views/report/timeline.h"

#include "base/error.h"
#include "base/util.h"

static enum retread_status add_weight(struct rt_report *report, struct retread_flow *flow,
                                      enum retread_weight weight, struct retread_error *error)
{
    struct rt_report_profiles profiles;
    enum retread_status status = rt_report_profiles_create(&profiles, weight, error)
        ?: retread_profile_add_flow(profiles.paths, report->recording, flow, NULL, error)
        ?: retread_profile_add_flow(profiles.lines, report->recording, flow, NULL, error)
        ?: rt_report_write_profiles(report, &profiles, error);

    rt_report_profiles_destroy(&profiles);
    return status;
}

static bool add_record(struct rt_report_timeline *timeline, const struct retread_step *step)
{
    const struct retread_record *record = step->record;

    if (record->kind == RETREAD_RECORD_GAP)
        return rt_report_timeline_mark(timeline, step, RT_MARKER_GAP, record->gap->cause);
    if (record->kind == RETREAD_RECORD_SNAPSHOT)
        return rt_report_timeline_mark(timeline, step, RT_MARKER_SNAPSHOT, 0);
    if (record->kind == RETREAD_RECORD_EVENT && record->event->type == RETREAD_EVENT_PTWRITE)
        return rt_report_timeline_mark(timeline, step, RT_MARKER_PTWRITE, record->event->ptwrite.payload);
    return true;
}

static bool add_step(struct rt_report_timeline *timeline, const struct retread_calls_summary *summary,
                     struct retread_step step)
{
    uint64_t origin = summary->first_time;

    step.time = summary->timed ? RT_MAX(step.time, origin) - origin : step.instructions;
    step.start_time = summary->timed ? RT_MAX(step.start_time, origin) - origin : step.start_instructions;
    switch (step.kind) {
    case RETREAD_STEP_ENTER: return rt_report_timeline_enter(timeline, &step);
    case RETREAD_STEP_LEAVE: return rt_report_timeline_leave(timeline, &step);
    default: return add_record(timeline, &step);
    }
}

static enum retread_status add_steps(struct rt_report_timeline *timeline, struct retread_calls *calls,
                                     struct retread_error *error)
{
    const struct retread_calls_summary *summary = retread_calls_summary(calls);
    const struct retread_step *steps;
    size_t count;
    enum retread_status status;

    while (!(status = retread_calls_next(calls, &steps, &count, error)))
        for (size_t i = 0; i < count; i++)
            if (!add_step(timeline, summary, steps[i]))
                return rt_fail_memory(error);
    if (status != RETREAD_END)
        return status;
    return rt_report_timeline_write(timeline, summary->timed, summary->first_time) ? RETREAD_OK
                                                                                   : rt_fail_memory(error);
}

static enum retread_status add_timeline(struct rt_report *report, struct retread_flow *flow, bool *timed,
                                        struct retread_error *error)
{
    struct retread_calls *calls;
    struct rt_report_timeline timeline;

    RT_TRY(retread_calls_open(flow, NULL, &calls, error));
    *timed = retread_calls_summary(calls)->timed;
    rt_report_timeline_init(&timeline, report, retread_calls_summary(calls)->frames);
    enum retread_status status = add_steps(&timeline, calls, error);
    rt_report_timeline_release(&timeline);
    retread_calls_close(calls);
    return status;
}

static void write_gaps(struct rt_report *report, struct retread_flow *flow)
{
    const struct retread_gap_group *group;

    fputs("\"gaps\":[", report->json);
    for (size_t i = 0; (group = retread_flow_gaps(flow, i)); i++) {
        char text[RETREAD_GAP_TEXT_SIZE];
        retread_gap_describe(&group->first, text, sizeof text);
        rt_report_gap(report, i, retread_gap_name(group->first.cause), text, group->count);
    }
    fputs("],", report->json);
}

enum retread_status rt_report_add_flow(struct rt_report *report, struct retread_flow *flow,
                                       struct retread_error *error)
{
    bool timed;

    RT_TRY(add_timeline(report, flow, &timed, error));
    write_gaps(report, flow);
    RT_TRY(add_weight(report, flow, RETREAD_WEIGHT_INSTRUCTIONS, error));
    return timed ? add_weight(report, flow, RETREAD_WEIGHT_TIME, error) : RETREAD_OK;
}
