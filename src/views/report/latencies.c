#include "views/report/latencies.h"

void rt_latencies_release(struct rt_latencies *latencies)
{
    RT_EACH (own, &latencies->functions) {
        RT_RELEASE(&own->buckets);
        RT_RELEASE(&own->periods);
    }
    RT_RELEASE(&latencies->functions);
    *latencies = (struct rt_latencies){ .has_periods = latencies->has_periods };
}

/* Of equally long calls, the first. */
RT_INLINE bool is_longer(const struct rt_example_call *a, const struct rt_example_call *b)
{
    if (a->duration != b->duration)
        return a->duration > b->duration;
    return (RT_ORDER(a->start, b->start) ?: RT_ORDER(a->tid, b->tid) ?: RT_ORDER(a->depth, b->depth)
                ?: RT_ORDER((uint64_t)b->instructions, (uint64_t)a->instructions)) < 0;
}

RT_INLINE void rank_call(struct rt_function_latency *own, const struct rt_example_call *call)
{
    size_t place = own->longest_count;

    if (place == RT_LONGEST_CALLS && !is_longer(call, &own->longest[--place]))
        return;
    own->longest_count = place + 1;
    for (; place && is_longer(call, &own->longest[place - 1]); place--)
        own->longest[place] = own->longest[place - 1];
    own->longest[place] = *call;
}

RT_INLINE bool count_calls(struct rt_function_latency *own, const struct rt_example_call *longest,
                           uint64_t count)
{
    size_t rank = rt_log_rank(longest->duration, RT_LATENCY_BITS);

    if (!RT_EXTEND(&own->buckets, rank + 1))
        return false;
    struct rt_latency_bucket *bucket = &own->buckets.items[rank];
    if (RT_UNLIKELY(!bucket->count || is_longer(longest, &bucket->longest)))
        bucket->longest = *longest;
    bucket->count += count;
    return true;
}

/* Periods stay in rising order. Calls come nearly in that order, so the place is searched from the end. */
RT_INLINE bool count_in_period(struct rt_function_latency *own, struct rt_call_period added)
{
    size_t place = own->periods.count;

    while (place && own->periods.items[place - 1].period > added.period)
        place--;
    if (RT_LIKELY(place && own->periods.items[place - 1].period == added.period)) {
        own->periods.items[place - 1].count += added.count;
        return true;
    }
    if (!RT_RESERVE(&own->periods, own->periods.count + 1))
        return false;
    struct rt_call_period *at = &own->periods.items[place];
    memmove(at + 1, at, (own->periods.count++ - place) * sizeof *at);
    *at = added;
    return true;
}

/* Lengthens the periods until few enough of them reach from `first` to `last`. */
static void cover(struct rt_latencies *latencies, uint64_t first, uint64_t last)
{
    unsigned before = latencies->shift;

    latencies->first = latencies->is_started ? RT_MIN(latencies->first, first) : first;
    latencies->last = RT_MAX(latencies->last, last);
    latencies->is_started = true;
    while ((latencies->last >> latencies->shift) - (latencies->first >> latencies->shift) >= RT_MOST_PERIODS)
        latencies->shift++;
    for (size_t id = 0; latencies->shift != before && id < latencies->functions.count; id++) {
        struct rt_function_latency *own = &latencies->functions.items[id];
        size_t count = own->periods.count;
        own->periods.count = 0;
        for (const struct rt_call_period *old = own->periods.items; count--; old++)
            count_in_period(
                own, (struct rt_call_period){ old->period >> (latencies->shift - before), old->count });
    }
}

bool rt_latencies_add_slowly(struct rt_latencies *latencies, uint32_t function,
                             const struct rt_example_call *call)
{
    if (!RT_EXTEND(&latencies->functions, (size_t)function + 1))
        return false;
    struct rt_function_latency *own = &latencies->functions.items[function];

    rank_call(own, call);
    if (!(call->flags & RT_PARTIAL_CALL) && !count_calls(own, call, 1))
        return false;
    if (!latencies->has_periods)
        return true;
    uint64_t period = call->start >> latencies->shift;
    if (period > latencies->last >> latencies->shift || call->start < latencies->first ||
        !latencies->is_started)
        cover(latencies, call->start, call->start);
    return count_in_period(own, (struct rt_call_period){ call->start >> latencies->shift, 1 });
}

