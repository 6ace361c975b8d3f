/* The waits of a recording: collect.c finds them, futexes.c their wakers, and waits.c keeps and groups them.
 */
#ifndef RT_VIEWS_WAITS_WAITS_H
#define RT_VIEWS_WAITS_WAITS_H

#include "recording/store.h"
#include "views/waits/captured_stacks.h"

#include <retread/waits.h>

struct rt_waker {
    uint64_t time;
    uint32_t capture; /* 0 if there is no waker */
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
    bool never_ends;
};

struct retread_waits {
    struct rt_walker walker;
    uint64_t min_duration;
    struct rt_captured_stacks stacks;
    struct retread_waits_summary summary;

    RT_ARRAY(struct rt_wait) never_ending;
    /* The others are in whole pages in a temporary file, and then in `latest`. */
    RT_ARRAY(struct rt_wait) latest, page;
    uint64_t stored_count, page_start;
    struct rt_store store;
    uint64_t spool;
    struct retread_error store_error;

    RT_ARRAY(struct retread_wait_group) groups;
    RT_ARRAY(struct retread_wait_holder) holders;
};

/* Reads the flow, and calls rt_waits_add() for each wait. */
enum retread_status rt_waits_collect(struct retread_waits *waits, struct retread_error *error);
/* A failure goes to the walker. */
void rt_waits_add(struct retread_waits *waits, const struct rt_wait *wait);

#endif
