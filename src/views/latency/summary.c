/* Sums calls up: in all, by their cost, by when they began, and by their caller. */
#include "views/latency/latency.h"

enum { EQUAL_BUCKETS = 12 };

static void add_share(struct retread_call_share *share, struct retread_call_share more)
{
    share->calls += more.calls;
    share->total += more.total;
    share->max = RT_MAX(share->max, more.max);
}

static uint64_t period_of(const struct retread_latency *latency, const struct retread_measured_call *call)
{
    return (latency->result.timed ? call->start : call->number - 1) >> latency->period_shift;
}

/* Moves the periods so that they take in another, and makes them longer if they are too few for that. */
static void widen_periods(struct retread_latency *latency, uint64_t period)
{
    struct retread_latency_period periods[RT_MOST_PERIODS] = { 0 };
    size_t count = latency->result.period_count;
    uint64_t first = count ? RT_MIN(latency->first_period, period) : period;
    uint64_t last = count ? RT_MAX(latency->first_period + count - 1, period) : period;
    unsigned shift = 0;

    while ((last >> shift) - (first >> shift) >= RT_MOST_PERIODS)
        shift++;
    for (size_t i = 0; i < count; i++)
        add_share(&periods[((latency->first_period + i) >> shift) - (first >> shift)].share,
                  latency->periods[i].share);
    memcpy(latency->periods, periods, sizeof periods);
    latency->first_period = first >> shift;
    latency->period_shift += shift;
    latency->result.period_count = (last >> shift) - (first >> shift) + 1;
}

static uint32_t caller_id(const struct retread_measured_call *call)
{
    return call->caller ? call->caller->id : 0;
}

bool rt_latency_add(struct retread_latency *latency, const struct rt_known_call *known)
{
    const struct retread_measured_call *call = &known->shown;
    struct retread_latency_result *result = &latency->result;
    struct retread_call_share share = { 1, call->cost, call->cost };

    if (!RT_EXTEND(&latency->caller_indexes, (size_t)caller_id(call) + 1))
        return false;
    uint32_t *index = &latency->caller_indexes.items[caller_id(call)];
    if (!*index && !RT_PUSH(&latency->callers, (struct retread_latency_caller){ call->caller }))
        return false;
    *index = *index ?: latency->callers.count;
    add_share(&latency->callers.items[*index - 1].share, share);

    if (period_of(latency, call) - latency->first_period >= result->period_count)
        widen_periods(latency, period_of(latency, call));
    add_share(&latency->periods[period_of(latency, call) - latency->first_period].share, share);

    result->calls++;
    result->suspended += !!(call->flags & RETREAD_CALL_WAS_SUSPENDED);
    result->uncertain += !!(call->flags & RETREAD_CALL_UNCERTAIN);
    result->total += call->cost;
    result->running += call->duration - call->waiting;
    result->waiting += call->waiting;
    result->paused += call->end - call->start - call->duration;
    for (int side = 0; side < RETREAD_COMPARED_SIDES; side++)
        if (call->number == latency->options.numbers[side])
            latency->numbered[side] = *known;
    return rt_distribution_add(&latency->distribution, known);
}

/* How many of a share's calls are in the sample, and how many of those have been passed. */
struct progress {
    uint64_t sampled, passed;
};

static void pass_call(struct retread_call_share *share, struct progress *progress, uint64_t cost)
{
    if (progress->passed == rt_percentile_rank(progress->sampled, 500))
        share->p50 = cost;
    if (progress->passed++ == rt_percentile_rank(progress->sampled, 990))
        share->p99 = cost;
    share->has_percentiles = true;
}

