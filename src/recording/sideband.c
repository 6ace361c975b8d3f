/* Applies the sideband records, in order of time, to the image and to the table of threads. */
#include "image/image.h"
#include "recording/scan.h"

#include <sys/stat.h>

static int compare_changes(const void *left, const void *right)
{
    const struct rt_change *a = left, *b = right;
    return RT_ORDER(a->time, b->time) ?: RT_ORDER(a->order, b->order);
}

static int compare_build_ids(const void *left, const void *right)
{
    const struct rt_named_build_id *a = left, *b = right;
    return strcmp(a->path, b->path);
}

const struct rt_build_id *rt_scan_build_id_of(const struct rt_scan *scan,
                                              const struct rt_scanned_mapping *mapping)
{
    struct rt_named_build_id wanted = { .path = mapping->path };
    if (mapping->build_id.size || !scan->build_ids.count)
        return &mapping->build_id;
    const struct rt_named_build_id *listed =
        bsearch(&wanted, scan->build_ids.items, scan->build_ids.count, sizeof wanted, compare_build_ids);
    return listed ? &listed->id : &mapping->build_id;
}

enum retread_status rt_scan_look_up(struct rt_scan *scan, struct rt_scanned_mapping *mapping)
{
    const struct rt_build_id *id = rt_scan_build_id_of(scan, mapping);
    if (mapping->range.binary)
        return RETREAD_OK;
    return retread_image_binary(scan->recording->image, mapping->path, id->bytes, id->size,
                                &mapping->range.binary, scan->error);
}

static enum retread_status update_image(struct rt_scan *scan, const struct rt_change *change)
{
    struct retread_image *image = scan->recording->image;

    if (change->kind == RT_CHANGE_MAP) {
        RT_TRY(rt_scan_look_up(scan, change->mapping));
        return retread_image_map(image, change->pid, change->time, &change->mapping->range, scan->error);
    }
    if (change->kind == RT_CHANGE_ANONYMOUS)
        return rt_scan_map_anonymous(scan, change);
    if (change->kind == RT_CHANGE_STORED_CODE)
        return rt_scan_store_code(scan, change);
    if (change->kind == RT_CHANGE_KERNEL_SYMBOL || change->kind == RT_CHANGE_POKE)
        return rt_scan_change_kernel(scan, change);
    if (change->kind == RT_CHANGE_EXEC && change->pid >= 0)
        return retread_image_exec(image, change->pid, change->time, scan->error);
    if (change->kind == RT_CHANGE_FORK && change->pid != change->other.pid && change->pid >= 0 &&
        change->other.pid >= 0)
        return retread_image_fork(image, change->other.pid, change->pid, change->time, scan->error);
    return RETREAD_OK;
}

static const char *new_name(const struct rt_threads *threads, const struct rt_change *change)
{
    if (change->kind == RT_CHANGE_NAME || change->kind == RT_CHANGE_EXEC)
        return change->name;
    if (change->kind != RT_CHANGE_FORK)
        return NULL;
    const struct rt_thread_state *parent = rt_threads_state(threads, change->other.tid, change->time);
    return parent ? parent->name : NULL;
}

static bool update_life(struct rt_threads *threads, const struct rt_change *change)
{
    if (change->kind == RT_CHANGE_EXIT || change->kind == RT_CHANGE_SWITCH_IN ||
        change->kind == RT_CHANGE_SWITCH_OUT)
        threads->last_time = change->time;
    if (change->kind == RT_CHANGE_FORK)
        return rt_threads_start(threads, change->tid, change->time, change->pid == change->other.pid);
    return change->kind != RT_CHANGE_EXIT || rt_threads_exit(threads, change->tid, change->time);
}

