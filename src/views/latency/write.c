#include "views/slowest/write.h"

#include "base/error.h"
#include "flow/flow.h"
#include "views/latency/latency.h"

#include <inttypes.h>

enum { BAR_WIDTH = 40, MOST_CALLERS_SHOWN = 10 };

struct latency_writer {
    struct rt_writer out;
    const struct retread_latency_result *result;
    struct rt_comparison_style style;
    bool is_pair, emulated;
};

static struct rt_time_text cost_text(const struct latency_writer *writer, uint64_t cost)
{
    return rt_cost_text(cost, writer->style.by_time);
}

static void write_heading(struct latency_writer *writer)
{
    const struct retread_latency_result *result = writer->result;
    struct rt_writer *out = &writer->out;

    rt_write_text(out, result->function->name);
    rt_write_format(out, ": %" PRIu64 " whole call%s", result->calls, result->calls > 1 ? "s" : "");
    if (!writer->style.by_time)
        rt_write_format(out, "; %sthey are compared by instructions",
                        result->timed ? "" : "the trace has no time, so ");
    rt_write_string(out, writer->emulated ? "; " RETREAD_EMULATED_NOTE "\n" : "\n");
    if (result->suspended)
        rt_write_format(out, "%" PRIu64 " of them ran in several parts, with a suspension in between.\n",
                        result->suspended);
    if (result->uncertain)
        rt_write_format(out,
                        "For %" PRIu64
                        " of them the trace does not say which parts belong together, so that is a guess.\n",
                        result->uncertain);
    if (result->not_whole)
        rt_write_format(
            out, "%" PRIu64 " more %s not whole: the trace holds only a part, the longest of %s%s.\n",
            result->not_whole, result->not_whole > 1 ? "were" : "was",
            cost_text(writer, result->longest_not_whole).text, writer->style.by_time ? "" : " instructions");
}

static void write_percentiles(struct latency_writer *writer)
{
    const struct retread_latency_result *result = writer->result;
    const uint64_t costs[] = { result->min,
                               result->p50,
                               result->p90,
                               result->p99,
                               result->p999,
                               result->max,
                               result->total / result->calls };
    uint64_t time = result->running + result->waiting;

    rt_write_format(&writer->out, "\n%12s%12s%12s%12s%12s%12s%12s\n", "min", "p50", "p90", "p99", "p99.9",
                    "max", "mean");
    for (size_t i = 0; i < RT_COUNT(costs); i++)
        rt_write_format(&writer->out, " %11s", cost_text(writer, costs[i]).text);
    rt_write_char(&writer->out, '\n');
    if (!time)
        return;
    rt_write_format(&writer->out,
                    "\nThey ran for %s and waited for %s (%.1f%%): in the kernel, preempted or suspended.\n",
                    rt_duration_text(result->running).text, rt_duration_text(result->waiting).text,
                    100.0 * (double)result->waiting / (double)time);
    if (result->paused)
        rt_write_format(&writer->out, "The recorder's pauses, %s in all, are left out.\n",
                        rt_duration_text(result->paused).text);
}

/* Anything above 0 gets a mark, so that a single outlier shows. */
static void write_bar(struct rt_writer *out, uint64_t value, uint64_t most)
{
    int length = value ? RT_MAX((int)((double)value / (double)most * BAR_WIDTH + 0.5), 1) : 0;

    rt_write_string(out, length ? "  " : "");
    while (length--)
        rt_write_char(out, '#');
    rt_write_char(out, '\n');
}

static void write_histogram(struct latency_writer *writer)
{
    const struct retread_latency_result *result = writer->result;
    uint64_t most = 0;

    for (size_t i = 0; i < result->bucket_count; i++)
        most = RT_MAX(most, result->buckets[i].calls);
    rt_write_format(&writer->out, "\n%12s%12s%10s\n", "from", "to under", "calls");
    for (size_t i = 0; i < result->bucket_count; i++) {
        const struct retread_latency_bucket *bucket = &result->buckets[i];
        rt_write_format(&writer->out, " %11s %11s %9" PRIu64, cost_text(writer, bucket->from).text,
                        cost_text(writer, bucket->until).text, bucket->calls);
        write_bar(&writer->out, bucket->calls, most);
    }
}

static void write_share(struct latency_writer *writer, const struct retread_call_share *share)
{
    const uint64_t costs[] = { share->p50, share->p99, share->max };

    rt_write_format(&writer->out, " %9" PRIu64, share->calls);
    for (size_t i = 0; i < RT_COUNT(costs); i++) {
        bool is_known = i < 2 ? share->has_percentiles : share->calls;
        rt_write_format(&writer->out, " %11s", is_known ? cost_text(writer, costs[i]).text : "-");
    }
}