static bool find_percentiles_of_shares(struct retread_latency *latency)
{
    RT_AUTO_FREE struct progress *callers = calloc(latency->callers.count, sizeof *callers);
    struct progress periods[RT_MOST_PERIODS] = { 0 };

    for (int is_counted = false; callers && is_counted <= true; is_counted++) {
        RT_EACH (known, &latency->distribution.ranked) {
            const struct retread_measured_call *call = &(*known)->shown;
            size_t caller = latency->caller_indexes.items[caller_id(call)] - 1;
            size_t period = period_of(latency, call) - latency->first_period;
            if (is_counted) {
                pass_call(&latency->callers.items[caller].share, &callers[caller], call->cost);
                pass_call(&latency->periods[period].share, &periods[period], call->cost);
            } else {
                callers[caller].sampled++;
                periods[period].sampled++;
            }
        }
    }
    return callers;
}

/* The least round number above `value`: 1, 2 or 5 times a power of ten, or finer steps if `is_fine`. */
static uint64_t next_round_number(uint64_t value, bool is_fine)
{
    static const unsigned coarse[] = { 10, 20, 50, 0 }, fine[] = { 10, 15, 20, 30, 50, 70, 0 };

    for (uint64_t power = 1; power <= UINT64_MAX / 100; power *= 10)
        for (const unsigned *tenths = is_fine ? fine : coarse; *tenths; tenths++)
            if (*tenths * power / 10 > value)
                return *tenths * power / 10;
    return UINT64_MAX;
}

/* A narrow range gets buckets of equal width, and a wide one gets buckets that grow. */
static void fill_buckets(struct retread_latency *latency)
{
    struct retread_latency_result *result = &latency->result;
    uint64_t width = result->max / 4 <= result->min
                         ? next_round_number((result->max - result->min) / EQUAL_BUCKETS, false)
                         : 0;
    bool is_fine = result->max / 1000 <= result->min;
    uint64_t from = width ? result->min - result->min % width : 0, below = 0;

    while (!width && from < UINT64_MAX && next_round_number(from, is_fine) <= result->min)
        from = next_round_number(from, is_fine);
    while (below < result->calls && result->bucket_count < RT_MOST_BUCKETS) {
        uint64_t until = width ? from + RT_MIN(width, UINT64_MAX - from) : next_round_number(from, is_fine);
        uint64_t count =
            until == UINT64_MAX ? result->calls : rt_distribution_count_below(&latency->distribution, until);
        latency->buckets[result->bucket_count++] =
            (struct retread_latency_bucket){ from, until, count - below };
        from = until;
        below = count;
    }
}

static int compare_callers(const void *left, const void *right)
{
    const struct retread_latency_caller *a = left, *b = right;
    return RT_ORDER(b->share.total, a->share.total) ?: RT_ORDER(b->share.calls, a->share.calls)
               ?: strcmp(a->function ? a->function->name : "", b->function ? b->function->name : "");
}

bool rt_latency_sum_up(struct retread_latency *latency)
{
    struct retread_latency_result *result = &latency->result;
    struct rt_distribution *distribution = &latency->distribution;

    if (!rt_distribution_finish(distribution) || !find_percentiles_of_shares(latency))
        return false;
    RT_EACH (call, &distribution->slowest)
        if (!RT_PUSH(&latency->slowest, call->shown))
            return false;
    result->function = latency->slowest.items[0].function;
    result->min = distribution->min;
    result->p50 = rt_distribution_percentile(distribution, 500);
    result->p90 = rt_distribution_percentile(distribution, 900);
    result->p99 = rt_distribution_percentile(distribution, 990);
    result->p999 = rt_distribution_percentile(distribution, 999);
    result->max = distribution->max;
    result->tail_calls = (result->calls + 99) / 100;
    fill_buckets(latency);
    for (size_t i = 0; i < result->period_count; i++) {
        latency->periods[i].from = ((latency->first_period + i) << latency->period_shift) + !result->timed;
        latency->periods[i].until = latency->periods[i].from + (1ULL << latency->period_shift);
    }
    RT_SORT(&latency->callers, compare_callers);

    result->buckets = latency->buckets;
    result->periods = latency->periods;
    result->callers = latency->callers.items;
    result->caller_count = latency->callers.count;
    result->slowest = latency->slowest.items;
    result->slowest_count = latency->slowest.count;
    return true;
}
