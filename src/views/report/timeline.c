#include "views/report/timeline.h"

#include "base/search.h"

void rt_report_timeline_clear(struct rt_report_timeline *timeline)
{
    RT_EACH (thread, &timeline->threads) {
        RT_RELEASE(&thread->open);
        RT_RELEASE(&thread->pauses);
        thread->end = thread->start;
        thread->is_stopped = false;
    }
    rt_kept_calls_release(&timeline->calls);
    rt_markers_release(&timeline->markers);
    timeline->end = timeline->origin;
    timeline->call_count = timeline->instruction_count = 0;
}

void rt_report_timeline_release(struct rt_report_timeline *timeline)
{
    rt_report_timeline_clear(timeline);
    RT_RELEASE(&timeline->threads);
    RT_RELEASE(&timeline->numbers.by_id);
    rt_map_release(&timeline->thread_numbers);
}

static struct rt_report_thread *thread_of(struct rt_report_timeline *timeline,
                                          const struct rt_picked_part *part)
{
    if (!RT_RESERVE(&timeline->threads, timeline->threads.count + 1))
        return NULL;
    uint64_t *number = rt_map_insert(&timeline->thread_numbers, (uint32_t)part->tid);

    if (number && !*number) {
        timeline->threads.items[timeline->threads.count] =
            (struct rt_report_thread){ part->pid, part->tid, .start = part->start };
        *number = ++timeline->threads.count;
    }
    return number ? &timeline->threads.items[*number - 1] : NULL;
}

static void note_stop(struct rt_report_thread *thread, const struct retread_record *record)
{
    const struct retread_event *event = record->kind == RETREAD_RECORD_EVENT ? record->event : NULL;

    if (event && (event->type == RETREAD_EVENT_ENABLE || event->type == RETREAD_EVENT_SIGNAL ||
                  event->type == RETREAD_EVENT_DISABLE))
        thread->is_stopped =
            event->type == RETREAD_EVENT_SIGNAL ||
            (event->type == RETREAD_EVENT_DISABLE && event->flags & RETREAD_EVENT_ASYNCHRONOUS);
}

uint64_t rt_report_paused_until(const struct rt_report_thread *thread, uint64_t time)
{
    size_t count = RT_COUNT_UP_TO(thread->pauses.items, thread->pauses.count, end, time);
    return count ? thread->pauses.items[count - 1].total : 0;
}

static bool add_pauses(struct rt_report_thread *thread, const struct rt_batch_part *source)
{
    for (size_t i = 0; source && i < source->items.count; i++) {
        const struct rt_item *item = &source->items.items[i];
        if (item->kind != RT_ITEM_IDLE || item->idle.kind != RT_SPAN_PAUSE)
            continue;
        uint64_t total = rt_report_paused_until(thread, UINT64_MAX) + (item->end_time - item->time);
        if (!RT_PUSH(&thread->pauses, (struct rt_pause_sum){ item->end_time, total }))
            return false;
    }
    return true;
}

static bool add_calls(struct rt_report_timeline *timeline, struct rt_functions *functions,
                      const struct rt_picked_part *part, uint32_t number)
{
    struct rt_report_thread *thread = &timeline->threads.items[number];
    struct rt_kept_calls *kept = &timeline->calls;

    for (size_t i = 0; i < part->call_count; i++) {
        struct rt_kept_call call = part->calls[i];
        /* A worker may have picked it by an older cutoff, and then it must not give its function a number. */
        if (rt_call_rank(kept->rule, call.start, call.end) >= kept->cutoff.least &&
            !(rt_function_number(&timeline->numbers, functions, &call.function) &&
              rt_kept_calls_add(kept, number, &call)))
            return false;
    }
    thread->open.count = 0;
    for (size_t i = 0; kept->rule == RT_KEEP_SAMPLE && i < part->open_count; i++) {
        struct rt_kept_call call = part->open[i];
        if (!rt_function_number(&timeline->numbers, functions, &call.function) ||
            !RT_PUSH(&thread->open, call))
            return false;
    }
    return true;
}

bool rt_report_timeline_add(struct rt_report_timeline *timeline, struct rt_functions *functions,
                            const struct rt_picked_part *part)
{
    if (timeline->timed)
        timeline->origin = timeline->threads.count ? RT_MIN(timeline->origin, part->start) : part->start;
    struct rt_report_thread *thread = thread_of(timeline, part);
    if (!thread)
        return false;
    uint32_t number = thread - timeline->threads.items;

    thread->end = part->end;
    thread->levels = RT_MAX(thread->levels, part->levels);
    timeline->end = RT_MAX(timeline->end, part->end);
    timeline->call_count += part->ended_calls;
    timeline->instruction_count += part->instructions;
    for (size_t i = 0; i < part->record_count; i++) {
        note_stop(thread, part->records[i].record);
        if (!rt_markers_add_record(&timeline->markers, number, part->records[i].at, part->records[i].record))
            return false;
    }
    return add_pauses(thread, part->source) && add_calls(timeline, functions, part, number);
}

/* Those of the last calls that rank high enough are there already, so they are taken off before all are
 * added. */
bool rt_report_timeline_finish(struct rt_report_timeline *timeline, struct rt_functions *functions,
                               const struct rt_picker *picker)
{
    struct rt_kept_calls *kept = &timeline->calls;

    rt_kept_calls_settle(kept);
    for (int adds = 0; picker && adds < 2; adds++) {
        size_t spare = picker->late_count - RT_MIN(picker->late_count, picker->late_room);
        RT_EACH (list, &picker->late) {
            for (size_t i = list == picker->late.items ? spare : 0; i < list->count; i++) {
                struct rt_kept_call call = list->items[i].call;
                uint32_t thread = *rt_map_find(&timeline->thread_numbers, (uint32_t)list->items[i].tid) - 1;
                if (!adds && rt_call_rank(kept->rule, call.start, call.end) >= kept->cutoff.least)
                    kept->threads.items[thread].calls.count--;
                if (adds && !(rt_function_number(&timeline->numbers, functions, &call.function) &&
                              rt_kept_calls_append(kept, thread, &call)))
                    return false;
            }
        }
    }
    return true;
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
}
