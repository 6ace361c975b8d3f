/* The waits of a recording: collect.c finds them, futexes.c their wakers, and waits.c keeps and groups them.
 */
#ifndef RT_VIEWS_WAITS_WAITS_H
#define RT_VIEWS_WAITS_WAITS_H

#include "callstack/pass.h"
#include "recording/store.h"
#include "views/waits/captured_stacks.h"

#include <retread/waits.h>

struct rt_waker {
    uint64_t time;
    uint32_t capture; /* 0 if there is no waker, and for a holder that never lets go */
    int32_t tid;
};

/* A struct retread_wait whose stacks are still captures. */
struct rt_wait {
    uint64_t start, end, futex;
    struct rt_waker waker, holder;
    int32_t pid, tid;
    uint32_t capture;
    int16_t system_call;
    uint8_t kind;
    bool never_ends : 1, ended_by_exit : 1, is_deadlocked : 1;
};

struct retread_waits {
    struct retread_flow *flow;
    struct rt_wait_collector *collector; /* during the pass */
    struct retread_error failure;        /* the first one of the pass */
    uint64_t min_duration;
    struct rt_captured_stacks stacks;
    struct retread_waits_summary summary;

    RT_ARRAY(struct rt_wait) never_ending;
    /* The others are in whole pages in a temporary file, and then in `latest`. */
    RT_ARRAY(struct rt_wait) latest, page;
    uint64_t stored_count, page_start;
    struct rt_store store;
    uint64_t spool;

    RT_ARRAY(struct retread_wait_group) groups;
    RT_ARRAY(struct retread_wait_holder) holders;
};

/*
 * For a pass that other views share. It must have `needs_time` and `orders_records` or `interleaves_threads`.
 * Call rt_waits_end() after it, and destroy the waits even after a failure.
 */
enum retread_status rt_waits_begin(struct retread_flow *flow, uint64_t min_duration,
                                   struct retread_waits **waits, struct rt_view *view,
                                   struct retread_error *error);
enum retread_status rt_waits_end(struct retread_waits *waits, struct retread_error *error);

/* A failure goes to `waits->failure`. */
void rt_waits_add(struct retread_waits *waits, const struct rt_wait *wait);

/* collect.c. NULL when memory runs out. */
struct rt_wait_collector *rt_wait_collector_create(struct retread_waits *waits,
                                                   const struct retread_flow *flow);
enum retread_status rt_wait_collector_take(struct rt_wait_collector *collector, struct rt_replay *replay,
                                           const struct rt_batch *batch, struct retread_error *error);
/*
 * Lists the waits that were held back, and makes the collector as good as new. Each of `never_ending` gets
 * `ended_by_exit`, its likely holder, and `is_deadlocked` if that has ended. False when memory runs out.
 */
bool rt_wait_collector_flush(struct rt_wait_collector *collector);

/* deadlocks.c, once the stacks have names. It counts `never_ending` in the summary. False without memory. */
bool rt_waits_sort_open(struct retread_waits *waits);

#endif
