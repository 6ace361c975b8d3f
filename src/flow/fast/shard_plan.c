#include "flow/fast/shard_plan.h"

#include "base/radix.h"
#include "base/util.h"

bool rt_stretch_follows_thread(const struct retread_recording *recording, size_t stretch, int32_t *tid)
{
    struct retread_turn turn = retread_recording_turn(recording, stretch, 0);

    *tid = turn.tid;
    return retread_recording_stretch(recording, stretch)->cpu < 0 && turn.until == UINT64_MAX;
}

/* The idle threads and the unknown ones stay together. */
static uint32_t key_of(int32_t tid)
{
    return RT_MAX(tid, 0);
}

static void divide_places(struct rt_shard_plan *plan, const struct retread_recording *recording)
{
    const struct retread_stretch *stretch;
    uint64_t total = 0, start = 0;

    for (size_t i = 0; (stretch = retread_recording_stretch(recording, i)); i++)
        total += rt_places_in(stretch);
    plan->from = rt_shard_start(total, plan->shard, plan->shard_count);
    plan->until = rt_shard_start(total, plan->shard + 1, plan->shard_count);
    for (size_t i = 0; (stretch = retread_recording_stretch(recording, i)); i++) {
        uint64_t from = RT_MAX(start, plan->from), until = RT_MIN(start + stretch->size, plan->until);
        plan->bytes += until - RT_MIN(from, until);
        start += rt_places_in(stretch);
    }
}

/* The threads lie end to end in the order of their ids, and each goes to the shard that holds its middle. */
static bool divide_threads(struct rt_shard_plan *plan, const struct retread_recording *recording)
{
    const struct retread_stretch *stretch;
    uint64_t total = 0, start = 0;
    size_t cursor = 0, count = 0;
    int32_t tid;

    for (size_t i = 0; (stretch = retread_recording_stretch(recording, i)); i++) {
        bool follows_thread = rt_stretch_follows_thread(recording, i, &tid);
        plan->has_thread_streams &= follows_thread;
        if (!follows_thread)
            continue;
        uint64_t *size = rt_map_insert(&plan->owners, key_of(tid));
        if (!size)
            return false;
        plan->has_thread_streams &= plan->owners.count == (size_t)stretch->stream + 1;
        *size += rt_places_in(stretch);
        total += rt_places_in(stretch);
    }

    RT_AUTO_FREE struct rt_keyed *sizes = calloc(plan->owners.count + 1, sizeof *sizes);
    for (const struct rt_map_entry *entry; sizes && (entry = rt_map_next(&plan->owners, &cursor));)
        sizes[count++] = (struct rt_keyed){ entry->key, entry->value };
    if (!sizes || !rt_radix_sort(sizes, count))
        return false;
    for (size_t i = 0; i < count; start += sizes[i++].value)
        *rt_map_find(&plan->owners, sizes[i].key) =
            (uint64_t)((unsigned __int128)(start + sizes[i].value / 2) * plan->shard_count / total);
    return true;
}

bool rt_shard_plan_init(struct rt_shard_plan *plan, const struct retread_recording *recording, uint32_t shard,
                        uint32_t shard_count)
{
    *plan = (struct rt_shard_plan){ shard, shard_count, .has_thread_streams = shard_count > 1 };
    divide_places(plan, recording);
    return shard_count == 1 || divide_threads(plan, recording);
}

void rt_shard_plan_release(struct rt_shard_plan *plan)
{
    rt_map_release(&plan->owners);
}

bool rt_shard_plan_owns(const struct rt_shard_plan *plan, int32_t tid)
{
    if (plan->shard_count == 1)
        return true;
    const uint64_t *owner = rt_map_find(&plan->owners, key_of(tid));
    return (owner ? *owner : key_of(tid) % plan->shard_count) == plan->shard;
}
