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

static void divide_places(struct rt_division *division, const struct retread_recording *recording)
{
    const struct retread_stretch *stretch;
    uint64_t total = 0, start = 0;

    for (size_t i = 0; (stretch = retread_recording_stretch(recording, i)); i++)
        total += rt_places_in(stretch);
    division->from = rt_shard_start(total, division->shard, division->shard_count);
    division->until = rt_shard_start(total, division->shard + 1, division->shard_count);
    for (size_t i = 0; (stretch = retread_recording_stretch(recording, i)); i++) {
        uint64_t from = RT_MAX(start, division->from), until = RT_MIN(start + stretch->size, division->until);
        division->bytes += until - RT_MIN(from, until);
        start += rt_places_in(stretch);
    }
}

/* The threads lie end to end in the order of their ids, and each goes to the shard that holds its middle. */
static bool divide_threads(struct rt_division *division, const struct retread_recording *recording)
{
    const struct retread_stretch *stretch;
    uint64_t total = 0, start = 0;
    size_t cursor = 0, count = 0;
    int32_t tid;

    for (size_t i = 0; (stretch = retread_recording_stretch(recording, i)); i++) {
        if (!rt_stretch_follows_thread(recording, i, &tid))
            continue;
        uint64_t *size = rt_map_insert(&division->owners, key_of(tid));
        if (!size)
            return false;
        *size += rt_places_in(stretch);
        total += rt_places_in(stretch);
    }

    RT_AUTO_FREE struct rt_keyed *sizes = calloc(division->owners.count + 1, sizeof *sizes);
    for (const struct rt_map_entry *entry; sizes && (entry = rt_map_next(&division->owners, &cursor));)
        sizes[count++] = (struct rt_keyed){ entry->key, entry->value };
    if (!sizes || !rt_radix_sort(sizes, count))
        return false;
    for (size_t i = 0; i < count; start += sizes[i++].value)
        *rt_map_find(&division->owners, sizes[i].key) =
            (uint64_t)((unsigned __int128)(start + sizes[i].value / 2) * division->shard_count / total);
    return true;
}

bool rt_division_init(struct rt_division *division, const struct retread_recording *recording, uint32_t shard,
                      uint32_t shard_count)
{
    *division = (struct rt_division){ shard, shard_count };
    divide_places(division, recording);
    return shard_count == 1 || divide_threads(division, recording);
}

void rt_division_release(struct rt_division *division)
{
    rt_map_release(&division->owners);
}

bool rt_division_owns(const struct rt_division *division, int32_t tid)
{
    const uint64_t *owner = rt_map_find(&division->owners, key_of(tid));
    return (owner ? *owner : key_of(tid) % division->shard_count) == division->shard;
}
