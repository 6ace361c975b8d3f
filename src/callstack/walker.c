/* From a flow's records to the threads that they belong to. */
#include "callstack/walker.h"

#include "base/error.h"
#include "callstack/runs.h"
#include "callstack/stack.h"
#include "flow/flow.h"

static struct rt_thread *add_thread(struct rt_walker *walker, const struct retread_record *record)
{
    struct rt_thread *thread = malloc(sizeof *thread);

    if (!thread || !RT_PUSH(&walker->threads, thread)) {
        free(thread);
        return NULL;
    }
    *thread =
        (struct rt_thread){ walker, .time = record->flags & RETREAD_RECORD_TIMED ? 0 : walker->first_time,
                            .pause = RT_PAUSE_UNKNOWN, .tid = record->tid,
                            .index = walker->threads.count - 1 };

    const uint64_t *first_stack = rt_map_find(&walker->stacks_by_thread.first, (uint32_t)record->tid);
    thread->next_known_stack = first_stack ? *first_stack : 0;
    return RT_EXTEND(&thread->frames, 1) ? thread : NULL;
}

static struct rt_thread *thread_of(struct rt_walker *walker, const struct retread_record *record)
{
    if (walker->recent && walker->recent->tid == record->tid)
        return walker->recent;

    /* Every CPU has an idle thread with the id 0, and may run threads that are not known. */
    uint64_t cpu = record->tid <= 0 ? (uint16_t)record->cpu : 0;
    uint64_t *slot = rt_map_insert(&walker->thread_of_tid, cpu << 32 | (uint32_t)record->tid);
    if (slot && !*slot)
        *slot = (uintptr_t)add_thread(walker, record);
    struct rt_thread *thread = slot ? (struct rt_thread *)*slot : NULL;
    walker->recent = record->tid > 0 || record->cpu < 0 ? thread : NULL;
    return thread;
}

/* Time in which the thread ran nothing that is traced goes to its top frame. */
static void wait_until(struct rt_thread *thread, uint64_t time)
{
    const struct rt_walker *walker = thread->walker;
    struct rt_run run = { .time = time - thread->time, .function = rt_top(thread)->function };

    if (time <= thread->time)
        return;
    thread->time = time;
    if (thread->timed && rt_depth(thread) && walker->observer.run && !walker->failure)
        walker->observer.run(walker->context, thread, &run);
}

/* Uses the first of the thread's known stacks that are older than `time`, and passes over the others. */
static void adopt_known_stack(struct rt_thread *thread, uint64_t time)
{
    const struct rt_walker *walker = thread->walker;

    for (bool is_first = true; thread->next_known_stack; is_first = false) {
        const struct retread_known_stack *known = &walker->options.stacks[thread->next_known_stack - 1];
        if (known->time >= time)
            break;
        if (is_first) {
            rt_slice_finish(thread, 0);
            rt_stack_adopt(thread, known);
        }
        thread->next_known_stack = walker->stacks_by_thread.next.items[thread->next_known_stack - 1];
    }
}

/*
 * A snapshot or a loss on a CPU also breaks the stacks of the threads that come to it later. `thread` is NULL
 * for a foreign record.
 */
static void follow_cpu(struct rt_walker *walker, struct rt_thread *thread,
                       const struct retread_record *record)
{
    if (!rt_walker_has(walker, RT_EXTEND(&walker->cpus, (size_t)record->cpu + 1)))
        return;
    struct rt_cpu *cpu = &walker->cpus.items[record->cpu];
    if (thread && (cpu->thread != thread || thread->last_record < cpu->last_break)) {
        rt_slice_finish(thread, 0);
        if (thread->last_record < cpu->last_break)
            rt_stack_reset(thread);
        wait_until(thread, RT_MIN(cpu->time, record->time));
    }
    cpu->thread = thread;
    cpu->time = record->time;
    if (record->kind == RETREAD_RECORD_SNAPSHOT ||
        (record->kind == RETREAD_RECORD_GAP && record->gap->cause == RETREAD_GAP_LOST))
        cpu->last_break = walker->records;
}

static void note_time(struct rt_thread *thread, uint64_t time)
{
    struct rt_walker *walker = thread->walker;

    walker->first_time = walker->timed ? RT_MIN(walker->first_time, time) : time;
    walker->last_time = RT_MAX(walker->last_time, time);
    walker->timed = true;
    if (!thread->timed)
        wait_until(thread, time);
    thread->timed = true;
}

static void take_marker(struct rt_thread *thread, const struct retread_record *record, uint64_t time)
{
    const struct rt_walker *walker = thread->walker;
    bool breaks = record->kind != RETREAD_RECORD_EVENT || record->event->type == RETREAD_EVENT_OVERFLOW;

    rt_slice_finish(thread, breaks ? 0 : time);
    if (breaks)
        rt_stack_reset(thread);
    wait_until(thread, time);
    if (breaks)
        thread->timed = false; /* the time up to the next block belongs to no function */
    else
        rt_transfer_event(thread, record->event);
    if (walker->observer.record)
        walker->observer.record(walker->context, thread, record);
}

