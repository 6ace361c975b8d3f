/* The pass that opens a replay. It looks at no blocks: it notes when each thread runs, and fills the index.
 */
#include "base/error.h"
#include "base/search.h"
#include "flow/flow.h"
#include "image/image.h"
#include "recording/recording.h"
#include "views/replay/range_pass.h"
#include "views/replay/window.h"

#include <retread/sample.h>

#include <signal.h>
#include <sys/syscall.h>

enum { MOST_ACTIVE_RANGES = 1 << 20, MOST_GAPS = 1 << 20, MOST_UNWINDINGS = 1 << 22, MOST_FAULTS = 1 << 16 };

struct process {
    int32_t pid;
    rt_mapping_periods periods;
    size_t next_event;   /* of the image's history */
    uint64_t view_until; /* the time at which the last period's view ends */
};

struct overview {
    struct rt_execution *execution; /* has the threads of all processes until one is chosen */
    RT_ARRAY(struct process) processes;
    struct rt_map process_numbers;
    uint64_t position;
    uint64_t shortest_absence; /* a thread's active ranges are at least so far apart */
    size_t active_ranges, gaps, unwindings, faults;
};

static void release_thread(struct rt_replayed_thread *thread)
{
    RT_RELEASE(&thread->activity);
    RT_RELEASE(&thread->gaps);
    RT_RELEASE(&thread->faults);
    RT_RELEASE(&thread->unwindings);
}

static void release_threads(struct rt_execution *execution)
{
    RT_EACH (thread, &execution->threads)
        release_thread(thread);
    RT_RELEASE(&execution->threads);
    rt_map_release(&execution->thread_numbers);
}

static void release_processes(struct overview *overview)
{
    RT_EACH (process, &overview->processes)
        RT_RELEASE(&process->periods);
    RT_RELEASE(&overview->processes);
    rt_map_release(&overview->process_numbers);
}

static void start_over(void *context)
{
    struct overview *overview = context;

    release_threads(overview->execution);
    release_processes(overview);
    *overview = (struct overview){ overview->execution, .shortest_absence = RT_WINDOW_INSTRUCTIONS };
}

/* Keeps the ranges within their limit, at the price of longer searches for a thread's next instruction. */
static void merge_close_ranges(struct overview *overview)
{
    overview->shortest_absence *= 2;
    overview->active_ranges = 0;
    RT_EACH (thread, &overview->execution->threads) {
        struct rt_position_range *last = thread->activity.items;
        RT_EACH (range, &thread->activity) {
            if (range != last && range->first - last->end >= overview->shortest_absence)
                (++last)->first = range->first;
            last->end = range->end;
        }
        overview->active_ranges += last - thread->activity.items;
        thread->activity.count = last ? last - thread->activity.items + 1 : 0;
    }
}

static bool note_activity(struct overview *overview, struct rt_replayed_thread *thread, uint64_t end)
{
    size_t count = thread->activity.count;

    if (count && overview->position - thread->life.end < overview->shortest_absence)
        thread->activity.items[count - 1].end = end;
    else if (RT_PUSH(&thread->activity, (struct rt_position_range){ overview->position, end }))
        overview->active_ranges += count > 0;
    else
        return false;
    thread->life = (struct rt_position_range){ thread->activity.items[0].first, end };
    if (overview->active_ranges > MOST_ACTIVE_RANGES)
        merge_close_ranges(overview);
    return true;
}

static bool note_mappings(struct overview *overview, struct process *process, uint64_t time)
{
    const struct retread_image *image = overview->execution->image;
    const struct rt_map_event *events = image->history.events.items;
    size_t count = image->history.events.count;
    bool has_changed = !process->periods.count || time >= process->view_until;

    if (!process->periods.count)
        process->next_event = RT_COUNT_UP_TO(events, count, time, time);
    for (; process->next_event < count && events[process->next_event].time <= time; process->next_event++)
        has_changed |= events[process->next_event].pid == process->pid;
    if (!has_changed)
        return true;

    struct retread_view view = retread_image_view(image, process->pid, time);
    process->view_until = view.until;
    return RT_PUSH(&process->periods, (struct rt_mapping_period){ overview->position, time, view.id });
}

