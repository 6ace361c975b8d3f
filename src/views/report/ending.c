#include "views/report/ending.h"

#include "base/error.h"
#include "flow/flow.h"

#include <retread/crash.h>

/* How far back it looks. A handler of a fault may run before the fatal signal. */
enum { BEFORE_SIGNAL_NS = 10000000, BEFORE_INTERRUPT_NS = 100000 };

static const char *cause_of(const struct retread_crash_result *result)
{
    switch (result->cause) {
    case RETREAD_CAUSE_NULL_POINTER: return "It used a null pointer.";
    case RETREAD_CAUSE_STACK_OVERFLOW: return "Its stack overflowed.";
    case RETREAD_CAUSE_BAD_RETURN: return "A return address had been overwritten.";
    case RETREAD_CAUSE_STACK_PROTECTOR: return "The stack protector found that a frame had been overwritten.";
    case RETREAD_CAUSE_BAD_CALL: return "It called an address at which there is no code.";
    case RETREAD_CAUSE_ABORT: return "It called abort().";
    default: return NULL;
    }
}

static void write_crash(const struct rt_report_timeline *timeline, const struct retread_crash_result *result,
                        bool quotes, struct rt_writer *json)
{
    const uint64_t *thread =
        result->thread_count ? rt_map_find(&timeline->thread_numbers, (uint32_t)result->threads->tid) : NULL;
    const struct retread_quoted_place *place = &result->signal.place;
    int number = result->signal.number ?: result->fatal_signal;

    /* Without a signal, a thread that merely stopped may have been interrupted as the recording ended. */
    if (!thread || !(result->ending == RETREAD_ENDING_SIGNAL ||
                     (result->ending == RETREAD_ENDING_INTERRUPTED && cause_of(result))))
        return;
    rt_json_begin_object(json, "crash");
    rt_json_key(json, "signal");
    rt_write_char(json, '"');
    if (number)
        rt_write_signal_name(json, number);
    else
        rt_write_string(json, "a fault");
    rt_write_char(json, '"');
    rt_json_unsigned(json, "thread", *thread - 1);
    rt_json_unsigned(json, "at", timeline->threads.items[*thread - 1].end - timeline->origin);
    if (result->signal.is_fault)
        rt_json_hex(json, "address", result->signal.fault_address);
    rt_json_string(json, "cause", cause_of(result));
    rt_json_string(json, "instruction", result->signal.text);
    rt_json_string(json, "file", place->file);
    rt_json_unsigned(json, "line", place->line);
    rt_json_string(json, "source", quotes ? place->source : NULL);
    rt_json_end_object(json);
}

enum retread_status rt_report_write_ending(const struct rt_report_timeline *timeline,
                                           struct retread_flow *flow, struct rt_quoting quoting,
                                           struct rt_writer *json, struct retread_error *error)
{
    struct retread_flow_options options = flow->options;
    struct retread_flow *near_end;
    struct retread_crash *crash = NULL;
    uint64_t first_stop = UINT64_MAX;

    RT_EACH (thread, &timeline->threads)
        first_stop = thread->is_stopped ? RT_MIN(first_stop, thread->end) : first_stop;
    if (first_stop == UINT64_MAX)
        return RETREAD_OK;
    options.size = sizeof options;
    options.progress = NULL;
    uint64_t lead =
        timeline->markers.lists[RT_MARKER_SIGNAL].markers.count ? BEFORE_SIGNAL_NS : BEFORE_INTERRUPT_NS;
    if (timeline->timed && first_stop > timeline->origin + lead)
        options.from = first_stop - lead;
    RT_TRY(retread_flow_share(flow, &options, &near_end, error));

    struct retread_crash_options wanted = { sizeof wanted, .source_folder = quoting.folder };
    enum retread_status status = retread_crash_find(near_end, &wanted, &crash, error);
    if (status == RETREAD_OK)
        write_crash(timeline, retread_crash_result(crash), quoting.is_wanted, json);
    retread_crash_destroy(crash);
    retread_flow_close(near_end);
    return status == RETREAD_ERR_NOT_FOUND ? RETREAD_OK : status;
}
