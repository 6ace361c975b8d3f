/*
 * Searching for the calls of some functions. The index knows how many began in each of about a thousand
 * periods, so one period is decoded, or two, to find the next call and its number.
 */
#include "views/report/viewer.h"

#include "base/error.h"

struct match {
    uint32_t thread;
    struct rt_kept_call call;
    uint64_t twin; /* if it takes no time, how many such came before it in its lane at that moment */
};

#define NO_TWIN UINT64_MAX

struct search {
    struct rt_request *request;
    const struct rt_latencies *latencies;
    RT_ARRAY(bool) is_wanted; /* by function */
    uint64_t first_period, counts[RT_MOST_PERIODS], total;

    bool is_backward, has_cursor, has_best;
    struct match cursor, best;
    uint64_t period_start;
    RT_ARRAY(struct match) instants; /* the last call of each lane that took no time */
    struct rt_map lanes;             /* to their places in `instants`, from 1 */
    uint64_t before;                 /* matches in the period that come before the one that is sought */
};

static void count_function(struct search *search, size_t function)
{
    const struct rt_latencies *latencies = search->latencies;

    search->is_wanted.items[function] = true;
    for (size_t i = 0;
         function < latencies->functions.count && i < latencies->functions.items[function].periods.count;
         i++) {
        const struct rt_call_period *period = &latencies->functions.items[function].periods.items[i];
        search->counts[period->period - search->first_period] += period->count;
        search->total += period->count;
    }
}

/* The functions come as ranges: the gap before each, and its length. */
static enum retread_status count_matches(struct search *search, struct rt_request *request)
{
    const __auto_type ranges = &request->question.fields[RT_FIELD_FUNCTIONS];

    search->request = request;
    search->latencies = &request->viewer->report.latencies;
    search->first_period = search->latencies->first >> search->latencies->shift;
    for (size_t i = 0, function = 0; i < ranges->count; i += 2) {
        function += ranges->items[i];
        size_t end = function + ranges->items[i + 1];
        RT_TRY(rt_request_check_function(request, RT_MAX(end, function + 1) - 1));
        if (!RT_EXTEND(&search->is_wanted, end))
            return rt_fail_memory(request->error);
        for (; function < end; function++)
            count_function(search, function);
    }
    return RETREAD_OK;
}

enum retread_status rt_answer_density(struct rt_request *request)
{
    struct search search = { 0 };
    enum retread_status status = count_matches(&search, request);
    unsigned shift = search.latencies->shift;

    rt_json_signed(&request->output.json, "start",
                   (int64_t)((search.first_period << shift) - request->origin));
    rt_json_unsigned(&request->output.json, "step", (uint64_t)1 << shift);
    RT_WRITE_COLUMN(&request->output, "counts", i, RT_MOST_PERIODS, search.counts[i]);
    RT_RELEASE(&search.is_wanted);
    return status;
}

static int compare(const struct match *a, const struct match *b)
{
    return RT_ORDER(a->call.start, b->call.start) ?: RT_ORDER(a->thread, b->thread) ?: RT_ORDER(a->call.depth, b->call.depth) ?: RT_ORDER(a->twin, b->twin);
}

static bool count_twins(struct search *search, struct match *match)
{
    uint64_t *place = rt_map_insert(&search->lanes, (uint64_t)match->thread << 32 | match->call.depth);

    if (!place || (!*place && !RT_PUSH(&search->instants, (struct match){ .twin = NO_TWIN })))
        return false;
    *place = *place ?: search->instants.count;
    struct match *last = &search->instants.items[*place - 1];
    match->twin = last->call.start == match->call.start ? last->twin + 1 : 0;
    *last = *match;
    return true;
}

