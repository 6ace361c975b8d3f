/* The beginning and the end of threads and processes. */
#include "record/software/hooks.h"
#include "record/software/software.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

enum {
    PSB_PERIOD = 16 << 10,
    PSBS_IN_RING = 16,
    SLOTS_THAT_KEEP_MEMORY = 8, /* the first ones are soon used again */
};

struct rt_recorded_process *rt_process_find(const struct rt_software *software, int32_t pid)
{
    RT_EACH (process, &software->processes)
        if ((*process)->pid == pid && !(*process)->has_died)
            return *process;
    return NULL;
}

/* Each process takes two, and half of them are left for other work. */
static bool has_spare_descriptors(const struct rt_software *software)
{
    struct rlimit limit;
    return !getrlimit(RLIMIT_NOFILE, &limit) && software->processes.count < limit.rlim_cur / 4;
}

struct rt_recorded_process *rt_process_add(struct rt_software *software, int32_t pid)
{
    RT_AUTO_FREE struct rt_recorded_process *process = malloc(sizeof *process);

    if (!rt_has_memory(software, process && RT_PUSH(&software->processes, process)))
        return NULL;
    *process = (struct rt_recorded_process){
        .pid = pid,
        .pidfd = has_spare_descriptors(software) ? rt_death_watch_add(&software->deaths, pid) : -1,
        .maps = -1,
    };
    return RT_TAKE(process);
}

static void destroy_process(struct rt_recorded_process *process)
{
    rt_close_at(&process->pidfd);
    rt_close_at(&process->maps);
    RT_RELEASE(&process->ranges);
    free(process);
}

void rt_processes_find_deaths(struct rt_software *software, bool thoroughly)
{
    bool has_news = rt_death_watch_take_news(&software->deaths);

    if (!has_news && !thoroughly)
        return;
    RT_EACH (process, &software->processes)
        if ((*process)->pidfd >= 0 ? has_news : thoroughly)
            (*process)->has_died |= rt_process_is_dead((*process)->pid, (*process)->pidfd);
}

void rt_processes_remove_dead(struct rt_software *software)
{
    size_t kept = 0;

    RT_EACH (process, &software->processes) {
        if ((*process)->has_died)
            destroy_process(*process);
        else
            software->processes.items[kept++] = *process;
    }
    software->processes.count = kept;
}

/* The process has a new address space: it is new itself, or has run a new program. */
static void start_address_space(const struct rt_software *software, struct rt_recorded_process *process,
                                uint64_t time)
{
    char path[32];

    snprintf(path, sizeof path, "/proc/%d/maps", process->pid);
    rt_close_at(&process->maps);
    process->maps = has_spare_descriptors(software) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    process->start_time = process->mapping_time = process->code_time = time;
    process->ranges.count = 0;
    process->memory_owner = 0;
    process->end_time = 0;
}

static bool is_in_exec(const struct rt_converter *converter)
{
    return converter->open_syscall == SYS_execve || converter->open_syscall == SYS_execveat;
}

/* When the program ended: at one thread's exit, exec or fatal signal, or else just now, by SIGKILL. */
static uint64_t end_time_of(const struct rt_software *software, struct rt_recorded_process *process)
{
    uint64_t latest = 0;
    bool is_explained = false;

    if (process->end_time)
        return process->end_time;
    for (uint32_t slot = 0; slot < rt_slots_in_use(software); slot++) {
        const struct rt_recorded_thread *thread = software->threads[slot];
        if (!thread || thread->process != process)
            continue;
        const struct rt_converter *converter = &thread->converter;
        latest = RT_MAX(latest, converter->encoder.time + 1);
        is_explained |=
            converter->fatal_signal || converter->open_syscall == SYS_exit_group || is_in_exec(converter);
    }
    process->end_time = is_explained ? latest : RT_MAX(latest, rt_tsc_clock_now(&software->clock));
    return process->end_time;
}

