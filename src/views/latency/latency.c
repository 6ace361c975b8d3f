#include "views/latency/latency.h"

#include "base/error.h"
#include "flow/flow.h"

#include <inttypes.h>

enum {
    SLOWEST_BY_DEFAULT = 10,
    MOST_TAIL_CALLS = 256,
    FEWEST_TAIL_CALLS = 8,
    TYPICAL_CALLS = 32, /* or one for each call of the tail, if that is more */
    /* Following a call in full is slow, so a side gets this part of the trace, or that many instructions. */
    PART_OF_TRACE = 32,
    LEAST_BUDGET = 16000000,
    /* The second pass reads about this part of a trace, and all of one that is shorter than that. */
    PART_READ_AGAIN = 4,
    SHORT_TRACE = 100000000,
};

static uint64_t budget_of_side(const struct retread_latency *latency)
{
    return RT_MAX(latency->instructions / PART_OF_TRACE, (uint64_t)LEAST_BUDGET);
}

/* Spreads the choice evenly over the tail's ranks, and thins it to fit the budget. */
static bool choose_slow_calls(struct retread_latency *latency, size_t tail_count)
{
    const rt_call_list *ranked = &latency->distribution.ranked;
    rt_call_list *calls = &latency->comparison.calls[RETREAD_SIDE_SLOW];
    uint64_t seeks = latency->instructions / PART_READ_AGAIN / RT_INSTRUCTIONS_FOR_A_SEEK, instructions;
    size_t most = latency->instructions < SHORT_TRACE
                      ? MOST_TAIL_CALLS
                      : RT_MIN(RT_MAX(seeks, (uint64_t)FEWEST_TAIL_CALLS), (uint64_t)MOST_TAIL_CALLS);
    size_t count = RT_MIN(most, tail_count);

    for (;; count = RT_MAX(count * 3 / 4, (size_t)FEWEST_TAIL_CALLS)) {
        calls->count = instructions = 0;
        for (size_t i = 0; i < count; i++) {
            if (!RT_PUSH(calls, ranked->items[ranked->count - 1 - (2 * i + 1) * tail_count / (2 * count)]))
                return false;
            instructions += calls->items[i]->shown.instructions;
        }
        if (count <= FEWEST_TAIL_CALLS || instructions <= budget_of_side(latency))
            return true;
    }
}

/* Calls between the quartiles that ran close to the slow ones: in the same conditions, and quick to reach. */
static bool choose_typical_calls(struct retread_latency *latency, size_t tail_count)
{
    const struct rt_distribution *distribution = &latency->distribution;
    const rt_call_list *slow = &latency->comparison.calls[RETREAD_SIDE_SLOW];
    rt_call_list *calls = &latency->comparison.calls[RETREAD_SIDE_USUAL];
    size_t count = distribution->sample.count,
           last = RT_MIN(rt_percentile_rank(count, 750), count - tail_count - 1);
    RT_AUTO_FREE bool *is_available = calloc(count, sizeof *is_available);
    uint64_t instructions = 0;

    if (!is_available)
        return false;
    for (size_t rank = rt_percentile_rank(count, 250); rank <= last; rank++)
        is_available[distribution->ranked.items[rank] - distribution->sample.items] = true;
    for (size_t i = 0;
         i < RT_MAX(slow->count, (size_t)TYPICAL_CALLS) && instructions < budget_of_side(latency); i++) {
        size_t middle = slow->items[i % slow->count] - distribution->sample.items, near = count;
        for (size_t step = 1; step < 2 * count && (near >= count || !is_available[near]); step++)
            near = step % 2 ? middle - (step + 1) / 2 : middle + step / 2;
        if (near >= count || !is_available[near])
            break;
        is_available[near] = false;
        instructions += distribution->sample.items[near].shown.instructions;
        if (!RT_PUSH(calls, &distribution->sample.items[near]))
            return false;
    }
    return true;
}

static bool choose_tail(struct retread_latency *latency)
{
    size_t tail_count = (latency->distribution.ranked.count + 99) / 100;
    return choose_slow_calls(latency, tail_count) && choose_typical_calls(latency, tail_count);
}

static bool choose_pair(struct retread_latency *latency, const struct rt_known_call *a,
                        const struct rt_known_call *b)
{
    bool is_first_slower = a->shown.cost >= b->shown.cost;

    return RT_PUSH(&latency->comparison.calls[RETREAD_SIDE_SLOW], is_first_slower ? a : b) &&
           RT_PUSH(&latency->comparison.calls[RETREAD_SIDE_USUAL], is_first_slower ? b : a);
}

static enum retread_status choose_calls(struct retread_latency *latency, struct retread_error *error)
{
    const struct rt_distribution *distribution = &latency->distribution;
    bool fits = true;

    if (latency->options.comparison == RETREAD_COMPARE_NUMBERS) {
        for (int side = 0; side < RETREAD_COMPARED_SIDES; side++)
            if (!latency->numbered[side].shown.number)
                return rt_fail(error, RETREAD_ERR_NOT_FOUND,
                               "the trace holds no whole call of '%.300s' with the number %" PRIu64
                               "; it holds %" PRIu64 ", numbered from 1",
                               latency->options.function, latency->options.numbers[side],
                               latency->result.calls);
        fits = choose_pair(latency, &latency->numbered[0], &latency->numbered[1]);
    } else if (latency->options.comparison == RETREAD_COMPARE_SLOWEST) {
        fits = choose_pair(latency, distribution->slowest.items,
                           distribution->ranked.items[rt_percentile_rank(distribution->ranked.count, 500)]);
    } else if (latency->options.comparison == RETREAD_COMPARE_TAIL && distribution->count > 1) {
        fits = choose_tail(latency);
    }
    return fits ? RETREAD_OK : rt_fail_memory(error);
}

