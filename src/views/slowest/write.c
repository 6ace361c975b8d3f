#include "views/slowest/write.h"

#include "symbolize/values.h"
#include "views/slowest/comparison.h"

#include <inttypes.h>
#include <math.h>

struct rt_time_text rt_cost_text(uint64_t cost, bool by_time)
{
    struct rt_time_text count;

    snprintf(count.text, sizeof count.text, "%" PRIu64, cost);
    return by_time ? rt_duration_text(cost) : count;
}

static struct rt_call_values values_of(const struct retread_measured_call *call)
{
    return (struct rt_call_values){ call->function->binary, call->offset,
                                    call->flags & RETREAD_CALL_HAS_ARGUMENTS ? call->arguments : NULL,
                                    call->flags & RETREAD_CALL_HAS_RESULT ? &call->result : NULL };
}

void rt_write_measured_call(struct rt_writer *out, const struct retread_measured_call *call, bool timed)
{
    struct rt_call_values values = values_of(call);

    if (timed)
        rt_write_format(out, "%10s, ", rt_duration_text(call->duration).text);
    rt_write_format(out, "%" PRIu64 " instructions", call->instructions);
    if (call->waiting)
        rt_write_format(out, ", %s waiting", rt_duration_text(call->waiting).text);
    rt_write_format(out, ": call %" PRIu64, call->number);
    if (call->tid >= 0)
        rt_write_format(out, ", thread %" PRId32, call->tid);
    if (timed)
        rt_write_format(out, ", at %s", rt_moment_text(call->start).text);
    if (values.arguments || values.result)
        rt_write_char(out, ' ');
    rt_write_values(out, &values);
    rt_write_string(out, call->flags & RETREAD_CALL_UNCERTAIN ? " [uncertain]\n" : "\n");
}

static void json_time(struct rt_writer *out, const char *key, uint64_t time, bool timed)
{
    if (timed)
        rt_json_unsigned(out, key, time);
    else
        rt_json_string(out, key, NULL);
}

void rt_json_measured_call(struct rt_writer *out, const char *key, const struct retread_measured_call *call,
                           bool timed)
{
    struct rt_call_values values = values_of(call);

    rt_json_begin_object(out, key);
    rt_json_unsigned(out, "call", call->number);
    rt_json_signed(out, "tid", call->tid);
    rt_json_unsigned(out, "instructions", call->instructions);
    json_time(out, "start_ns", call->start, timed);
    json_time(out, "end_ns", call->end, timed);
    json_time(out, "duration_ns", call->duration, timed);
    json_time(out, "waiting_ns", call->waiting, timed);
    rt_json_string(out, "caller", call->caller ? call->caller->name : NULL);
    if (call->flags & RETREAD_CALL_WAS_SUSPENDED)
        rt_json_bool(out, "suspended", true);
    if (call->flags & RETREAD_CALL_UNCERTAIN)
        rt_json_bool(out, "uncertain", true);
    rt_json_values(out, &values);
    rt_json_end_object(out);
}

static bool is_of_groups(const struct retread_comparison *comparison)
{
    return comparison->call_count[RETREAD_SIDE_SLOW] > 1 || comparison->call_count[RETREAD_SIDE_USUAL] > 1;
}

static double mean(const struct retread_comparison *comparison, const uint64_t sums[RETREAD_COMPARED_SIDES],
                   int side)
{
    return (double)sums[side] / (double)comparison->call_count[side];
}

static struct rt_time_text mean_cost_text(double cost, bool by_time)
{
    return rt_cost_text((uint64_t)RT_MIN(fabs(cost) + 0.5, 0x1p63), by_time);
}

/* A mean count has decimals only where it needs them. */
static void write_counts(struct rt_writer *out, int width, const struct retread_comparison *comparison,
                         const uint64_t sums[RETREAD_COMPARED_SIDES], int side)
{
    double count = mean(comparison, sums, side);
    int decimals = sums[side] % comparison->call_count[side] == 0 || count >= 100 ? 0 : count >= 10 ? 1 : 2;

    rt_write_format(out, "%*.*f", width, decimals, count);
}