static bool merge_function(struct rt_function_latency *into, const struct rt_function_latency *own,
                           unsigned shift)
{
    for (size_t i = 0; i < own->longest_count; i++)
        rank_call(into, &own->longest[i]);
    RT_EACH (bucket, &own->buckets)
        if (bucket->count && !count_calls(into, &bucket->longest, bucket->count))
            return false;
    RT_EACH (period, &own->periods)
        if (!count_in_period(into, (struct rt_call_period){ period->period >> shift, period->count }))
            return false;
    return true;
}

static bool number_functions(const struct rt_latencies *parts, size_t count, struct rt_functions *functions,
                             struct rt_function_numbers *numbers)
{
    rt_function_set called = { 0 };
    bool fits = true;

    for (const struct rt_latencies *part = parts; part < parts + count; part++)
        for (uint32_t id = 0; fits && id < part->functions.count; id++)
            fits = !part->functions.items[id].longest_count || rt_function_set_add(&called, id);
    fits = fits && rt_function_numbers_add_all(numbers, functions, &called);
    RT_RELEASE(&called);
    return fits;
}

bool rt_latencies_merge(struct rt_latencies *merged, const struct rt_latencies *parts, size_t count,
                        struct rt_functions *functions, struct rt_function_numbers *numbers)
{
    if (!number_functions(parts, count, functions, numbers))
        return false;
    for (const struct rt_latencies *part = parts; part < parts + count; part++) {
        if (part->is_started)
            cover(merged, part->first, part->last);
        RT_EACH (own, &part->functions) {
            size_t end = own->longest_count ? numbers->by_id.items[own - part->functions.items] : 0;
            if (end && !(RT_EXTEND(&merged->functions, end) &&
                         merge_function(&merged->functions.items[end - 1], own, merged->shift - part->shift)))
                return false;
        }
    }
    return true;
}

struct row {
    const struct rt_example_call *call;
    uint64_t count;
    uint32_t function;
};

typedef RT_ARRAY(struct row) rows;

static uint64_t thread_of(const struct rt_map *threads, int32_t tid)
{
    const uint64_t *number = rt_map_find(threads, (uint32_t)tid);
    return number ? *number - 1 : 0;
}

static void write_calls(const rows *list, const struct rt_map *threads, uint64_t origin,
                        struct rt_report_output *output)
{
    RT_WRITE_FIELD(output, list, function);
    RT_WRITE_COLUMN(output, "thread", i, list->count, thread_of(threads, list->items[i].call->tid));
    RT_WRITE_COLUMN(output, "depth", i, list->count, list->items[i].call->depth);
    RT_WRITE_COLUMN(output, "start", i, list->count, RT_MAX(list->items[i].call->start, origin) - origin);
    RT_WRITE_COLUMN(output, "duration", i, list->count, list->items[i].call->duration);
    RT_WRITE_COLUMN(output, "paused", i, list->count, list->items[i].call->paused);
    RT_WRITE_COLUMN(output, "instructions", i, list->count, list->items[i].call->instructions);
    RT_WRITE_COLUMN(output, "flags", i, list->count, list->items[i].call->flags);
}

void rt_latencies_write(const struct rt_latencies *merged, const struct rt_map *threads, uint64_t origin,
                        struct rt_report_output *output)
{
    struct rt_writer *json = &output->json;
    rows buckets = { 0 }, longest = { 0 };

    RT_EACH (own, &merged->functions) {
        uint32_t function = own - merged->functions.items;
        for (size_t i = 0; i < own->longest_count; i++)
            rt_writer_require(json, RT_PUSH(&longest, (struct row){ &own->longest[i], 1, function }));
        RT_EACH (bucket, &own->buckets)
            if (bucket->count)
                rt_writer_require(
                    json, RT_PUSH(&buckets, (struct row){ &bucket->longest, bucket->count, function }));
    }
    rt_json_begin_object(json, "latency");
    rt_json_begin_object(json, "longest");
    write_calls(&longest, threads, origin, output);
    rt_json_end_object(json);
    rt_json_begin_object(json, "buckets");
    write_calls(&buckets, threads, origin, output);
    RT_WRITE_FIELD(output, &buckets, count);
    RT_WRITE_COLUMN(output, "bucket", i, buckets.count,
                    rt_log_rank(buckets.items[i].call->duration, RT_LATENCY_BITS));
    rt_json_end_object(json);
    rt_json_end_object(json);
    RT_RELEASE(&buckets);
    RT_RELEASE(&longest);
}
