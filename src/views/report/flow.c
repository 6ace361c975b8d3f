/* The pass over a trace, to which the timeline, the waits and the profile all listen. */
#include "views/report/report.h"

#include "base/error.h"
#include "base/lock.h"
#include "views/report/weigher.h"
#include "views/waits/waits.h"

struct listeners {
    struct retread_flow *flow;
    struct rt_view views[3];
    size_t view_count;

    struct rt_weigher weigher;

    struct rt_report *report; /* NULL if only a profile listens */
    struct rt_picker picker;
    size_t latency_count; /* one for each worker, and a last one for the calls that pauses are taken out of */
    struct retread_waits *waits; /* NULL without time */
};

static void release_listeners(struct listeners *listeners)
{
    rt_weigher_close(&listeners->weigher);
    for (size_t i = 0; i < listeners->latency_count; i++)
        rt_latencies_release(&listeners->picker.latencies[i]);
    free(listeners->picker.latencies);
    rt_picker_release(&listeners->picker);
    retread_waits_destroy(listeners->waits);
}

static bool add_joined_calls(struct listeners *listeners, const struct rt_picked_part *part)
{
    const struct rt_report_timeline *timeline = &listeners->report->timeline;
    const struct rt_report_thread *thread =
        &timeline->threads.items[*rt_map_find(&timeline->thread_numbers, (uint32_t)part->tid) - 1];

    for (size_t i = 0; i < part->joined_count; i++) {
        const struct rt_kept_call *call = &part->joined[i];
        uint64_t paused =
            RT_MIN(rt_report_paused_until(thread, call->end) - rt_report_paused_until(thread, call->start),
                   call->end - call->start);
        struct rt_example_call example = { call->start,
                                           call->end - call->start - paused,
                                           call->instructions,
                                           call->flags,
                                           part->tid,
                                           call->depth,
                                           paused };
        if (!rt_latencies_add_slowly(&listeners->picker.latencies[listeners->latency_count - 1],
                                     call->function, &example))
            return false;
    }
    return true;
}

static enum retread_status take_part(void *context, struct rt_functions *functions,
                                     const struct rt_picked_part *part)
{
    struct listeners *listeners = context;
    struct rt_report_timeline *timeline = &listeners->report->timeline;
    RT_LOCK(&listeners->report->lock);

    if (!rt_report_timeline_add(timeline, functions, part) || !add_joined_calls(listeners, part))
        return RETREAD_ERR_MEMORY;
    listeners->picker.least_rank = timeline->calls.cutoff.least;
    return RETREAD_OK;
}

static void start_over(void *context)
{
    struct listeners *listeners = context;
    RT_LOCK(&listeners->report->lock);

    rt_report_timeline_clear(&listeners->report->timeline);
    for (size_t i = 0; i < listeners->latency_count; i++)
        rt_latencies_release(&listeners->picker.latencies[i]);
    listeners->picker.least_rank = 0;
}

static enum retread_status add_timeline(struct listeners *listeners, struct rt_report *report,
                                        struct retread_error *error)
{
    struct rt_picker *picker = &listeners->picker;
    size_t count = rt_pass_workers(listeners->flow) + 1;

    if (!(picker->latencies = calloc(count, sizeof *picker->latencies)))
        return rt_fail_memory(error);
    listeners->report = report;
    listeners->latency_count = count;
    for (size_t i = 0; i < count; i++)
        picker->latencies[i].has_periods = report->latencies.has_periods;
    picker->timed = report->timeline.timed;
    picker->rule = report->timeline.calls.rule;
    picker->to = UINT64_MAX;
    picker->late_room = report->late_room;
    picker->leaves_out_pauses =
        picker->timed && retread_recording_flags(report->recording) & RETREAD_RECORDING_EMULATED;
    picker->take = take_part;
    picker->start_over = start_over;
    picker->context = listeners;
    listeners->views[listeners->view_count++] = rt_picker_view(picker);
    return picker->timed ? rt_waits_begin(listeners->flow, 0, &listeners->waits,
                                          &listeners->views[listeners->view_count++], error)
                         : RETREAD_OK;
}

static enum retread_status finish_timeline(struct listeners *listeners, struct retread_error *error)
{
    struct rt_report *report = listeners->report;
    struct rt_functions *functions = rt_pass_functions(listeners->flow);
    RT_LOCK(&report->lock);

    if (!functions || !rt_report_timeline_finish(&report->timeline, functions, &listeners->picker) ||
        !rt_latencies_merge(&report->latencies, listeners->picker.latencies, listeners->latency_count,
                            functions, &report->timeline.numbers))
        return rt_fail_memory(error);
    return !listeners->waits ? RETREAD_OK : rt_waits_end(listeners->waits, error) ?: rt_report_waits_take(&report->waits, listeners->waits, &report->timeline.thread_numbers, error);
}

static enum retread_status finish_profile(struct listeners *listeners, struct rt_report_names *names,
                                          struct rt_report_profile *profile, struct retread_error *error)
{
    struct rt_function_numbers numbers = { names };
    bool fits = rt_weigher_finish(&listeners->weigher, listeners->flow, profile) &&
                rt_report_profile_finish(profile, rt_pass_functions(listeners->flow), &numbers);

    RT_RELEASE(&numbers.by_id);
    return fits ? RETREAD_OK : rt_fail_memory(error);
}

enum retread_status rt_report_read_flow(struct rt_report *report, struct retread_flow *flow,
                                        bool fills_timeline, struct rt_report_profile *profile,
                                        struct retread_error *error)
{
    __attribute__((cleanup(release_listeners))) struct listeners listeners = { flow };
    struct rt_pass_options options = { .needs_time = true, .interleaves_threads = fills_timeline };

    if (fills_timeline)
        RT_TRY(add_timeline(&listeners, report, error));
    if (profile && !rt_weigher_open(&listeners.weigher, flow, &listeners.views[listeners.view_count++]))
        return rt_fail_memory(error);
    RT_TRY(rt_pass_run(flow, &options, listeners.views, listeners.view_count, error));
    if (fills_timeline)
        RT_TRY(finish_timeline(&listeners, error));
    return profile ? finish_profile(&listeners, &report->names, profile, error) : RETREAD_OK;
}