static void write_costs(struct rt_writer *out, const struct retread_comparison *comparison,
                        const uint64_t sums[RETREAD_COMPARED_SIDES], bool by_time)
{
    double excess = rt_excess(comparison, sums);
    struct rt_time_text difference = mean_cost_text(excess, by_time);

    rt_write_spaces(out, 11 - (int)strlen(difference.text));
    rt_write_format(out, "%c%s  %10s  %10s  ", excess < 0 ? '-' : '+', difference.text,
                    mean_cost_text(mean(comparison, sums, RETREAD_SIDE_SLOW), by_time).text,
                    mean_cost_text(mean(comparison, sums, RETREAD_SIDE_USUAL), by_time).text);
}

/* Time that is no function's own work, if it makes enough of the difference. */
static void write_other_time(struct rt_writer *out, const struct retread_comparison *comparison,
                             const uint64_t sums[RETREAD_COMPARED_SIDES], uint32_t depth, const char *what)
{
    if (fabs(rt_excess(comparison, sums)) * RT_LEAST_CALLEE_SHARE <=
        fabs(rt_excess(comparison, comparison->callees[0].cost)))
        return;
    write_costs(out, comparison, sums, true);
    rt_write_format(out, "%*s(%s)\n", 19 + 2 * (int)depth, "", what);
}

static void write_callees(struct rt_writer *out, const struct retread_comparison *comparison,
                          const struct rt_comparison_style *style)
{
    rt_write_format(out, "\nCallees that make the difference%s:\n%12s  %10s  %10s  %15s  function\n",
                    is_of_groups(comparison) ? ", in an average call" : "", "difference", style->names[0],
                    style->names[1], "calls");
    for (size_t i = 0; i < comparison->callee_count; i++) {
        const struct retread_compared_callee *callee = &comparison->callees[i];
        write_costs(out, comparison, callee->cost, style->by_time);
        write_counts(out, 7, comparison, callee->calls, RETREAD_SIDE_SLOW);
        rt_write_char(out, ' ');
        write_counts(out, 7, comparison, callee->calls, RETREAD_SIDE_USUAL);
        rt_write_spaces(out, 2 + 2 * (int)callee->depth);
        rt_write_text(out, callee->function->name);
        if (is_of_groups(comparison) &&
            callee->reached_by[RETREAD_SIDE_SLOW] < comparison->call_count[RETREAD_SIDE_SLOW])
            rt_write_format(out, "  (in %" PRIu64 " of the %" PRIu64 ")",
                            callee->reached_by[RETREAD_SIDE_SLOW], comparison->call_count[RETREAD_SIDE_SLOW]);
        rt_write_char(out, '\n');
        if (style->by_time)
            write_other_time(out, comparison, callee->waiting, callee->depth,
                             "not traced: in the kernel, or waiting");
        if (style->by_time && !i)
            write_other_time(out, comparison, comparison->preempted, 0, "preempted");
    }
}

static void write_fork(struct rt_writer *out, const struct retread_comparison *comparison,
                       const struct rt_comparison_style *style)
{
    if (!comparison->has_fork) {
        rt_write_string(
            out, "\nNo branch explains the difference: where it lies, the calls ran much the same code.\n");
        return;
    }
    rt_write_string(out, "\nThe calls first part in ");
    rt_write_quoted_place(out, &comparison->fork);
    rt_write_char(out, '\n');
    rt_write_quoted_line(out, 4, &comparison->fork);
    for (int side = 0; side < (comparison->fork_is_loop ? 1 : RETREAD_COMPARED_SIDES); side++) {
        rt_write_format(out, "  the %s goes on %sin ", style->names[side],
                        comparison->fork_is_loop ? "more often " : "");
        rt_write_quoted_place(out, &comparison->after_fork[side]);
        rt_write_char(out, '\n');
    }
}

