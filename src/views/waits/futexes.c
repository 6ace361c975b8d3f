#include "views/waits/futexes.h"

/* So that a wake of one among thousands of waiters stays cheap. Later ones have their waker as their holder.
 */
enum { MOST_WAITERS_WITH_PARTS = 64 };
/* So that a waker that is held up for long costs little. Further wakes are paired as they end. */
enum { MOST_DEFERRED_WAKES = 1024 };

static struct rt_futex_queue *queue_of(struct rt_futexes *futexes, const struct rt_wait *wait)
{
    return &futexes->queues[(rt_hash(wait->futex + (uint32_t)wait->pid) >> 32) % RT_FUTEX_QUEUES];
}

static bool is_about(const struct rt_futex_call *call, const struct rt_wait *futex)
{
    return call->wait.futex == futex->futex && call->wait.pid == futex->pid;
}

/* From `call` on, the first that is about the same futex as `wait`. */
static struct rt_futex_call *find(struct rt_futex_call *call, const struct rt_wait *wait)
{
    while (call && !is_about(call, wait))
        call = call->next;
    return call;
}

/* Wakes go to the front, so that it is quick to see whether one is under way. */
static void link_call(struct rt_futexes *futexes, struct rt_futex_call *call)
{
    struct rt_futex_queue *queue = queue_of(futexes, &call->wait);

    call->next = call->wakes ? queue->first : NULL;
    call->previous = call->wakes ? NULL : queue->last;
    *(call->previous ? &call->previous->next : &queue->first) = call;
    *(call->next ? &call->next->previous : &queue->last) = call;
}

static void unlink_call(struct rt_futexes *futexes, const struct rt_futex_call *call)
{
    struct rt_futex_queue *queue = queue_of(futexes, &call->wait);

    *(call->previous ? &call->previous->next : &queue->first) = call->next;
    *(call->next ? &call->next->previous : &queue->last) = call->previous;
}

struct rt_futex_call *rt_futex_begin(struct rt_futexes *futexes, const struct rt_wait *wait, bool wakes)
{
    struct rt_futex_call *call = malloc(sizeof *call);

    if (!call)
        return NULL;
    *call = (struct rt_futex_call){ .wait = *wait, .wakes = wakes, .part_start = wait->start };
    link_call(futexes, call);
    return call;
}

static void remove_call(struct rt_futexes *futexes, struct rt_futex_call *call)
{
    unlink_call(futexes, call);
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
        /* To the back, so that waits that have ended are paired in the order of their ends. */
        unlink_call(futexes, call);
        link_call(futexes, call);
        return;
    }
    correct_waker(futexes, call, was_woken);
    list_wait(futexes, call);
}

static bool can_wake(const struct rt_futex_call *wake, const struct rt_futex_call *call)
{
    return !call->wakes && !call->wait.waker.capture && call->wait.tid != wake->wait.waker.tid &&
           call->wait.start <= wake->waker_end &&
           (!call->has_ended || call->wait.end >= wake->wait.waker.time);
}

static void pair_with_waiters(struct rt_futex_call *wake, bool has_ended)
{
    size_t passed = 0;

    for (struct rt_futex_call *call = wake->next;
         (call = find(call, &wake->wait)) && (wake->unpaired || passed < MOST_WAITERS_WITH_PARTS);
         call = call->next) {
        passed += call->has_ended == has_ended && !call->wait.waker.capture;
        if (call->has_ended != has_ended || !can_wake(wake, call))
            continue;
        end_part(call, wake->wait.waker);
        if (wake->unpaired) {
            call->wait.waker = wake->wait.waker;
            call->waker_end = wake->waker_end;
            wake->unpaired--;
        }
    }
}

/* Frees the wake, and gives how many of the threads that it woke were not found. */
static uint64_t pair(struct rt_futexes *futexes, struct rt_futex_call *wake)
{
    if (wake->unpaired && wake->wait.waker.capture) {
        /* Threads that have already returned were certainly woken, so they go first. */
        if (futexes->ended_count)
            pair_with_waiters(wake, true);
        pair_with_waiters(wake, false);
    }
    uint64_t unpaired = wake->unpaired;
    remove_call(futexes, wake);
    return unpaired;
}

/* The wake of the same futex that began next after this one. */
static struct rt_futex_call *next_wake(const struct rt_futex_call *wake)
{
    struct rt_futex_call *call = wake->previous;

    while (call && !is_about(call, &wake->wait))
        call = call->previous;
    return call;
}

static void list_ended_waits(struct rt_futexes *futexes, const struct rt_wait *futex)
{
    bool is_last = !is_being_woken(futexes, futex);

    for (struct rt_futex_call *call, *next = queue_of(futexes, futex)->first;
         futexes->ended_count && (call = find(next, futex));) {
        next = call->next;
        if (!call->wakes && call->has_ended && (call->wait.waker.capture || is_last)) {
            futexes->ended_count--;
            call->has_ended = false;
            correct_waker(futexes, call, true);
            list_wait(futexes, call);
        }
    }
}

uint64_t rt_futex_end_wake(struct rt_futexes *futexes, struct rt_futex_call *call, struct rt_waker waker,
                           uint64_t end, uint64_t count, bool needs_result)
{
    struct rt_wait futex = call->wait;
    const struct rt_futex_call *earlier = find(call->next, &futex);
    bool is_oldest = !earlier || !earlier->wakes;

    call->wait.waker = waker;
    call->waker_end = end;
    call->unpaired = count;
    if (!is_oldest && count && !needs_result && futexes->deferred_count < MOST_DEFERRED_WAKES) {
        call->has_ended = true;
        futexes->deferred_count++;
        return 0;
    }

    struct rt_futex_call *later = is_oldest ? next_wake(call) : NULL;
    count = pair(futexes, call);
    while (later && later->has_ended) {
        call = later;
        later = next_wake(call);
        futexes->deferred_count--;
        pair(futexes, call);
    }
    list_ended_waits(futexes, &futex);
    return count;
}