/* The thread runs on, so its handler has begun. */
static bool note_fault(struct overview *overview, struct rt_replayed_thread *thread)
{
    struct rt_handled_fault fault = { thread->life.end, thread->stop };

    if (!thread->activity.count || overview->faults == MOST_FAULTS)
        return true;
    overview->faults++;
    fault.stop.signal = fault.stop.fault_signal;
    return RT_PUSH(&thread->faults, fault);
}

static bool take_code(struct overview *overview, struct process *process, struct rt_replayed_thread *thread,
                      const struct rt_item *item)
{
    const struct retread_flow *flow = overview->execution->flow;
    uint64_t end = overview->position + rt_item_instructions(item);
    uint64_t time =
        flow->timed ? item->time : retread_recording_untimed(flow->recording, item->code.chunk->stretch);
    bool fits = (!thread->stop.fault_signal || note_fault(overview, thread)) &&
                note_mappings(overview, process, time) && note_activity(overview, thread, end);

    thread->time = time;
    thread->stop.has_exited = thread->stop.has_address = thread->stop.follows_gap = false;
    thread->stop.signal = thread->stop.fault_signal = 0;
    thread->stop.registers.known = 0;
    overview->position = end;
    return fits;
}

static void stop_at(struct rt_last_stop *stop, uint64_t address)
{
    stop->has_address = true;
    stop->address = address;
}

static void take_register(struct rt_register_set *registers, uint32_t number, uint64_t value)
{
    static const uint8_t numbers[] = { RT_RAX, RT_RBX, RT_RCX, RT_RDX, RT_RSI,
                                       RT_RDI, RT_RBP, RT_RSP, RT_RIP, RT_EFLAGS };

    if (number < RT_COUNT(numbers))
        rt_set_register(registers, numbers[number], value);
    else if (number >= RETREAD_SAMPLE_R8 && number < RETREAD_SAMPLE_REGISTERS)
        rt_set_register(registers, RT_R8 + number - RETREAD_SAMPLE_R8, value);
}

static void take_event(struct rt_last_stop *stop, const struct retread_event *event)
{
    if (event->type == RETREAD_EVENT_SYSCALL) {
        stop->has_exited = event->syscall.number == SYS_exit;
    } else if (event->type == RETREAD_EVENT_SIGNAL && (event->signal.is_fatal || event->signal.is_fault)) {
        stop_at(stop, event->address);
        stop->signal = event->signal.is_fatal ? event->signal.number : 0;
        stop->fault_signal = event->signal.is_fatal ? 0 : event->signal.number;
        stop->registers.known = 0;
    } else if (event->type == RETREAD_EVENT_REGISTER) {
        take_register(&stop->registers, event->reg.number, event->reg.value);
    } else if (event->type == RETREAD_EVENT_DISABLE && event->flags & RETREAD_EVENT_ASYNCHRONOUS &&
               event->flags & RETREAD_EVENT_HAS_ADDRESS && !stop->has_address) {
        stop_at(stop, event->address);
    }
}

static bool note_gap(struct overview *overview, struct rt_replayed_thread *thread,
                     enum retread_gap_cause cause)
{
    size_t count = thread->gaps.count;

    if (!thread->activity.count || overview->gaps == MOST_GAPS ||
        (count && thread->gaps.items[count - 1].position == thread->life.end))
        return true;
    overview->gaps++;
    return RT_PUSH(&thread->gaps, (struct rt_thread_gap){ thread->life.end, cause });
}

static bool note_unwinding(struct overview *overview, struct rt_replayed_thread *thread)
{
    size_t count = thread->unwindings.count;

    if (overview->unwindings == MOST_UNWINDINGS ||
        (count && thread->unwindings.items[count - 1] == thread->life.end))
        return true;
    overview->unwindings++;
    return RT_PUSH(&thread->unwindings, thread->life.end);
}

static bool take_record(struct overview *overview, struct rt_replayed_thread *thread,
                        const struct retread_record *record)
{
    struct rt_last_stop *stop = &thread->stop;

    if (record->kind == RETREAD_RECORD_EVENT) {
        take_event(stop, record->event);
        return true;
    }
    enum retread_gap_cause cause = record->kind == RETREAD_RECORD_GAP ? record->gap->cause : RETREAD_GAP_LOST;
    /* A jump to where nothing is mapped is often the crash itself. */
    if (cause == RETREAD_GAP_NO_MAPPING && !stop->has_address && !stop->follows_gap)
        stop_at(stop, record->gap->address);
    else
        stop->follows_gap = true;
    return note_gap(overview, thread, cause);
}