static enum retread_status compare(struct retread_latency *latency, struct retread_error *error)
{
    struct rt_comparison *comparison = &latency->comparison;

    RT_TRY(choose_calls(latency, error));
    if (!comparison->calls[RETREAD_SIDE_SLOW].count)
        return RETREAD_OK;
    comparison->flow = latency->flow;
    comparison->options = latency->options.calls;
    comparison->trace_instructions = latency->instructions;
    comparison->by_time = latency->result.weight == RETREAD_WEIGHT_TIME;
    RT_TRY(rt_comparison_watch(comparison, error));
    latency->result.comparison = &comparison->shown;
    return rt_comparison_explain(comparison) ? RETREAD_OK : rt_fail_memory(error);
}

static enum retread_status take_options(struct retread_latency *latency,
                                        const struct retread_latency_options *given,
                                        struct retread_error *error)
{
    struct retread_latency_options *options = &latency->options;
    bool timed = latency->result.timed = retread_flow_is_timed(latency->flow);

    RT_TRY(rt_copy_options(options, sizeof *options, given, error));
    RT_REQUIRE(options->function && options->weight <= RETREAD_LATENCY_INSTRUCTIONS &&
                   options->comparison <= RETREAD_COMPARE_NOTHING &&
                   options->slowest_count <= RETREAD_MOST_SLOWEST_CALLS,
               error);
    if (options->weight == RETREAD_LATENCY_TIME && !timed)
        return rt_fail(
            error, RETREAD_ERR_UNSUPPORTED,
            "the trace has no timing packets, so its calls have no duration; use --weight instructions");
    latency->result.weight = timed && options->weight != RETREAD_LATENCY_INSTRUCTIONS
                                 ? RETREAD_WEIGHT_TIME
                                 : RETREAD_WEIGHT_INSTRUCTIONS;
    latency->distribution.slowest_wanted = options->slowest_count ?: SLOWEST_BY_DEFAULT;
    return RETREAD_OK;
}

static enum retread_status fill(struct retread_latency *latency,
                                const struct retread_latency_options *options, struct retread_error *error)
{
    RT_TRY(take_options(latency, options, error));
    RT_TRY(rt_latency_measure(latency, error));
    if (!latency->result.calls)
        return rt_fail(
            error, RETREAD_ERR_NOT_FOUND,
            "no call of '%.300s' both begins and ends within the trace; 'retread calls --function' "
            "shows the parts that it holds",
            latency->options.function);
    if (!rt_latency_sum_up(latency))
        return rt_fail_memory(error);
    RT_TRY(compare(latency, error));
    return retread_image_check(retread_recording_image(latency->flow->recording), error);
}

enum retread_status retread_latency_create(struct retread_flow *flow,
                                           const struct retread_latency_options *options,
                                           struct retread_latency **latency, struct retread_error *error)
{
    RT_REQUIRE(flow && options && latency, error);
    *latency = calloc(1, sizeof **latency);
    if (!*latency)
        return rt_fail_memory(error);
    (*latency)->flow = flow;

    enum retread_status status = fill(*latency, options, error);
    if (status != RETREAD_OK)
        retread_latency_destroy(RT_TAKE(*latency));
    return status;
}

void rt_latency_forget_calls(struct retread_latency *latency)
{
    rt_distribution_release(&latency->distribution);
    latency->distribution =
        (struct rt_distribution){ .slowest_wanted = latency->distribution.slowest_wanted };
    RT_RELEASE(&latency->callers);
    RT_RELEASE(&latency->caller_indexes);
    memset(latency->numbered, 0, sizeof latency->numbered);
    latency->result =
        (struct retread_latency_result){ .weight = latency->result.weight, .timed = latency->result.timed };
    latency->instructions = latency->first_period = latency->period_shift = 0;
}

void retread_latency_destroy(struct retread_latency *latency)
{
    if (!latency)
        return;
    rt_latency_forget_calls(latency);
    RT_RELEASE(&latency->slowest);
    rt_comparison_release(&latency->comparison);
    free(latency);
}

const struct retread_latency_result *retread_latency_result(const struct retread_latency *latency)
{
    return latency ? &latency->result : NULL;
}

enum retread_status retread_write_slowest(const struct retread_recording *recording,
                                          struct retread_flow *flow, const char *function,
                                          enum retread_calls_format format, FILE *stream,
                                          struct retread_error *error)
{
    RT_REQUIRE(recording && flow && function && format <= RETREAD_CALLS_JSON && stream, error);
    struct retread_latency_options options = { sizeof options, function,
                                               .comparison = RETREAD_COMPARE_SLOWEST };
    struct retread_latency *latency = NULL;
    enum retread_status status = retread_latency_create(flow, &options, &latency, error)
                                     ?: retread_latency_write(latency, format, stream, error);

    retread_latency_destroy(latency);
    return status;
}
