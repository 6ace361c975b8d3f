/*
 * Watches a process, with its threads and children, for the hits of a probe. It works on a thread of its
 * own, in one of two ways:
 *  - a breakpoint or a signal holds the thread that hit it, until the hit is handled (see keeper.h);
 *  - a kprobe or a uprobe leaves a sample in a ring, and the thread runs on.
 */
#ifndef RT_RECORD_ATTACH_WATCHER_H
#define RT_RECORD_ATTACH_WATCHER_H

#include <retread/image.h>
#include <retread/probe.h>

/* perf's mask for the registers from AX to SS, and from R8 to R15. */
#define RT_HIT_REGISTER_MASK 0xff0fffULL
enum { RT_HIT_REGISTERS = 20, RT_HIT_IP = 8 };

enum rt_hit_subject { RT_HIT_PLACE, RT_HIT_ARGUMENTS, RT_HIT_RESULT };

struct rt_hit {
    int32_t pid, tid;
    uint64_t number; /* from 1, counting skipped hits; 0 for a call of retread_snapshot() */
    uint64_t time;   /* on CLOCK_MONOTONIC; with `needs_perf_clock`, only if the thread is being held */
    bool held;
    const char *thread_name; /* may be NULL */
    uint64_t registers[RT_HIT_REGISTERS];
    const uint8_t *stack; /* from SP up */
    size_t stack_size;
    uint64_t view; /* of the image */

    /* A hit for values has no number, name, stack or view. One stop may give several. */
    enum rt_hit_subject kind;
    uint64_t function; /* that has returned */
};

typedef enum retread_status rt_hit_handler(void *context, const struct rt_hit *hit,
                                           struct retread_error *error);

struct rt_watcher_options {
    int32_t pid;
    bool starting; /* a child of ours that has yet to exec; it is killed if the probe proves to be wrong */
    const char *program;               /* what it will exec, for a uprobe that names no file */
    const struct retread_probe *probe; /* may be NULL with `snapshot_calls` or `values` */
    bool snapshot_calls; /* calls of retread_snapshot() are hits too, unless probes are sampled */
    bool use_uprobe;
    bool needs_perf_clock; /* for samples; unlike CLOCK_MONOTONIC, it may differ between CPUs */
    uint64_t skip, count;  /* a count of 0 is no limit */
    uint64_t slower_than;  /* for a function's start: if not 0, a hit is a return after more nanoseconds */
    struct rt_wanted_function *values; /* their calls and returns are hits too; needs breakpoints */
    size_t value_count;
    size_t stack_limit;
    struct retread_image *image; /* from rt_live_image_create(); use it only in the handler */
    rt_hit_handler *handle;      /* runs on the watcher's thread */
    void *context;
};

struct rt_hit_counts {
    uint64_t hits; /* with those that were skipped */
    uint64_t lost;
    bool placed;           /* false if the probe's file was never loaded */
    uint64_t found_values; /* a bit for each of `values` that some file had */
};

/* An image for processes that run on this machine, now. The watcher tells it their mappings. */
enum retread_status rt_live_image_create(struct retread_image **image, struct retread_error *error);

struct rt_watcher;

/* Returns once the probe is attached. */
enum retread_status rt_watcher_start(const struct rt_watcher_options *options, struct rt_watcher **watcher,
                                     struct retread_error *error);

/* Whether it has detached by itself: after the last hit that was wanted, or a failure. False for NULL. */
bool rt_watcher_is_over(const struct rt_watcher *watcher);

/* Deals with the hits that are left, detaches, and frees the watcher. Gives the first failure. */
enum retread_status rt_watcher_finish(struct rt_watcher *watcher, struct rt_hit_counts *counts,
                                      struct retread_error *error);

#endif