static bool take_item(struct overview *overview, struct process *process, struct rt_replayed_thread *thread,
                      const struct rt_item *item)
{
    size_t count = thread->unwindings.count;

    if (item->kind == RT_ITEM_CODE)
        return take_code(overview, process, thread, item);
    if (item->kind == RT_ITEM_RECORD)
        return take_record(overview, thread, &item->record.shown);
    if (item->kind == RT_ITEM_LEAVE && item->flags & RETREAD_FRAME_UNWOUND)
        return note_unwinding(overview, thread);
    /* Frames that give way to others were a scheduler's. The call that it has suspended may still return. */
    if (item->kind == RT_ITEM_ENTER && !item->is_carried && count &&
        thread->unwindings.items[count - 1] == thread->life.end) {
        thread->unwindings.count--;
        overview->unwindings--;
    }
    return true;
}

/* These two give NULL when memory runs out. */
static struct process *process_of(struct overview *overview, int32_t pid)
{
    size_t count = overview->processes.count;
    uint64_t *number = rt_map_insert(&overview->process_numbers, (uint32_t)pid);

    if (!number ||
        (overview->process_numbers.count > count && !RT_PUSH(&overview->processes, (struct process){ pid })))
        return NULL;
    *number = overview->processes.count > count ? count : *number;
    return &overview->processes.items[*number];
}

static struct rt_replayed_thread *thread_of(struct rt_execution *execution, const struct rt_batch_part *part)
{
    const uint64_t *known = rt_map_find(&execution->thread_numbers, rt_part_key(part));

    if (known)
        return &execution->threads.items[*known];
    struct rt_replayed_thread thread = { part->pid, part->tid,
                                         part->tid > 0 ? (uint32_t)part->tid : part->thread + 1 };
    uint64_t *number = rt_map_insert(&execution->thread_numbers, rt_part_key(part));
    if (!number || !RT_PUSH(&execution->threads, thread))
        return NULL;
    *number = execution->threads.count - 1;
    return &execution->threads.items[*number];
}

static enum retread_status take_batch(void *context, struct rt_replay *replay, const struct rt_batch *batch,
                                      void *result, struct retread_error *error)
{
    struct overview *overview = context;

    (void)replay, (void)result;
    for (size_t i = 0; i < batch->part_count; i++) {
        const struct rt_batch_part *part = &batch->parts.items[i];
        struct process *process = process_of(overview, part->pid);
        struct rt_replayed_thread *thread = process ? thread_of(overview->execution, part) : NULL;
        if (!thread)
            return rt_fail_memory(error);
        RT_EACH (item, &part->items)
            if (!take_item(overview, process, thread, item))
                return rt_fail_memory(error);
    }
    return RETREAD_OK;
}

/* Other signals, such as SIGPIPE and SIGTERM, end many a healthy child. */
static bool has_crashed(const struct rt_replayed_thread *thread)
{
    int signal = thread->stop.signal;
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
           signal == SIGABRT || signal == SIGTRAP || signal == SIGSYS;
}

/* A thread of the process that is to be replayed, or NULL. */
static const struct rt_replayed_thread *choose_process(const struct rt_execution *execution, int32_t pid)
{
    const struct rt_replayed_thread *chosen = NULL;

    RT_EACH (thread, &execution->threads) {
        if (!thread->activity.count || (pid && thread->pid != pid))
            continue;
        if (!chosen || (chosen->pid <= 0 && thread->pid > 0) ||
            (has_crashed(thread) && (!has_crashed(chosen) || thread->life.end > chosen->life.end)))
            chosen = thread;
    }
    return chosen;
}

