#include "views/report/timeline.h"

void rt_report_timeline_release(struct rt_report_timeline *timeline)
{
    RT_EACH (thread, &timeline->threads)
        RT_RELEASE(&thread->open);
    RT_RELEASE(&timeline->threads);
    RT_RELEASE(&timeline->late);
    RT_RELEASE(&timeline->numbers.by_id);
    rt_map_release(&timeline->thread_numbers);
    rt_kept_calls_release(&timeline->calls);
    rt_markers_release(&timeline->markers);
}

static struct rt_report_thread *thread_of(struct rt_report_timeline *timeline,
                                          const struct retread_step *step, uint64_t at)
{
    if (!RT_RESERVE(&timeline->threads, timeline->threads.count + 1))
        return NULL;
    uint64_t *number = rt_map_insert(&timeline->thread_numbers, (uint32_t)step->tid);

    if (number && !*number) {
        timeline->threads.items[timeline->threads.count] =
            (struct rt_report_thread){ step->pid, step->tid, .start = at };
        *number = ++timeline->threads.count;
    }
    return number ? &timeline->threads.items[*number - 1] : NULL;
}

/* A call is ranked only when it is no longer among the last. */
static bool add_call(struct rt_report_timeline *timeline, struct rt_late_call added)
{
    if (timeline->late.count < timeline->late_room)
        return RT_PUSH(&timeline->late, added);
    if (timeline->late_room) {
        struct rt_late_call oldest = timeline->late.items[timeline->oldest_late];
        timeline->late.items[timeline->oldest_late] = added;
        timeline->oldest_late = (timeline->oldest_late + 1) % timeline->late_room;
        added = oldest;
    }
    return rt_kept_calls_add(&timeline->calls, added.thread, &added.call);
}

static void note_crash(struct rt_report_timeline *timeline, const struct retread_record *record,
                       uint32_t thread, uint64_t at)
{
    if (record->kind != RETREAD_RECORD_EVENT || record->event->type != RETREAD_EVENT_SIGNAL ||
        !record->event->signal.is_fatal || timeline->crash.happened)
        return;
    timeline->crash.happened = true;
    timeline->crash.is_fault = record->event->signal.is_fault;
    timeline->crash.number = record->event->signal.number;
    timeline->crash.address = record->event->signal.fault_address;
    timeline->crash.thread = thread;
    timeline->crash.at = at;
}

bool rt_report_timeline_add(struct rt_report_timeline *timeline, const struct retread_step *step)
{
    bool timed = timeline->timed;

    if (!timeline->threads.count && timed)
        timeline->origin = step->time;
    uint64_t at = RT_MAX(rt_step_end(step, timed), timeline->origin);
    struct rt_report_thread *thread = thread_of(timeline, step, at);
    if (!thread)
        return false;
    uint32_t number = thread - timeline->threads.items;
    thread->end = at;
    timeline->end = RT_MAX(timeline->end, at);
    if (step->kind == RETREAD_STEP_RECORD) {
        note_crash(timeline, step->record, number, at);
        return rt_markers_add_step(&timeline->markers, number, at, step);
    }

    struct rt_kept_call call = { RT_MAX(rt_step_start(step, timed), timeline->origin), at,
                                 step->instructions - step->start_instructions, step->flags,
                                 .depth = step->depth };
    if (!rt_function_number(&timeline->numbers, step->function, &call.function))
        return false;
    thread->levels = RT_MAX(thread->levels, step->depth + 1);
    thread->open.count = RT_MIN(thread->open.count, step->depth);
    if (step->kind == RETREAD_STEP_ENTER)
        return RT_PUSH(&thread->open, call);
    timeline->call_count++;
    timeline->instruction_count += step->depth ? 0 : call.instructions;
    return add_call(timeline, (struct rt_late_call){ call, number });
}

bool rt_report_timeline_finish(struct rt_report_timeline *timeline)
{
    rt_kept_calls_settle(&timeline->calls);
    for (size_t i = 0; i < timeline->late.count; i++) {
        const struct rt_late_call *late =
            &timeline->late.items[(timeline->oldest_late + i) % timeline->late.count];
        if (!rt_kept_calls_append(&timeline->calls, late->thread, &late->call))
            return false;
    }
    return true;
}

static void write_crash(const struct rt_report_timeline *timeline, struct rt_writer *json)
{
    rt_json_begin_object(json, "crash");
    rt_json_key(json, "signal");
    rt_write_char(json, '"');
    rt_write_signal_name(json, timeline->crash.number);
    rt_write_char(json, '"');
    if (timeline->crash.is_fault)
        rt_json_hex(json, "address", timeline->crash.address);
    rt_json_unsigned(json, "thread", timeline->crash.thread);
    rt_json_unsigned(json, "at", timeline->crash.at - timeline->origin);
    rt_json_end_object(json);
}

void rt_report_timeline_describe(const struct rt_report_timeline *timeline,
                                 const struct retread_recording *recording, struct rt_writer *json)
{
    rt_json_bool(json, "timed", timeline->timed);
    rt_json_hex(json, "origin", timeline->origin);
    rt_json_unsigned(json, "span", timeline->end - timeline->origin);
    rt_json_unsigned(json, "call_count", timeline->call_count);
    rt_json_unsigned(json, "instruction_count", timeline->instruction_count);
    rt_json_begin_array(json, "threads");
    RT_EACH (thread, &timeline->threads) {
        rt_json_begin_object(json, NULL);
        rt_json_string(json, "name", retread_recording_thread_name(recording, thread->tid, UINT64_MAX));
        rt_json_signed(json, "pid", thread->pid);
        rt_json_signed(json, "tid", thread->tid);
        rt_json_unsigned(json, "levels", thread->levels);
        rt_json_unsigned(json, "start", thread->start - timeline->origin);
        rt_json_unsigned(json, "end", thread->end - timeline->origin);
        rt_json_end_object(json);
    }
    rt_json_end_array(json);
    if (timeline->crash.happened)
        write_crash(timeline, json);
}
