#include "views/report/waits.h"

#include "base/error.h"

static int compare_waits(const void *left, const void *right)
{
    const struct rt_report_wait *a = left, *b = right;
    return RT_ORDER(b->never_ends, a->never_ends) ?: RT_ORDER(b->end - b->start, a->end - a->start)
        ?: RT_ORDER(a->start, b->start) ?: RT_ORDER(a->thread, b->thread);
}

static void keep_longest(struct rt_report_waits *waits)
{
    RT_SORT(&waits->longest, compare_waits);
    waits->longest.count = RT_MIN(waits->longest.count, waits->room);
}

static const char *name_of(const struct retread_wait *wait)
{
    if (wait->kind == RETREAD_WAIT_PREEMPTED)
        return "the queue for a CPU";
    if (wait->kind == RETREAD_WAIT_OTHER)
        return "the kernel";
    return (wait->system_call >= 0 ? retread_syscall_name(wait->system_call) : NULL) ?: "a system call";
}

enum retread_status rt_report_waits_take(struct rt_report_waits *waits, struct retread_waits *found,
                                         const struct rt_map *threads, struct retread_error *error)
{
    struct retread_wait wait;
    struct rt_report_wait least = { 0 }; /* the last that was kept, once some have been dropped */
    enum retread_status status;

    for (; !(status = retread_waits_get(found, waits->count, &wait, error)); waits->count++) {
        const uint64_t *thread = rt_map_find(threads, (uint32_t)wait.tid);
        const uint64_t *waker = wait.waker.stack ? rt_map_find(threads, (uint32_t)wait.waker.tid) : NULL;
        struct rt_report_wait kept = { wait.start,         wait.end,
                                       wait.waker.time,    thread ? *thread - 1 : 0,
                                       waker ? *waker : 0, name_of(&wait),
                                       wait.never_ends };
        if (!thread || (least.name && compare_waits(&kept, &least) > 0))
            continue;
        if (!RT_PUSH(&waits->longest, kept))
            return rt_fail_memory(error);
        if (waits->longest.count >= 2 * waits->room) {
            keep_longest(waits);
            least = waits->longest.items[waits->room - 1];
        }
    }
    keep_longest(waits);
    return status == RETREAD_END ? RETREAD_OK : status;
}

void rt_report_waits_write(const struct rt_report_waits *waits, uint64_t from, uint64_t to, size_t most,
                           uint64_t origin, struct rt_writer *json)
{
    rt_json_begin_array(json, "waits");
    RT_EACH (wait, &waits->longest) {
        if (wait->start > to || wait->end < from)
            continue;
        if (!most--)
            break;
        rt_json_begin_object(json, NULL);
        rt_json_unsigned(json, "thread", wait->thread);
        rt_json_unsigned(json, "start", RT_MAX(wait->start, origin) - origin);
        rt_json_unsigned(json, "end", RT_MAX(wait->end, origin) - origin);
        rt_json_string(json, "name", wait->name);
        if (wait->never_ends)
            rt_json_bool(json, "unfinished", true);
        if (wait->waker) {
            rt_json_unsigned(json, "waker", wait->waker - 1);
            rt_json_unsigned(json, "woken", RT_MAX(wait->woken, origin) - origin);
        }
        rt_json_end_object(json);
    }
    rt_json_end_array(json);
}
