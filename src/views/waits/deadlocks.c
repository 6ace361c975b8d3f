/* Sorts the waits that the recording leaves open into deadlocks, those that an exit ended, and the rest. */
#include "views/waits/waits.h"

/* From pthread_mutex_lock() to its system call, glibc makes at most three calls. */
enum { MOST_FRAMES_IN_LOCK = 4 };

enum progress { UNVISITED, ON_PATH, SETTLED };

/* The C library's function in which the thread waits for a mutex, or NULL. */
static const char *locking_function(const struct retread_wait_stack *stack)
{
    for (size_t i = 1; i <= RT_MIN(stack->depth, (size_t)MOST_FRAMES_IN_LOCK); i++) {
        const char *name = stack->functions[stack->depth - i]->name;
        if (!strncmp(name + strspn(name, "_"), "pthread_mutex_", strlen("pthread_mutex_")) &&
            strstr(name, "lock"))
            return name;
    }
    return NULL;
}

static bool has_timeout(const char *locking_function)
{
    return strstr(locking_function, "timedlock") || strstr(locking_function, "clocklock");
}

/*
 * The recorder takes any futex that looks like a mutex for one, so the stack must confirm it. `blocked` gets
 * the waits that only their holder can end, by thread, as an index + 1.
 */
static bool confirm_holders(struct retread_waits *waits, struct rt_map *blocked)
{
    RT_EACH (wait, &waits->never_ending) {
        const char *function = locking_function(rt_captured_stack(&waits->stacks, wait->capture));

        wait->holder.tid = function ? wait->holder.tid : 0;
        if (!wait->holder.tid || has_timeout(function)) {
            wait->is_deadlocked = false;
            continue;
        }
        uint64_t *index = rt_map_insert(blocked, (uint32_t)wait->tid);
        if (!index)
            return false;
        *index = wait - waits->never_ending.items + 1;
    }
    return true;
}

/* Follows the holders from each wait. A path that comes back to itself, or to a deadlock, is a deadlock. */
static bool find_deadlocks(struct retread_waits *waits, const struct rt_map *blocked)
{
    struct rt_wait *open = waits->never_ending.items;
    RT_ARRAY(uint8_t) progress = { 0 };
    size_t cursor = 0;

    if (!RT_EXTEND(&progress, waits->never_ending.count))
        return false;
    for (const struct rt_map_entry *first; (first = rt_map_next(blocked, &cursor));) {
        const uint64_t *at = &first->value;
        bool is_deadlock = false;

        for (; at && progress.items[*at - 1] == UNVISITED;
             at = rt_map_find(blocked, open[*at - 1].holder.tid)) {
            progress.items[*at - 1] = ON_PATH;
            is_deadlock |= open[*at - 1].is_deadlocked;
        }
        is_deadlock |= at && (progress.items[*at - 1] == ON_PATH || open[*at - 1].is_deadlocked);
        for (at = &first->value; at && progress.items[*at - 1] == ON_PATH;
             at = rt_map_find(blocked, open[*at - 1].holder.tid)) {
            progress.items[*at - 1] = SETTLED;
            open[*at - 1].is_deadlocked = is_deadlock;
        }
    }
    RT_RELEASE(&progress);
    return true;
}

static int compare_open_waits(const void *left, const void *right)
{
    const struct rt_wait *a = left, *b = right;
    return RT_ORDER(b->is_deadlocked, a->is_deadlocked) ?: RT_ORDER(!a->holder.tid, !b->holder.tid) ?: RT_ORDER(a->start, b->start) ?: RT_ORDER(a->tid, b->tid);
}

bool rt_waits_sort_open(struct retread_waits *waits)
{
    struct rt_map blocked = { 0 };
    bool fits = confirm_holders(waits, &blocked) && find_deadlocks(waits, &blocked);
    size_t kept = 0;

    rt_map_release(&blocked);
    RT_SORT(&waits->never_ending, compare_open_waits);
    RT_EACH (wait, &waits->never_ending) {
        wait->ended_by_exit &= !wait->is_deadlocked;
        wait->never_ends = !wait->ended_by_exit;
        if (wait->never_ends)
            waits->never_ending.items[kept++] = *wait;
        else
            rt_waits_add(waits, wait);
    }
    waits->summary.ended_by_exit_count = waits->never_ending.count - kept;
    waits->summary.never_ending_count = waits->never_ending.count = kept;
    waits->summary.count += kept;
    RT_EACH (wait, &waits->never_ending)
        waits->summary.total += wait->end - wait->start;
    return fits;
}
