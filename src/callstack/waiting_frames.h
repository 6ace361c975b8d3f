/* How suspended frames are kept. Each holds a reference to its caller, so stacks can share outer frames. */
#ifndef RT_CALLSTACK_WAITING_FRAMES_H
#define RT_CALLSTACK_WAITING_FRAMES_H

#include "callstack/suspended.h"

/* A frame waits for its callee to return, and also for a longjmp if it has called setjmp. */
enum rt_way { RT_BY_RETURN, RT_BY_LONGJMP, RT_WAYS };

struct rt_wait_site;

struct rt_queue_place {
    struct rt_wait_site *site; /* NULL if it is in no queue */
    struct rt_queue_place *older, *newer;
    struct rt_waiting_frame *owner;
};

struct rt_waiting_frame {
    struct rt_frame frame;
    struct rt_waiting_frame *caller;
    uint64_t addresses[RT_WAYS]; /* 0 if it does not wait in that way */
    struct rt_queue_place places[RT_WAYS];
    uint64_t link;  /* a hash of the frame's function and of how its callee was entered */
    uint64_t shape; /* a hash of the links of the frame and of all its callers */
    uint64_t stack_pointer;
    uint32_t references;
    bool has_gone_on;
};

/* The frames that wait at one address. What it says of them holds for all since `count` was last 0. */
struct rt_wait_site {
    struct rt_queue_place *oldest, *newest;
    size_t queued;
    size_t count; /* how many may still go on from here; the queue can be shorter, or hold the wrong ones */
    struct rt_waiting_frame *example;
    size_t shared;    /* how many frames, from `example` outward, all have in common; SIZE_MAX for all */
    bool was_guessed; /* a frame was taken though it may have been another */
};

static inline struct rt_waiting_frame *rt_waiting_hold(struct rt_waiting_frame *waiting)
{
    if (waiting)
        waiting->references++;
    return waiting;
}

static inline void rt_waiting_release(struct rt_process_stacks *stacks, struct rt_waiting_frame *waiting)
{
    while (waiting && !--waiting->references) {
        struct rt_waiting_frame *caller = waiting->caller;
        free(waiting);
        stacks->frame_count--;
        waiting = caller;
    }
}

/* The queue takes over a reference to the frame. */
static inline void rt_waiting_append(struct rt_wait_site *site, struct rt_waiting_frame *waiting,
                                     enum rt_way way)
{
    waiting->places[way] = (struct rt_queue_place){ site, site->newest, NULL, waiting };
    *(site->newest ? &site->newest->newer : &site->oldest) = &waiting->places[way];
    site->newest = &waiting->places[way];
    site->queued++;
}

#endif
