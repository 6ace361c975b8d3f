/* A thread that rings the recorder's doorbell when a process dies, since a futex cannot wait for a pidfd. */
#ifndef RT_RECORD_SOFTWARE_DEATHS_H
#define RT_RECORD_SOFTWARE_DEATHS_H

#include <retread/base.h>

#include <pthread.h>

/* A zeroed one is safe to stop. */
struct rt_death_watch {
    bool is_running;
    pthread_t thread;
    int epoll, stop;
    uint32_t *doorbell;
    uint32_t has_news;
};

enum retread_status rt_death_watch_start(struct rt_death_watch *watch, uint32_t *doorbell,
                                         struct retread_error *error);
void rt_death_watch_stop(struct rt_death_watch *watch);

/* Returns a pidfd, which is watched until it is closed, or -1. */
int rt_death_watch_add(struct rt_death_watch *watch, int32_t pid);
/* Whether a process has died since the last call. */
bool rt_death_watch_take_news(struct rt_death_watch *watch);

/* Without a pidfd, it asks /proc. */
bool rt_process_is_dead(int32_t pid, int pidfd);

/* Safe in a signal handler. */
void rt_ring_doorbell(uint32_t *doorbell);
void rt_wake_all(uint32_t *futex);
/* Returns at once unless the futex has the value. */
void rt_wait_on(uint32_t *futex, uint32_t value, long nanoseconds);

#endif