static void write_periods(struct latency_writer *writer)
{
    const struct retread_latency_result *result = writer->result;

    rt_write_format(&writer->out, "\nOver the run:\n%18s%10s%12s%12s%12s\n",
                    result->timed ? "from" : "from call", "calls", "p50", "p99", "max");
    for (size_t i = 0; i < result->period_count; i++) {
        const struct retread_latency_period *period = &result->periods[i];
        rt_write_format(
            &writer->out, "%18s",
            (result->timed ? rt_moment_text(period->from) : rt_cost_text(period->from, false)).text);
        write_share(writer, &period->share);
        write_bar(&writer->out, period->share.max, result->max);
    }
}

static void write_callers(struct latency_writer *writer)
{
    const struct retread_latency_result *result = writer->result;

    rt_write_format(&writer->out, "\nBy caller:\n%10s%12s%12s%12s%12s  caller\n", "calls", "p50", "p99",
                    "max", "total");
    for (size_t i = 0; i < RT_MIN(result->caller_count, (size_t)MOST_CALLERS_SHOWN); i++) {
        const struct retread_latency_caller *caller = &result->callers[i];
        write_share(writer, &caller->share);
        rt_write_format(&writer->out, " %11s  ", cost_text(writer, caller->share.total).text);
        rt_write_text(&writer->out, caller->function ? caller->function->name : "(none: it began its stack)");
        rt_write_char(&writer->out, '\n');
    }
    if (result->caller_count > MOST_CALLERS_SHOWN)
        rt_write_format(&writer->out, "  ... and %zu more, which --format json lists\n",
                        result->caller_count - MOST_CALLERS_SHOWN);
}

static void write_tail(struct latency_writer *writer)
{
    const struct retread_latency_result *result = writer->result;
    const uint64_t *counts = result->comparison->call_count;

    rt_write_format(&writer->out, "\nThe tail is the slowest hundredth, %" PRIu64 " call%s. ",
                    result->tail_calls, result->tail_calls > 1 ? "s" : "");
    if (counts[RETREAD_SIDE_SLOW] < result->tail_calls)
        rt_write_format(&writer->out, "A sample of %" PRIu64 " is", counts[RETREAD_SIDE_SLOW]);
    else
        rt_write_string(&writer->out, "It is");
    rt_write_format(&writer->out, " set beside %" PRIu64 " typical call%s.\n", counts[RETREAD_SIDE_USUAL],
                    counts[RETREAD_SIDE_USUAL] > 1 ? "s" : "");
}

static void write_text(struct latency_writer *writer)
{
    const struct retread_latency_result *result = writer->result;

    write_heading(writer);
    if (writer->is_pair) {
        rt_write_char(&writer->out, '\n');
        for (int side = 0; side < RETREAD_COMPARED_SIDES; side++) {
            rt_write_format(&writer->out, "%-8s ", writer->style.names[side]);
            rt_write_measured_call(&writer->out, &result->comparison->calls[side], result->timed);
        }
    } else {
        write_percentiles(writer);
        write_histogram(writer);
        write_periods(writer);
        write_callers(writer);
        rt_write_string(&writer->out, "\nThe slowest calls:\n");
        for (size_t i = 0; i < result->slowest_count; i++) {
            rt_write_spaces(&writer->out, 2);
            rt_write_measured_call(&writer->out, &result->slowest[i], result->timed);
        }
        if (result->comparison)
            write_tail(writer);
    }
    if (result->comparison)
        rt_write_comparison(&writer->out, result->comparison, &writer->style);
}

static void json_share(struct rt_writer *out, const struct retread_call_share *share)
{
    rt_json_unsigned(out, "calls", share->calls);
    rt_json_unsigned(out, "total", share->total);
    if (share->has_percentiles) {
        rt_json_unsigned(out, "p50", share->p50);
        rt_json_unsigned(out, "p99", share->p99);
    }
    rt_json_unsigned(out, "max", share->max);
    rt_json_end_object(out);
}