/* A switch away from a thread ends its turn only if it names the next one. Nothing is traced in between. */
static bool update_cpu(struct rt_threads *threads, const struct rt_change *change)
{
    struct rt_turn_start own = { change->time, change->pid, change->tid };

    if (change->kind == RT_CHANGE_RAN)
        rt_threads_prolong(threads, change->cpu, change->tid, change->time);
    if (change->kind == RT_CHANGE_RUNS)
        return rt_threads_run(threads, change->cpu, own, false);
    if (change->kind != RT_CHANGE_SWITCH_IN && change->kind != RT_CHANGE_SWITCH_OUT)
        return true;

    struct rt_turn_start other = { change->time, change->other.pid, change->other.tid, .is_announced = true };
    if (change->kind == RT_CHANGE_SWITCH_OUT &&
        !rt_threads_switch_out(threads, change->tid, change->time, change->is_preemption))
        return false;
    rt_threads_switch_in(threads, change->kind == RT_CHANGE_SWITCH_IN ? change->tid : change->other.tid,
                         change->time);

    struct rt_turn_start before = change->kind == RT_CHANGE_SWITCH_IN ? other : own;
    struct rt_turn_start after = change->kind == RT_CHANGE_SWITCH_IN ? own : other;
    if (!rt_threads_cpu(threads, change->cpu) && !rt_threads_run(threads, change->cpu, before, true))
        return false;
    return rt_threads_run(threads, change->cpu, after, true);
}

/*
 * The kernel starts PT about a microsecond before it writes the switch-in record. In a trace of user code, a
 * thread has run its last instruction before it leaves, so all later trace is the next thread's.
 */
static void note_departure(struct retread_recording *recording, const struct rt_change *change)
{
    if (!(recording->flags & RETREAD_RECORDING_KERNEL) &&
        (change->kind == RT_CHANGE_SWITCH_OUT || change->kind == RT_CHANGE_EXIT))
        rt_threads_leave(&recording->threads, change->cpu, change->tid, change->time);
}

/* The kernel records the mappings of the processes that it traces, and of no others. */
static bool note_traced_process(struct rt_threads *threads, const struct rt_change *change)
{
    bool is_traced = change->kind == RT_CHANGE_MAP || change->kind == RT_CHANGE_ANONYMOUS ||
                     change->kind == RT_CHANGE_RUNS ||
                     (change->kind == RT_CHANGE_FORK && rt_threads_is_traced(threads, change->other.pid));
    return !is_traced || change->pid <= 0 || rt_map_insert(&threads->traced_pids, (uint32_t)change->pid);
}

/* The hardware back end attaches perf to a child of its own, which has a special name until its exec. */
static void note_first_exec(struct retread_recording *recording, const struct rt_change *change)
{
    if (change->kind != RT_CHANGE_EXEC || recording->shown_from)
        return;
    const struct rt_thread_state *state = rt_threads_state(&recording->threads, change->tid, change->time);
    if (state && state->name && !state->from && !strcmp(state->name, RT_PERF_HELD_COMMAND))
        recording->shown_from = change->time;
}

/*
 * At the exec of a program that is set-user-ID or unreadable, the kernel drops the events. It records the new
 * name, and then an exit before the first mapping.
 */
static enum retread_status warn_of_dropped_programs(struct rt_scan *scan, struct rt_map *exec_of_pid)
{
    struct retread_error warning;

    RT_EACH (change, &scan->changes) {
        uint64_t *exec = change->kind == RT_CHANGE_EXEC ? rt_map_insert(exec_of_pid, (uint32_t)change->pid)
                                                        : rt_map_find(exec_of_pid, (uint32_t)change->pid);
        RT_TRY(rt_scan_check(scan, exec || change->kind != RT_CHANGE_EXEC));
        if (exec && *exec && change->kind == RT_CHANGE_EXIT && change->tid == change->pid) {
            rt_describe(
                &warning, RETREAD_ERR_PERMISSION, RETREAD_NO_POSITION,
                "%s: %s (process %d) was not recorded: the kernel stops tracing at the exec of a program "
                "that is set-user-ID, set-group-ID or not readable; record a plain copy of it, or as root",
                scan->recording->name, scan->changes.items[*exec - 1].name, change->pid);
            RT_TRY(rt_recording_keep_warning(scan->recording, &warning, scan->error));
        }
        if (change->kind == RT_CHANGE_EXEC)
            *exec = change - scan->changes.items + 1;
        else if (exec && (change->kind == RT_CHANGE_EXIT || change->kind == RT_CHANGE_MAP))
            *exec = 0;
    }
    return RETREAD_OK;
}

static enum retread_status check_execs(struct rt_scan *scan)
{
    struct rt_map exec_of_pid = { 0 }; /* the index plus 1 of an exec that no mapping has followed yet */
    bool records_mappings = false;