/* Returns a time after the end of the threads that it ends, or 0. */
static uint64_t finish_threads_of(struct rt_software *software, struct rt_recorded_process *process)
{
    uint64_t time = 0;

    for (uint32_t slot = 0; slot < rt_slots_in_use(software); slot++) {
        struct rt_recorded_thread *thread = software->threads[slot];
        if (thread && thread->process == process) {
            time = end_time_of(software, process) + 1;
            rt_thread_finish(software, thread);
        }
    }
    return time;
}

static const struct rt_recorded_thread *find_thread(const struct rt_software *software, int32_t tid)
{
    for (uint32_t slot = 0; slot < rt_slots_in_use(software); slot++)
        if (software->threads[slot] && software->threads[slot]->tid == tid)
            return software->threads[slot];
    for (size_t i = software->ended.count; i--;)
        if (software->ended.items[i]->tid == tid)
            return software->ended.items[i];
    return NULL;
}

static struct rt_recorded_thread *create_thread(struct rt_software *software, uint32_t slot,
                                                struct rt_recorded_process *process, struct rt_stamp stamp)
{
    const struct retread_recorder_options *options = &software->recorder->options;
    struct rt_recorded_thread *thread = malloc(sizeof *thread);
    struct rt_converter_options converter = {
        .clock = &software->clock,
        .timing = options->timing,
        .psb_period =
            options->snapshot_size ? RT_MIN(options->snapshot_size / PSBS_IN_RING, PSB_PERIOD) : PSB_PERIOD,
        .start_time = stamp.time + 1,
        .is_for_snapshots = options->snapshot_size || options->pid,
    };

    if (!rt_has_memory(software, thread))
        return NULL;
    *thread =
        (struct rt_recorded_thread){ process, stamp.pid, stamp.tid, slot, software->streams++, .probe = -1 };
    software->threads[slot] = thread;
    if (rt_has_memory(software, rt_converter_init(&thread->converter, &converter)))
        return thread;
    rt_thread_destroy(RT_TAKE(software->threads[slot]));
    return NULL;
}

static void start_child_process(struct rt_software *software, struct rt_recorded_thread *thread,
                                const struct rt_question *question, uint64_t time)
{
    const struct rt_recorded_process *parent = rt_process_find(software, question->parent_pid);
    const struct rt_recorded_thread *forker = find_thread(software, question->parent_tid);

    start_address_space(software, thread->process, time);
    if (parent && parent->start_time <= time && parent != thread->process)
        rt_mappings_inherit(software, thread->process, parent);
    if (question->shares_memory && question->parent_pid != thread->pid)
        thread->process->memory_owner = question->parent_pid;
    if (forker)
        rt_converter_inherit(&thread->converter, &forker->converter, time);
}

struct rt_recorded_thread *rt_thread_begin(struct rt_software *software, uint32_t slot,
                                           const struct rt_question *question)
{
    struct rt_thread_slot *shared = &software->area->slots[slot];
    struct rt_stamp stamp = { shared->pid, shared->tid, rt_tsc_clock_time(&software->clock, question->time) };

    if (question->in_pid_namespace && rt_find_outer_ids(software, question, &stamp.pid, &stamp.tid)) {
        shared->pid = stamp.pid;
        shared->tid = stamp.tid;
    }
    struct rt_recorded_process *process =
        rt_process_find(software, stamp.pid) ?: rt_process_add(software, stamp.pid);
    if (!process)
        return NULL;
    bool is_first = question->type == RT_ASK_START_ATTACHED
                        ? !process->start_time
                        : question->type == RT_ASK_START_PROGRAM || !question->is_thread;
    if (is_first) {
        uint64_t earlier_program = finish_threads_of(software, process);
        stamp.time = RT_MAX(stamp.time, earlier_program);
    } else {
        stamp.time = RT_MAX(stamp.time, process->start_time);
    }

    struct rt_recorded_thread *thread = create_thread(software, slot, process, stamp);
    if (!thread)
        return NULL;
    if (question->type == RT_ASK_START_CHILD)
        rt_write_fork(&software->writer, stamp, question->parent_pid, question->parent_tid);
    else
        rt_write_name(&software->writer, stamp, question->name, question->type == RT_ASK_START_PROGRAM);
    rt_write_trace_start(&software->writer, stamp);
    if (is_first && question->type == RT_ASK_START_CHILD) {
        start_child_process(software, thread, question, stamp.time);
    } else if (is_first) {
        start_address_space(software, process, stamp.time);
        rt_mappings_start(software, thread);
    }
    if (question->type == RT_ASK_START_ATTACHED)
        rt_unwind_attached(software, thread, &question->registers);
    return thread;
}

