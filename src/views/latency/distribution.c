#include "views/latency/distribution.h"

#include "base/radix.h"

enum { STEPS = 1 << RT_COST_BITS, MOST_BITS_FOR_TIES = 24 };

static unsigned range_of(uint64_t cost)
{
    return cost < STEPS ? 0 : 64 - __builtin_clzll(cost) - RT_COST_BITS;
}

static size_t step_of(uint64_t cost)
{
    return cost < STEPS ? cost : (cost >> (range_of(cost) - 1)) - STEPS;
}

static uint64_t least_cost_at(unsigned range, size_t step)
{
    return range ? (uint64_t)(STEPS + step) << (range - 1) : step;
}

/* Equal costs go by instructions, and then the later call is the cheaper. */
static int compare_calls(const struct retread_measured_call *a, const struct retread_measured_call *b)
{
    return RT_ORDER(a->cost, b->cost) ?: RT_ORDER(a->instructions, b->instructions) ?: RT_ORDER(b->number, a->number);
}

static int compare_slowest_first(const void *left, const void *right)
{
    const struct rt_known_call *a = left, *b = right;
    return compare_calls(&b->shown, &a->shown);
}

static void trim_slowest(struct rt_distribution *distribution)
{
    RT_SORT(&distribution->slowest, compare_slowest_first);
    if (distribution->slowest.count < distribution->slowest_wanted)
        return;
    distribution->slowest.count = distribution->slowest_wanted;
    distribution->least_slowest = distribution->slowest.items[distribution->slowest.count - 1].shown;
}

/* A program's calls may repeat with any period, so the hash must have none. */
static bool is_sampled(const struct rt_distribution *distribution, uint64_t number)
{
    uint64_t hash = rt_hash(number);
    return rt_hash(hash ^ hash >> 32) <= UINT64_MAX >> distribution->halvings;
}

static void halve_sample(struct rt_distribution *distribution)
{
    size_t count = 0;

    distribution->halvings++;
    RT_EACH (call, &distribution->sample)
        if (is_sampled(distribution, call->shown.number))
            distribution->sample.items[count++] = *call;
    distribution->sample.count = count;
}

bool rt_distribution_add(struct rt_distribution *distribution, const struct rt_known_call *call)
{
    uint64_t cost = call->shown.cost, **range = &distribution->ranges[range_of(cost)];

    *range = *range ?: calloc(STEPS, sizeof **range);
    if (!*range)
        return false;
    (*range)[step_of(cost)]++;
    distribution->min = distribution->count++ ? RT_MIN(distribution->min, cost) : cost;
    distribution->max = RT_MAX(distribution->max, cost);

    if (!distribution->least_slowest.number ||
        compare_calls(&call->shown, &distribution->least_slowest) > 0) {
        if (!RT_PUSH(&distribution->slowest, *call))
            return false;
        if (distribution->slowest.count >= 2 * distribution->slowest_wanted)
            trim_slowest(distribution);
    }
    if (distribution->sample.count >= RT_LARGEST_CALL_SAMPLE)
        halve_sample(distribution);
    return !is_sampled(distribution, call->shown.number) || RT_PUSH(&distribution->sample, *call);
}

/* In the order of compare_calls(), as far as one key can hold that. */
static bool rank_sample(struct rt_distribution *distribution)
{
    size_t count = distribution->sample.count;
    RT_AUTO_FREE struct rt_keyed *keys = malloc((count + 1) * sizeof *keys);
    unsigned spare_bits = RT_MIN(__builtin_clzll(distribution->max | 1), MOST_BITS_FOR_TIES);

    if (!keys || !RT_RESERVE(&distribution->ranked, count))
        return false;
    for (size_t i = 0; i < count; i++) {
        const struct retread_measured_call *call = &distribution->sample.items[i].shown;
        keys[count - 1 - i] =
            (struct rt_keyed){ call->cost << spare_bits | RT_MIN(call->instructions, (1UL << spare_bits) - 1),
                               i };
    }
    if (!rt_radix_sort(keys, count))
        return false;
    for (size_t i = 0; i < count; i++)
        distribution->ranked.items[distribution->ranked.count++] = &distribution->sample.items[keys[i].value];
    return true;
}

bool rt_distribution_finish(struct rt_distribution *distribution)
{
    trim_slowest(distribution);
    if (!rank_sample(distribution))
        return false;
    /* From here on, each step holds the number of calls up to and including its own. */
    uint64_t sum = 0;
    for (unsigned range = 0; distribution->halvings && range < RT_COST_RANGES; range++)
        for (size_t step = 0; distribution->ranges[range] && step < STEPS; step++)
            distribution->ranges[range][step] = sum += distribution->ranges[range][step];
    return true;
}

uint64_t rt_distribution_percentile(const struct rt_distribution *distribution, unsigned per_mille)
{
    uint64_t rank = rt_percentile_rank(distribution->count, per_mille);

    if (!distribution->halvings)
        return distribution->ranked.items[rank]->shown.cost;
    for (unsigned range = 0; range < RT_COST_RANGES; range++)
        for (size_t step = 0; distribution->ranges[range] && step < STEPS; step++)
            if (distribution->ranges[range][step] > rank)
                return RT_MAX(least_cost_at(range, step), distribution->min);
    return distribution->max;
}

uint64_t rt_distribution_count_below(const struct rt_distribution *distribution, uint64_t cost)
{
    uint64_t count = 0;

    if (cost <= distribution->min || cost > distribution->max)
        return cost <= distribution->min ? 0 : distribution->count;
    if (!distribution->halvings) {
        for (size_t left = distribution->ranked.count; left > 1; left -= left / 2)
            count += distribution->ranked.items[count + left / 2 - 1]->shown.cost < cost ? left / 2 : 0;
        return count;
    }
    for (unsigned range = 0; range <= range_of(cost - 1); range++)
        if (distribution->ranges[range])
            count = distribution->ranges[range][range == range_of(cost - 1) ? step_of(cost - 1) : STEPS - 1];
    return count;
}

void rt_distribution_release(struct rt_distribution *distribution)
{
    for (unsigned range = 0; range < RT_COST_RANGES; range++)
        free(distribution->ranges[range]);
    RT_RELEASE(&distribution->slowest);
    RT_RELEASE(&distribution->sample);
    RT_RELEASE(&distribution->ranked);
}
