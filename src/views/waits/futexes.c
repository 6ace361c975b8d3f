#include "views/waits/futexes.h"

/* So that a wake of one among thousands of waiters stays cheap. Later ones have their waker as their holder.
 */
enum { MOST_WAITERS_WITH_PARTS = 64 };

static struct rt_futex_queue *queue_of(struct rt_futexes *futexes, const struct rt_wait *wait)
{
    return &futexes->queues[(rt_hash(wait->futex + (uint32_t)wait->pid) >> 32) % RT_FUTEX_QUEUES];
}

/* From `call` on, the first that is about the same futex as `wait`. */
static struct rt_futex_call *find(struct rt_futex_call *call, const struct rt_wait *wait)
{
    while (call && (call->wait.futex != wait->futex || call->wait.pid != wait->pid))
        call = call->next;
    return call;
}

struct rt_futex_call *rt_futex_begin(struct rt_futexes *futexes, const struct rt_wait *wait, bool wakes)
{
    struct rt_futex_queue *queue = queue_of(futexes, wait);
    struct rt_futex_call *call = malloc(sizeof *call);

    if (!call)
        return NULL;
    /* Wakes go to the front, so that it is quick to see whether one is under way. */
    *call = (struct rt_futex_call){ wakes ? queue->first : NULL, wakes ? NULL : queue->last, *wait, wakes,
                                    .part_start = wait->start };
    *(call->previous ? &call->previous->next : &queue->first) = call;
    *(call->next ? &call->next->previous : &queue->last) = call;
    return call;
}

static void remove_call(struct rt_futexes *futexes, struct rt_futex_call *call)
{
    struct rt_futex_queue *queue = queue_of(futexes, &call->wait);

    *(call->previous ? &call->previous->next : &queue->first) = call->next;
    *(call->next ? &call->next->previous : &queue->last) = call->previous;
    free(call);
}

static bool is_being_woken(struct rt_futexes *futexes, const struct rt_wait *wait)
{
    const struct rt_futex_call *first = find(queue_of(futexes, wait)->first, wait);
    return first && first->wakes;
}

static void end_part(struct rt_futex_call *waiter, struct rt_waker waker)
{
    uint64_t length = waker.time - RT_MIN(waiter->part_start, waker.time);

    if (length >= waiter->longest_part) {
        waiter->longest_part = length;
        waiter->wait.holder = waker;
    }
    waiter->part_start = RT_MAX(waiter->part_start, waker.time);
}

static void move_waker(struct rt_futex_call *from, struct rt_futex_call *to)
{
    to->wait.waker = from->wait.waker;
    to->waker_end = from->waker_end;
    from->wait.waker = (struct rt_waker){ 0 };
}

/* Threads need not reach the kernel's queue in the order of their calls, so a wake may have gone to another.
 */
static void correct_waker(struct rt_futexes *futexes, struct rt_futex_call *call, bool was_woken)
{
    if (was_woken == !!call->wait.waker.capture)
        return;
    for (struct rt_futex_call *other = queue_of(futexes, &call->wait)->first;
         (other = find(other, &call->wait)); other = other->next) {
        struct rt_futex_call *from = was_woken ? other : call, *to = was_woken ? call : other;
        if (other != call && !other->wakes && !from->has_ended && from->wait.waker.capture &&
            !to->wait.waker.capture && to->wait.start <= from->waker_end) {
            move_waker(from, to);
            return;
        }
    }
    call->wait.waker = (struct rt_waker){ 0 };
}

static void list_wait(struct rt_futexes *futexes, struct rt_futex_call *call)
{
    struct rt_wait *wait = &call->wait;

    if (!wait->waker.capture || !wait->holder.capture)
        wait->holder = wait->waker;
    if (wait->capture)
        rt_waits_add(futexes->waits, wait);
    remove_call(futexes, call);
}

void rt_futex_end_wait(struct rt_futexes *futexes, struct rt_futex_call *call, const struct rt_wait *wait,
                       bool was_woken)
{
    struct rt_waker waker = call->wait.waker, holder = call->wait.holder;

    call->wait = *wait;
    call->wait.waker = waker;
    call->wait.holder = holder;
    if (was_woken && !call->wait.waker.capture && is_being_woken(futexes, &call->wait)) {
        call->has_ended = true;
        futexes->ended_count++;
        return;
    }
    correct_waker(futexes, call, was_woken);
    list_wait(futexes, call);
}

/* Gives how many of the woken threads remain. Those that have already returned are certain, so they go first.
 */
static uint64_t wake(struct rt_futexes *futexes, const struct rt_wait *futex, struct rt_waker waker,
                     uint64_t end, uint64_t count, bool has_ended)
{
    size_t passed = 0;

    for (struct rt_futex_call *call = queue_of(futexes, futex)->first;
         (call = find(call, futex)) && (count || passed < MOST_WAITERS_WITH_PARTS);
         call = call->next, passed++) {
        if (call->wakes || call->has_ended != has_ended || call->wait.waker.capture)
            continue;
        if (count || !has_ended)
            end_part(call, waker);
        if (count) {
            call->wait.waker = waker;
            call->waker_end = end;
            count--;
        }
    }
    return count;
}

uint64_t rt_futex_end_wake(struct rt_futexes *futexes, struct rt_futex_call *call, struct rt_waker waker,
                           uint64_t end, uint64_t count)
{
    struct rt_wait futex = call->wait;

    remove_call(futexes, call);
    if (count && waker.capture) {
        count = futexes->ended_count ? wake(futexes, &futex, waker, end, count, true) : count;
        count = wake(futexes, &futex, waker, end, count, false);
    }

    bool is_last = !is_being_woken(futexes, &futex);
    for (struct rt_futex_call *next = queue_of(futexes, &futex)->first;
         futexes->ended_count && (call = find(next, &futex));) {
        next = call->next;
        if (call->has_ended && (call->wait.waker.capture || is_last)) {
            futexes->ended_count--;
            call->has_ended = false;
            correct_waker(futexes, call, true);
            list_wait(futexes, call);
        }
    }
    return count;
}