void rt_slot_free(struct rt_software *software, uint32_t slot)
{
    struct rt_thread_slot *shared = &software->area->slots[slot];
    uint64_t start = rt_shared_queue_offset(&software->setup, slot);

    if (slot >= SLOTS_THAT_KEEP_MEMORY)
        madvise((uint8_t *)software->area + start, rt_shared_queue_offset(&software->setup, slot + 1) - start,
                MADV_REMOVE);
    software->threads[slot] = NULL;
    RT_STORE(shared->asking, 0);
    RT_STORE(shared->state, RT_THREAD_FREE);
}

void rt_thread_destroy(struct rt_recorded_thread *thread)
{
    if (!thread)
        return;
    rt_converter_release(&thread->converter);
    rt_preemptions_stop(&thread->preemptions);
    rt_close_at(&thread->probe);
    free(thread->ring);
    free(thread);
}

static void keep_for_snapshot(struct rt_software *software, struct rt_recorded_thread *thread, uint64_t hits)
{
    __auto_type ended = &software->ended;

    if (ended->count == RT_ENDED_RINGS) {
        rt_thread_destroy(ended->items[0]);
        memmove(ended->items, ended->items + 1, --ended->count * sizeof *ended->items);
    }
    if (!rt_has_memory(software, RT_PUSH(ended, thread)))
        rt_thread_destroy(thread);
    else if (rt_trigger_count_hits(software, hits))
        rt_trigger_take_snapshot(software, thread);
}

void rt_thread_finish(struct rt_software *software, struct rt_recorded_thread *thread)
{
    struct rt_converter *converter = &thread->converter;
    uint32_t native_exec = RT_LOAD(software->area->slots[thread->slot].native_exec);
    uint64_t hits = rt_trigger_last_hits(software, thread), time = converter->encoder.time + 1;

    if (native_exec) {
        converter->has_left = true;
        converter->native_cause = native_exec - 1;
    }
    if (converter->open_syscall != SYS_exit && (!converter->has_left || is_in_exec(converter)))
        time = end_time_of(software, thread->process);
    rt_drain_ending(software, thread);
    if (converter->open_syscall != SYS_exit && !is_in_exec(converter))
        rt_write_attached_callers(software, thread);
    software->saw_damage |= converter->is_damaged;
    if (!converter->has_left && (!is_in_exec(converter) || thread->tid != thread->pid))
        rt_write_exit(&software->writer, rt_stamp_of(thread, time));
    if (thread->preemptions.was_tried)
        rt_preemptions_collect(&thread->preemptions, &software->preemptions, thread->tid);
    rt_slot_free(software, thread->slot);
    thread->process = NULL;
    if (software->setup.snapshots) {
        keep_for_snapshot(software, thread, hits);
        return;
    }
    rt_preemptions_write(&thread->preemptions, &software->writer, rt_stamp_of(thread, 0));
    rt_thread_destroy(thread);
}

void rt_threads_destroy_all(struct rt_software *software)
{
    for (uint32_t slot = 0; software->threads && slot < software->setup.slot_count; slot++)
        rt_thread_destroy(software->threads[slot]);
    RT_EACH (thread, &software->ended)
        rt_thread_destroy(*thread);
    RT_EACH (process, &software->processes)
        destroy_process(*process);
    free(software->threads);
    RT_RELEASE(&software->ended);
    RT_RELEASE(&software->processes);
}