static bool consider(void *context, uint32_t thread, const struct rt_kept_call *call)
{
    struct search *search = context;
    struct match match = { thread, *call, NO_TWIN };
    int sign = search->is_backward ? -1 : 1;

    if (call->start == call->end && !count_twins(search, &match))
        return false;
    if (call->function >= search->is_wanted.count || !search->is_wanted.items[call->function] ||
        call->start < search->period_start)
        return true;
    /* A cursor that is only a time comes before the calls that begin then. */
    int order = search->has_cursor                        ? compare(&match, &search->cursor)
                : call->start < search->cursor.call.start ? -1
                                                          : 1;
    search->before += search->is_backward ? order < 0 : order <= 0;
    if (sign * order > 0 && (!search->has_best || sign * compare(&match, &search->best) < 0)) {
        search->best = match;
        search->has_best = true;
    }
    return true;
}

static enum retread_status search_period(struct search *search, size_t period)
{
    unsigned shift = search->latencies->shift;
    struct rt_run_part window = { (search->first_period + period) << shift };

    window.to = window.from + (((uint64_t)1 << shift) - 1);
    search->period_start = window.from;
    search->before = 0;
    RT_EACH (instant, &search->instants)
        instant->twin = NO_TWIN;
    return rt_request_decode(search->request, window, &(struct rt_part_reader){ consider, NULL, search });
}

static void write_match(const struct search *search, size_t period, struct rt_writer *json)
{
    const struct rt_kept_call *call = &search->best.call;
    uint64_t number = search->before + !search->is_backward;

    for (size_t i = 0; i < period; i++)
        number += search->counts[i];
    rt_json_unsigned(json, "number", number);
    rt_json_begin_object(json, "call");
    rt_json_unsigned(json, "thread", search->best.thread);
    rt_json_unsigned(json, "depth", call->depth);
    rt_json_unsigned(json, "function", call->function);
    rt_json_unsigned(json, "start", call->start - search->request->origin);
    rt_json_unsigned(json, "end", call->end - search->request->origin);
    rt_json_unsigned(json, "instructions", call->instructions);
    rt_json_unsigned(json, "flags", call->flags);
    if (search->best.twin != NO_TWIN)
        rt_json_unsigned(json, "twin", search->best.twin);
    rt_json_end_object(json);
}

/* Past the last call it goes on with the first. */
static enum retread_status find(struct search *search)
{
    const struct rt_viewer_question *question = &search->request->question;
    struct rt_writer *json = &search->request->output.json;
    uint64_t at = search->request->origin + rt_question_number(question, RT_FIELD_AT);
    size_t period =
        RT_MIN(RT_MAX(at >> search->latencies->shift, search->first_period) - search->first_period,
               RT_MOST_PERIODS - 1);

    search->is_backward = rt_question_number(question, RT_FIELD_BACKWARD);
    search->has_cursor = rt_question_has(question, RT_FIELD_THREAD);
    search->cursor =
        (struct match){ rt_question_number(question, RT_FIELD_THREAD),
                        { .start = at, .depth = rt_question_number(question, RT_FIELD_DEPTH) },
                        rt_question_has(question, RT_FIELD_TWIN) ? rt_question_number(question, RT_FIELD_TWIN)
                                                                 : NO_TWIN };
    rt_json_unsigned(json, "count", search->total);
    for (size_t tried = 0; tried <= RT_MOST_PERIODS; tried++) {
        if (search->counts[period])
            RT_TRY(search_period(search, period));
        if (search->has_best) {
            write_match(search, period, json);
            break;
        }
        period = (period + (search->is_backward ? RT_MOST_PERIODS - 1 : 1)) % RT_MOST_PERIODS;
        search->has_cursor = false;
        search->cursor.call.start = search->is_backward ? UINT64_MAX : 0;
    }
    return RETREAD_OK;
}

enum retread_status rt_answer_find(struct rt_request *request)
{
    struct search search = { 0 };
    enum retread_status status = count_matches(&search, request) ?: find(&search);

    RT_RELEASE(&search.instants);
    rt_map_release(&search.lanes);
    RT_RELEASE(&search.is_wanted);
    return status;
}
