#ifndef RT_RECORD_ATTACH_WATCHER_PRIVATE_H
#define RT_RECORD_ATTACH_WATCHER_PRIVATE_H

#include "base/map.h"
#include "record/attach/watcher.h"

#include <pthread.h>
#include <semaphore.h>

struct rt_watcher {
    struct rt_watcher_options options;
    struct rt_hit_counts counts;
    uint64_t sequence; /* counts changes of mappings, and serves as the image's time */
    struct rt_map binary_of_mapping, binary_of_file; /* the second only for files that we have no path to */
    int stop[2]; /* a pipe that becomes readable when it is time to finish */
    pthread_t thread;
    sem_t attach_ended; /* posted once it has attached, or failed to */
    bool attached;
    _Atomic bool over;
    enum retread_status status;
    struct retread_error error;
};

/* The two ways of watching. Each calls rt_watcher_attached(), and returns when it has detached. */
enum retread_status rt_watch_by_ptrace(struct rt_watcher *watcher, struct retread_error *error);
enum retread_status rt_watch_by_sampling(struct rt_watcher *watcher, struct retread_error *error);

void rt_watcher_attached(struct rt_watcher *watcher);

/* Whether the probe has had all the hits that are wanted. */
static inline bool rt_watcher_has_enough(const struct rt_watcher *watcher)
{
    const struct rt_watcher_options *options = &watcher->options;
    return options->count && watcher->counts.hits > options->skip &&
           watcher->counts.hits - options->skip >= options->count;
}

/* Counts a hit. Returns its number if it is wanted, else 0. */
static inline uint64_t rt_watcher_count_hit(struct rt_watcher *watcher)
{
    if (rt_watcher_has_enough(watcher))
        return 0;
    return ++watcher->counts.hits > watcher->options.skip ? watcher->counts.hits : 0;
}

/* Tells the image of code at these addresses. `mapping` lacks its binary, and gets it. */
enum retread_status rt_watcher_map(struct rt_watcher *watcher, int32_t pid, int32_t tid, const char *path,
                                   struct retread_mapping *mapping, struct retread_error *error);

#endif
