#include "recording/values.h"

#include "recording/recording.h"

static int compare_values(const void *left, const void *right)
{
    const struct rt_probed_values *a = left, *b = right;
    return RT_ORDER(a->tid, b->tid) ?: RT_ORDER(a->time, b->time) ?: RT_ORDER(a->order, b->order);
}

void rt_probed_values_sort(struct retread_recording *recording)
{
    RT_SORT(&recording->values, compare_values);
}

/* They were taken while the thread was held, so they are its first after that time, and all have one time. */
size_t rt_probed_values_find(const struct retread_recording *recording, int32_t tid, uint64_t time,
                             uint64_t address, const struct rt_probed_values **first)
{
    const struct rt_probed_values *all = recording->values.items, wanted = { tid, .time = time };
    size_t start = 0, total = recording->values.count, end;

    for (size_t high = total; start < high;) {
        size_t middle = start + (high - start) / 2;
        if (compare_values(&all[middle], &wanted) < 0)
            start = middle + 1;
        else
            high = middle;
    }
    for (end = start; end < total && all[end].tid == tid && all[end].address == address &&
                      all[end].time == all[start].time;)
        end++;
    *first = end > start ? &all[start] : NULL;
    return end - start;
}