static void write_branches(struct rt_writer *out, const struct retread_comparison *comparison,
                           const struct rt_comparison_style *style)
{
    if (!comparison->branch_count) {
        rt_write_string(out, "\nEvery conditional branch went the same way in both.\n");
        return;
    }
    rt_write_format(out, "\nBranches that make the difference:\n%19s  %19s\n%9s %9s  %9s %9s\n",
                    style->names[0], style->names[1], "taken", "not taken", "taken", "not taken");
    for (size_t i = 0; i < comparison->branch_count; i++) {
        const struct retread_compared_branch *branch = &comparison->branches[i];
        for (int side = 0; side < RETREAD_COMPARED_SIDES; side++) {
            write_counts(out, 9, comparison, branch->taken, side);
            rt_write_char(out, ' ');
            write_counts(out, 9, comparison, branch->not_taken, side);
            rt_write_spaces(out, 2);
        }
        rt_write_quoted_place(out, &branch->place);
        rt_write_char(out, '\n');
    }
}

void rt_write_comparison(struct rt_writer *out, const struct retread_comparison *comparison,
                         const struct rt_comparison_style *style)
{
    write_callees(out, comparison, style);
    write_fork(out, comparison, style);
    write_branches(out, comparison, style);
}

static void json_pair(struct rt_writer *out, const char *key, const struct retread_comparison *comparison,
                      const uint64_t sums[RETREAD_COMPARED_SIDES], const struct rt_comparison_style *style)
{
    rt_json_begin_object(out, key);
    for (int side = 0; side < RETREAD_COMPARED_SIDES; side++) {
        if (comparison && is_of_groups(comparison))
            rt_json_real(out, style->names[side], mean(comparison, sums, side), 3);
        else
            rt_json_unsigned(out, style->names[side], sums[side]);
    }
    rt_json_end_object(out);
}

static void json_place(struct rt_writer *out, const struct retread_quoted_place *place)
{
    rt_json_string(out, "name", place->function);
    rt_json_unsigned(out, "address", place->address);
    rt_json_string(out, "file", place->file);
    rt_json_unsigned(out, "line", place->file ? place->line : 0);
}

void rt_json_comparison(struct rt_writer *out, const struct retread_comparison *comparison,
                        const struct rt_comparison_style *style)
{
    rt_json_begin_array(out, "callees");
    for (size_t i = 0; i < comparison->callee_count; i++) {
        const struct retread_compared_callee *callee = &comparison->callees[i];
        rt_json_begin_object(out, NULL);
        rt_json_string(out, "name", callee->function->name);
        rt_json_unsigned(out, "depth", callee->depth);
        json_pair(out, "total", comparison, callee->cost, style);
        json_pair(out, "instructions", comparison, callee->instructions, style);
        json_pair(out, "untraced", comparison, callee->waiting, style);
        json_pair(out, "calls", comparison, callee->calls, style);
        if (is_of_groups(comparison))
            json_pair(out, "reached_by", NULL, callee->reached_by, style);
        rt_json_end_object(out);
    }
    rt_json_end_array(out);
    json_pair(out, "preempted", comparison, comparison->preempted, style);

    rt_json_begin_array(out, "branches");
    for (size_t i = 0; i < comparison->branch_count; i++) {
        rt_json_begin_object(out, NULL);
        json_place(out, &comparison->branches[i].place);
        json_pair(out, "taken", comparison, comparison->branches[i].taken, style);
        json_pair(out, "not_taken", comparison, comparison->branches[i].not_taken, style);
        rt_json_end_object(out);
    }
    rt_json_end_array(out);

    if (!comparison->has_fork) {
        rt_json_string(out, "first_difference", NULL);
        return;
    }
    rt_json_begin_object(out, "first_difference");
    json_place(out, &comparison->fork);
    rt_json_end_object(out);
}