    RT_EACH (attr, &scan->recording->attrs.list)
        records_mappings |= attr->mmap;
    if (!records_mappings || scan->recording->flags & RETREAD_RECORDING_EMULATED)
        return RETREAD_OK;
    enum retread_status status = warn_of_dropped_programs(scan, &exec_of_pid);
    rt_map_release(&exec_of_pid);
    return status;
}

/* Whether the trace counts TSC ticks, and nothing says how those relate to the times of the sideband. */
static bool lacks_time_conversion(const struct rt_scan *scan)
{
    return scan->has_tsc && scan->pieces.count && !scan->recording->processor.time_mult;
}

/* An AUX sample says itself whose trace it holds. */
static bool has_sampled_trace(const struct rt_scan *scan)
{
    return scan->pieces.count && scan->pieces.items[0].sample;
}

static enum retread_status give_up_matching_by_time(struct rt_scan *scan)
{
    bool had_several = rt_threads_forget_turns(&scan->recording->threads);
    struct retread_error warning;

    if (lacks_time_conversion(scan))
        rt_describe(
            &warning, RETREAD_ERR_UNSUPPORTED, RETREAD_NO_POSITION,
            "%s: it does not say how TSC ticks become nanoseconds (time_mult is 0), so times are in ticks, "
            "a CPU's threads are not told apart, and each process has its last code; give --time-mult, "
            "--time-shift and --time-zero, or record on a machine whose TSC is stable",
            scan->recording->name);
    else if (had_several)
        rt_describe(
            &warning, RETREAD_ERR_UNSUPPORTED, RETREAD_NO_POSITION,
            "%s: the trace has no timestamps, so the threads that shared a CPU are not told apart; record "
            "with tsc=1, or with --per-thread",
            scan->recording->name);
    else
        return RETREAD_OK;
    return rt_recording_keep_warning(scan->recording, &warning, scan->error);
}

/* perf lists no build ids in a pipe or under -z. The vdso of a 32-bit process has the same name as ours. */
/* For a pipe, that is the present. */
static struct timespec time_of_file(const struct retread_recording *recording)
{
    const struct rt_stored_file *file = rt_store_file(&recording->store, recording->start);
    struct stat status;

    return file->memory || fstat(file->fd, &status) ? (struct timespec){ 0 } : status.st_mtim;
}

static bool has_own_vdso(const struct rt_scan *scan)
{
    if (!scan->names_this_host || !scan->names_this_kernel)
        return false;
    RT_EACH (change, &scan->changes)
        if (change->kind == RT_CHANGE_MAP && change->mapping->range.start <= UINT32_MAX &&
            !strcmp(change->mapping->path, "[vdso]"))
            return false;
    return true;
}

enum retread_status rt_scan_replay_sideband(struct rt_scan *scan)
{
    struct rt_threads *threads = &scan->recording->threads;

    scan->recording->image->finder.has_own_vdso = has_own_vdso(scan);
    scan->recording->image->finder.recorded_at = time_of_file(scan->recording);
    RT_SORT(&scan->build_ids, compare_build_ids);
    RT_TRY(rt_scan_add_jit_code(scan));
    RT_SORT(&scan->changes, compare_changes);
    RT_TRY(check_execs(scan));
    /* With all changes at one time, in their order, any time in the trace finds the state after the last. */
    if (lacks_time_conversion(scan))
        RT_EACH (change, &scan->changes)
            change->time = 0;
    RT_TRY(rt_scan_map_kernel(scan));
    RT_EACH (change, &scan->changes) {
        /* The software recorder writes an AUX record only to say that a thread was still blocked. */
        if (change->kind == RT_CHANGE_RAN && scan->recording->flags & RETREAD_RECORDING_EMULATED)
            threads->last_time = change->time;
        note_first_exec(scan->recording, change);
        RT_TRY(update_image(scan, change));
        bool fits =
            rt_threads_see(threads, change->pid, change->tid, change->time, new_name(threads, change)) &&
            note_traced_process(threads, change) && update_life(threads, change) &&
            update_cpu(threads, change);
        RT_TRY(rt_scan_check(scan, fits));
        note_departure(scan->recording, change);
    }
    if (lacks_time_conversion(scan) || (scan->has_info && !scan->has_tsc && !has_sampled_trace(scan)))
        return give_up_matching_by_time(scan);
    return RETREAD_OK;
}