static void take_record(struct rt_walker *walker, const struct retread_record *record)
{
    walker->records++;
    if (record->flags & RT_RECORD_FOREIGN) {
        if (record->cpu >= 0)
            follow_cpu(walker, NULL, record);
        return;
    }
    struct rt_thread *thread = thread_of(walker, record);
    if (!rt_walker_has(walker, thread))
        return;

    bool timed = record->flags & RETREAD_RECORD_TIMED;
    uint64_t time = RT_MAX(thread->time, timed ? record->time : 0);

    adopt_known_stack(thread, time);
    if (record->cpu >= 0)
        follow_cpu(walker, thread, record);
    if (timed)
        note_time(thread, time);
    thread->last_record = walker->records;
    thread->pid = record->pid;

    if (record->kind != RETREAD_RECORD_BLOCKS) {
        take_marker(thread, record, time);
    } else if (walker->spreads_time && timed) {
        rt_slice_add(thread, record, time);
    } else {
        if (thread->slice.blocks.count)
            rt_slice_finish(thread, 0);
        rt_walk_blocks(thread, record->blocks, record->count, record->bias, NULL);
        thread->time = RT_MAX(thread->time, time);
    }
}

/* Also after a failure, so that observers free their notes. */
static void finish(struct rt_walker *walker)
{
    RT_EACH (thread, &walker->threads) {
        if (!(*thread)->frames.count)
            continue;
        rt_slice_finish(*thread, 0);
        adopt_known_stack(*thread, UINT64_MAX);
        rt_stack_close(*thread, RETREAD_FRAME_UNFINISHED);
    }
    walker->finished = true;
}

static void drop_threads(struct rt_walker *walker)
{
    RT_EACH (thread, &walker->threads) {
        rt_stack_release(*thread);
        rt_slice_release(&(*thread)->slice);
        free(*thread);
    }
    RT_RELEASE(&walker->threads);
    rt_stack_release_processes(walker);
    rt_map_release(&walker->thread_of_tid);
    RT_RELEASE(&walker->cpus);
    walker->recent = NULL;
}

static enum retread_status find_known_stacks(struct rt_walker *walker, struct retread_error *error)
{
    if (walker->options.stacks)
        return RETREAD_OK;
    RT_TRY(rt_known_stacks_read(&walker->recorded_stacks, walker->flow->recording, error));
    walker->options.stacks = walker->recorded_stacks.stacks.items;
    walker->options.stack_count = walker->recorded_stacks.stacks.count;
    return RETREAD_OK;
}

enum retread_status rt_walker_start(struct rt_walker *walker, const struct rt_observer *observer,
                                    void *context, bool spreads_time, struct retread_error *error)
{
    RT_REQUIRE(walker->options.stacks || !walker->options.stack_count, error);
    RT_TRY(find_known_stacks(walker, error));
    if (!rt_stacks_by_thread_fill(&walker->stacks_by_thread, walker->options.stacks,
                                  walker->options.stack_count))
        return rt_fail_memory(error);
    drop_threads(walker);
    walker->observer = *observer;
    walker->context = context;
    walker->spreads_time = spreads_time;
    walker->finished = false;
    walker->records = 0;
    walker->omits_threads = walker->flow->options.tid_count;
    RT_TRY(retread_flow_rewind(walker->flow, error));
    walker->flow->shows_foreign = true;
    return RETREAD_OK;
}

enum retread_status rt_walker_advance(struct rt_walker *walker, struct retread_error *error)
{
    const struct retread_record *records;
    size_t count;

    if (walker->finished)
        return RETREAD_END;
    enum retread_status status = retread_flow_next(walker->flow, &records, &count, error);
    for (size_t i = 0; status == RETREAD_OK && i < count && !walker->failure; i++)
        take_record(walker, &records[i]);
    if (status != RETREAD_OK || walker->failure)
        finish(walker);

    if (walker->failure == RETREAD_ERR_LIMIT)
        return rt_fail(error, RETREAD_ERR_LIMIT,
                       "a call stack is deeper than the limit of %d frames; look at a part of the trace with "
                       "--time, or use a flat profile",
                       RT_DEEPEST_STACK);
    if (walker->failure)
        return rt_fail_memory(error);
    return status == RETREAD_END ? RETREAD_OK : status;
}

enum retread_status rt_walker_run(struct rt_walker *walker, const struct rt_observer *observer, void *context,
                                  bool spreads_time, struct retread_error *error)
{
    enum retread_status status = rt_walker_start(walker, observer, context, spreads_time, error);
    while (status == RETREAD_OK)
        status = rt_walker_advance(walker, error);
    return status == RETREAD_END ? RETREAD_OK : status;
}

void rt_walker_release(struct rt_walker *walker)
{
    drop_threads(walker);
    rt_block_infos_release(&walker->block_infos);
    rt_known_stacks_release(&walker->recorded_stacks);
    rt_stacks_by_thread_release(&walker->stacks_by_thread);
}