/* Drops the threads of other processes. False when memory runs out. */
static bool keep_process(struct rt_execution *execution)
{
    RT_AUTO_FREE uint64_t *keys = calloc(execution->threads.count, sizeof *keys);
    size_t cursor = 0, kept = 0;
    bool fits = true;

    if (!keys)
        return false;
    for (const struct rt_map_entry *entry; (entry = rt_map_next(&execution->thread_numbers, &cursor));)
        keys[entry->value] = entry->key;
    rt_map_release(&execution->thread_numbers);
    for (size_t i = 0; i < execution->threads.count; i++) {
        struct rt_replayed_thread *thread = &execution->threads.items[i];
        if (thread->pid != execution->pid || !thread->activity.count) {
            release_thread(thread);
            continue;
        }
        uint64_t *number = rt_map_insert(&execution->thread_numbers, keys[i]);
        if (number)
            *number = kept;
        fits &= number != NULL;
        execution->threads.items[kept++] = *thread;
    }
    execution->threads.count = kept;
    return fits;
}

static void sum_up_threads(struct rt_execution *execution)
{
    const struct rt_replayed_thread *last = execution->threads.items, *killed = NULL;

    execution->life.first = RT_NOWHERE;
    RT_EACH (thread, &execution->threads) {
        execution->life.first = RT_MIN(execution->life.first, thread->life.first);
        last = thread->life.end > last->life.end ? thread : last;
        killed = thread->stop.signal && (!killed || has_crashed(thread)) ? thread : killed;
    }
    execution->life.end = last->life.end;
    execution->last_thread = killed ?: last;
    /* A hardware trace has no system calls, but the kernel says when a thread has ended. */
    RT_EACH (thread, &execution->threads) {
        uint64_t end = rt_threads_life(&execution->flow->recording->threads, thread->tid, thread->time).end;
        thread->stop.has_exited |= execution->flow->timed && end < last->time && !thread->stop.signal;
    }
}

static enum retread_status settle(struct overview *overview, int32_t pid, struct retread_error *error)
{
    struct rt_execution *execution = overview->execution;
    const char *name = retread_recording_name(execution->flow->recording);
    const struct rt_replayed_thread *chosen = choose_process(execution, pid);

    if (!chosen && pid)
        return rt_fail(error, RETREAD_ERR_NOT_FOUND,
                       "%s: it holds no instruction of process %d; 'retread calls' names the processes", name,
                       pid);
    if (!chosen)
        return rt_fail(error, RETREAD_ERR_NOT_FOUND,
                       "%s: no instruction could be decoded, so there is nothing to replay", name);
    execution->pid = chosen->pid;
    RT_EACH (process, &overview->processes) {
        if (process->pid != execution->pid) {
            execution->other_processes += process->periods.count > 0;
            continue;
        }
        execution->periods = process->periods;
        process->periods = (rt_mapping_periods){ 0 };
    }
    if (!keep_process(execution))
        return rt_fail_memory(error);
    sum_up_threads(execution);
    return RETREAD_OK;
}

enum retread_status rt_execution_open(struct rt_execution *execution, struct retread_flow *flow, int32_t pid,
                                      struct retread_error *error)
{
    struct overview overview = { execution, .shortest_absence = RT_WINDOW_INSTRUCTIONS };
    const struct rt_view view = { &overview, .take = take_batch, .start_over = start_over };
    struct retread_flow_options quiet = flow->options;

    *execution = (struct rt_execution){ flow, retread_recording_image(flow->recording) };
    enum retread_status status =
        rt_pass_run(flow, &RT_EXECUTION_PASS_OPTIONS, &view, 1, error) ?: settle(&overview, pid, error);
    release_processes(&overview);

    /* Later passes have a reader of their own, which shows no progress and leaves the caller's gaps alone. */
    quiet.progress = NULL;
    execution->flow = NULL;
    return status ?: retread_flow_share(flow, &quiet, &execution->flow, error);
}

void rt_execution_release(struct rt_execution *execution)
{
    for (size_t i = 0; i < RT_CACHED_WINDOWS; i++)
        rt_block_window_destroy(execution->windows[i]);
    release_threads(execution);
    RT_RELEASE(&execution->periods);
    retread_flow_close(execution->flow);
}

uint64_t rt_execution_view(const struct rt_execution *execution, uint64_t position)
{
    const struct rt_mapping_period *periods = execution->periods.items;
    return periods[RT_LAST_AT_MOST(periods, execution->periods.count, position, position)].view;
}
