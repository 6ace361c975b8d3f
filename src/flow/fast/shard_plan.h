/*
 * The part of a recording that is one shard's. Counts and profiles are divided by position. Records in
 * order are divided by thread.
 */
#ifndef RT_FLOW_FAST_SHARD_PLAN_H
#define RT_FLOW_FAST_SHARD_PLAN_H

#include <retread/recording.h>

#include "base/map.h"

/* Shards that were divided by different rules do not add up. Raise the number when a rule changes. */
enum { RT_SHARD_RULES_FOR_COUNTS = 1, RT_SHARD_RULES_FOR_STACKS_AND_TIME = 2 };

struct rt_shard_plan {
    uint32_t shard, shard_count;
    uint64_t from, until;    /* among the places of the stretches, end to end */
    uint64_t bytes;          /* of trace between those */
    struct rt_map owners;    /* from a thread with streams of its own, to its shard */
    bool has_thread_streams; /* each stream is of one thread, which has no other */
};

/* One more than its size, so that an empty stretch belongs to someone. */
static inline uint64_t rt_places_in(const struct retread_stretch *stretch)
{
    return stretch->size + 1;
}

/* Where a shard's part of `total` things starts. */
static inline uint64_t rt_shard_start(uint64_t total, uint32_t shard, uint32_t shard_count)
{
    return (uint64_t)((unsigned __int128)total * shard / shard_count);
}

/* False when memory runs out. It must be released either way. */
bool rt_shard_plan_init(struct rt_shard_plan *plan, const struct retread_recording *recording, uint32_t shard,
                        uint32_t shard_count);
void rt_shard_plan_release(struct rt_shard_plan *plan);

bool rt_shard_plan_owns(const struct rt_shard_plan *plan, int32_t tid);

/* Whether a stretch follows one thread, and so can be left out without effect on any other. */
bool rt_stretch_follows_thread(const struct retread_recording *recording, size_t stretch, int32_t *tid);

#endif