static void json_lists(struct rt_writer *out, const struct retread_latency_result *result)
{
    rt_json_begin_array(out, "histogram");
    for (size_t i = 0; i < result->bucket_count; i++) {
        rt_json_begin_object(out, NULL);
        rt_json_unsigned(out, "from", result->buckets[i].from);
        rt_json_unsigned(out, "until", result->buckets[i].until);
        rt_json_unsigned(out, "calls", result->buckets[i].calls);
        rt_json_end_object(out);
    }
    rt_json_end_array(out);
    rt_json_begin_array(out, "periods");
    for (size_t i = 0; i < result->period_count; i++) {
        rt_json_begin_object(out, NULL);
        rt_json_unsigned(out, result->timed ? "from_ns" : "from_call", result->periods[i].from);
        rt_json_unsigned(out, result->timed ? "until_ns" : "until_call", result->periods[i].until);
        json_share(out, &result->periods[i].share);
    }
    rt_json_end_array(out);
    rt_json_begin_array(out, "callers");
    for (size_t i = 0; i < result->caller_count; i++) {
        rt_json_begin_object(out, NULL);
        rt_json_string(out, "name", result->callers[i].function ? result->callers[i].function->name : NULL);
        json_share(out, &result->callers[i].share);
    }
    rt_json_end_array(out);
    rt_json_begin_array(out, "slowest");
    for (size_t i = 0; i < result->slowest_count; i++)
        rt_json_measured_call(out, NULL, &result->slowest[i], result->timed);
    rt_json_end_array(out);
}

static void json_distribution(struct latency_writer *writer)
{
    const struct retread_latency_result *result = writer->result;
    struct rt_writer *out = &writer->out;

    rt_json_unsigned(out, "min", result->min);
    rt_json_unsigned(out, "p50", result->p50);
    rt_json_unsigned(out, "p90", result->p90);
    rt_json_unsigned(out, "p99", result->p99);
    rt_json_unsigned(out, "p999", result->p999);
    rt_json_unsigned(out, "max", result->max);
    rt_json_unsigned(out, "total", result->total);
    if (result->timed) {
        rt_json_unsigned(out, "running_ns", result->running);
        rt_json_unsigned(out, "waiting_ns", result->waiting);
        rt_json_unsigned(out, "paused_ns", result->paused);
    }
    json_lists(out, result);
    if (!result->comparison)
        return;
    rt_json_begin_object(out, "tail");
    rt_json_unsigned(out, "calls", result->tail_calls);
    rt_json_unsigned(out, "compared", result->comparison->call_count[RETREAD_SIDE_SLOW]);
    rt_json_unsigned(out, "typical", result->comparison->call_count[RETREAD_SIDE_USUAL]);
    rt_json_comparison(out, result->comparison, &writer->style);
    rt_json_end_object(out);
}

static void write_json(struct latency_writer *writer)
{
    const struct retread_latency_result *result = writer->result;
    struct rt_writer *out = &writer->out;

    rt_json_begin_object(out, NULL);
    rt_json_string(out, "name", result->function->name);
    rt_json_unsigned(out, "calls", result->calls);
    rt_json_unsigned(out, "suspended", result->suspended);
    rt_json_unsigned(out, "uncertain", result->uncertain);
    rt_json_unsigned(out, "not_whole", result->not_whole);
    rt_json_string(out, "unit", writer->style.by_time ? "nanoseconds" : "instructions");
    rt_json_bool(out, "emulated_time", writer->emulated);
    if (writer->is_pair) {
        for (int side = 0; side < RETREAD_COMPARED_SIDES; side++)
            rt_json_measured_call(out, writer->style.names[side], &result->comparison->calls[side],
                                  result->timed);
        rt_json_comparison(out, result->comparison, &writer->style);
    } else {
        json_distribution(writer);
    }
    rt_json_end_object(out);
    rt_json_end_line(out);
}

enum retread_status retread_latency_write(const struct retread_latency *latency,
                                          enum retread_calls_format format, FILE *stream,
                                          struct retread_error *error)
{
    static const char *const side_names[][RETREAD_COMPARED_SIDES] = {
        [RETREAD_COMPARE_TAIL] = { "tail", "typical" },
        [RETREAD_COMPARE_SLOWEST] = { "slowest", "median" },
        [RETREAD_COMPARE_NUMBERS] = { "slower", "faster" },
        [RETREAD_COMPARE_NOTHING] = { NULL },
    };

    RT_REQUIRE(latency && format <= RETREAD_CALLS_JSON && stream, error);
    enum retread_latency_comparison kind = latency->options.comparison;
    const struct retread_latency_result *result = &latency->result;
    struct latency_writer writer = {
        .out.stream = stream,
        .result = result,
        .style = { { side_names[kind][0], side_names[kind][1] },
                   result->weight == RETREAD_WEIGHT_TIME,
                   result->timed },
        .is_pair = kind == RETREAD_COMPARE_SLOWEST || kind == RETREAD_COMPARE_NUMBERS,
        .emulated =
            result->timed && retread_recording_flags(latency->flow->recording) & RETREAD_RECORDING_EMULATED,
    };

    if (format == RETREAD_CALLS_JSON)
        write_json(&writer);
    else
        write_text(&writer);
    return rt_writer_finish(&writer.out, "the latency", error);
}
