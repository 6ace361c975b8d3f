/* Tells the sideband, in order of time, to the image and to the table of threads. */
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

static enum retread_status tell_image(struct rt_scan *scan, const struct rt_change *change)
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

/* A switch away from a thread ends its turn only if it names the next: nothing is traced in between. */
static bool tell_cpu(struct rt_threads *threads, const struct rt_change *change)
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
    RT_TRY(rt_scan_map_kernel(scan));
    RT_EACH (change, &scan->changes) {
        RT_TRY(tell_image(scan, change));
        bool told =
            rt_threads_see(threads, change->pid, change->tid, change->time, new_name(threads, change)) &&
            tell_cpu(threads, change);
        RT_TRY(rt_scan_check(scan, told));
    }
    return RETREAD_OK;
}
