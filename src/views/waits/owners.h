/*
 * Which thread holds each contended mutex. While a thread waits for a mutex, its owner cannot unlock it
 * without a futex call, so an owner that was seen once is right until the next wake.
 */
#ifndef RT_VIEWS_WAITS_OWNERS_H
#define RT_VIEWS_WAITS_OWNERS_H

#include <stdbool.h>
#include <stdint.h>

enum { RT_OWNER_LISTS = 1024 };

struct rt_mutex_owner {
    struct rt_mutex_owner *next;
    uint64_t futex, since;
    int32_t pid, tid;
};

/* A zeroed one is empty. */
struct rt_mutex_owners {
    struct rt_mutex_owner *lists[RT_OWNER_LISTS];
};

/* False when memory runs out. */
bool rt_owners_set(struct rt_mutex_owners *owners, struct rt_mutex_owner owner);
void rt_owners_forget(struct rt_mutex_owners *owners, int32_t pid, uint64_t futex);
/* NULL if it is not known. */
const struct rt_mutex_owner *rt_owners_find(struct rt_mutex_owners *owners, int32_t pid, uint64_t futex);
void rt_owners_release(struct rt_mutex_owners *owners);

#endif
