#include "base/durations.h"
#include "views/slowest/write.h"

#include <retread/output.h>

#include <inttypes.h>

static struct rt_time_text cost_text(const struct rt_slowest_writer *writer, uint64_t cost)
{
    struct rt_time_text count;
    snprintf(count.text, sizeof count.text, "%" PRIu64, cost);
    return writer->timed ? rt_duration_text(cost) : count;
}

static void write_costs(const struct rt_slowest_writer *writer, const uint64_t costs[RT_SIDES])
{
    const struct rt_time_text excess = cost_text(writer, llabs(rt_excess(costs)));
    int padding = 11 - (int)strlen(excess.text);

    fprintf(writer->stream, "%*s%c%s  %10s  %10s  ", RT_MAX(padding, 0), "", rt_excess(costs) < 0 ? '-' : '+',
            excess.text, cost_text(writer, costs[RT_SLOWEST]).text, cost_text(writer, costs[RT_MEDIAN]).text);
}

static void write_place(const struct rt_slowest_writer *writer, struct rt_code_place place)
{
    retread_write_text(writer->stream, place.function);
    fprintf(writer->stream, " at 0x%" PRIx64, place.address);
    if (place.line.file) {
        fputs(", ", writer->stream);
        retread_write_text(writer->stream, place.line.file);
        fprintf(writer->stream, ":%" PRIu32, place.line.number);
    }
    fputc('\n', writer->stream);
}

static void write_summary(struct rt_slowest_writer *writer)
{
    const struct rt_comparison *comparison = writer->comparison;
    FILE *stream = writer->stream;

    retread_write_text(stream, rt_slowest_name(writer, comparison->callees.items[0].function));
    fprintf(stream, ": %" PRIu64 " whole call%s%s\n\n", comparison->call_count,
            comparison->call_count > 1 ? "s" : "",
            !writer->timed     ? "; the trace has no time, so they are compared by instructions"
            : writer->emulated ? "; time is emulated"
                               : "");
    for (int side = 0; side < RT_SIDES; side++) {
        const struct rt_whole_call *call = &comparison->calls[side];
        fprintf(stream, "%-8s ", rt_side_name(side));
        if (writer->timed)
            fprintf(stream, "%10s, ", rt_duration_text(call->cost).text);
        fprintf(stream, "%" PRIu64 " instructions: call %" PRIu64, call->instructions, call->ordinal + 1);
        if (call->tid >= 0)
            fprintf(stream, ", thread %" PRId32, call->tid);
        if (writer->timed)
            fprintf(stream, ", at %s", rt_moment_text(call->start_time).text);
        fputc('\n', stream);
    }
}

static void write_callees(struct rt_slowest_writer *writer)
{
    FILE *stream = writer->stream;

    fprintf(stream, "\nCallees that make the difference:\n%12s  %10s  %10s  %15s  function\n", "difference",
            "slowest", "median", "calls");
    for (size_t i = 0; i < writer->callee_count; i++) {
        const struct rt_callee *callee = writer->callees[i];
        write_costs(writer, callee->total);
        fprintf(stream, "%7" PRIu64 " %7" PRIu64 "  %*s", callee->calls[RT_SLOWEST], callee->calls[RT_MEDIAN],
                2 * (int)callee->depth, "");
        retread_write_text(stream, rt_slowest_name(writer, callee->function));
        fputc('\n', stream);
        if (llabs(rt_excess(callee->waited)) >
            llabs(rt_excess(writer->callees[0]->total)) / RT_LEAST_CALLEE_SHARE) {
            write_costs(writer, callee->waited);
            fprintf(stream, "%*s(not traced: in the kernel, or waiting)\n", 19 + 2 * (int)callee->depth, "");
        }
    }
}

static void write_branches(struct rt_slowest_writer *writer)
{
    const struct rt_comparison *comparison = writer->comparison;
    FILE *stream = writer->stream;

    if (comparison->fork) {
        fputs("\nThe calls first part in ", stream);
        write_place(writer, rt_slowest_branch_place(writer, comparison->fork));
    }
    for (int side = 0; comparison->fork && side < RT_SIDES; side++) {
        fprintf(stream, "  the %s goes on in ", rt_side_name(side));
        write_place(writer, rt_slowest_place(writer, comparison->after_fork[side],
                                             comparison->after_fork[side]->offset));
    }
    if (!writer->branch_count) {
        fputs("\nEvery conditional branch went the same way in both.\n", stream);
        return;
    }
    fprintf(stream, "\nBranches that make the difference:\n%19s  %19s\n%9s %9s  %9s %9s\n", "slowest",
            "median", "taken", "not taken", "taken", "not taken");
    for (size_t i = 0; i < writer->branch_count; i++) {
        const struct rt_branch *branch = &comparison->branches.items[i];
        for (int side = 0; side < RT_SIDES; side++)
            fprintf(stream, "%9" PRIu64 " %9" PRIu64 "  ", branch->taken[side], branch->not_taken[side]);
        write_place(writer, rt_slowest_branch_place(writer, branch->block));
    }
}

void rt_write_slowest_text(struct rt_slowest_writer *writer)
{
    write_summary(writer);
    write_callees(writer);
    write_branches(writer);
}
