/* A function's slowest call beside its median one, as text or as one JSON object. */
#include "analysis/slowest.h"

#include "base/error.h"
#include "export/durations.h"

#include <retread/output.h>

#include <inttypes.h>

enum {
    MOST_CALLEES = 40,
    MOST_BRANCHES = 10,
    DEEPEST_CALLEE = 16,
    LEAST_SHARE = 50, /* a callee is shown if it makes one part in so many of the difference */
};

struct writer {
    struct rt_comparison *comparison;
    FILE *stream;
    bool timed, emulated, out_of_memory;
    const struct rt_callee *callees[MOST_CALLEES];
    size_t callee_count, branch_count;
};

/* An instruction, as people find it. */
struct place {
    const char *function;
    uint64_t address; /* in its binary's own terms */
    struct retread_line line;
};

static const char *const side_names[] = { "slowest", "median" };

static const char *name_of(struct writer *writer, uint32_t function)
{
    const struct retread_function *shown =
        rt_function_shown(&writer->comparison->walker.facts.functions, function);
    writer->out_of_memory |= !shown;
    return shown ? shown->name : "";
}

static struct place place_at(struct writer *writer, const struct retread_block *block, uint64_t offset)
{
    struct retread_binary *binary = retread_block_binary(block);
    struct place place = { name_of(writer,
                                   writer->comparison->walker.facts.by_block.items[block->id].function) };

    if (!retread_binary_link_address(binary, offset, &place.address))
        place.address = offset;
    if (!retread_binary_line(binary, offset, &place.line))
        place.line.file = NULL;
    return place;
}

static struct place place_of_branch(struct writer *writer, const struct retread_block *block)
{
    return place_at(writer, block, block->offset + block->size - block->lengths[block->instructions - 1]);
}

static void choose_rows(struct writer *writer)
{
    const struct rt_comparison *comparison = writer->comparison;
    uint64_t least = RT_MAX(llabs(rt_excess(comparison->callees.items[0].total)) / LEAST_SHARE, 1);
    uint32_t deepest = 0; /* that the next callee may have, so that its caller is shown */

    RT_EACH (callee, &comparison->callees) {
        if (callee->depth > deepest || writer->callee_count == MOST_CALLEES)
            continue;
        bool shown = !callee->depth || (uint64_t)llabs(rt_excess(callee->total)) >= least;
        if (shown)
            writer->callees[writer->callee_count++] = callee;
        deepest = RT_MIN(callee->depth + shown, DEEPEST_CALLEE);
    }
    writer->branch_count = RT_MIN(comparison->branches.count, (size_t)MOST_BRANCHES);
}

static struct rt_time_text cost_text(const struct writer *writer, uint64_t cost)
{
    struct rt_time_text count;
    snprintf(count.text, sizeof count.text, "%" PRIu64, cost);
    return writer->timed ? rt_duration_text(cost) : count;
}

static void write_costs(const struct writer *writer, const uint64_t costs[RT_SIDES])
{
    const struct rt_time_text excess = cost_text(writer, llabs(rt_excess(costs)));
    int padding = 11 - (int)strlen(excess.text);

    fprintf(writer->stream, "%*s%c%s  %10s  %10s  ", RT_MAX(padding, 0), "", rt_excess(costs) < 0 ? '-' : '+',
            excess.text, cost_text(writer, costs[RT_SLOWEST]).text, cost_text(writer, costs[RT_MEDIAN]).text);
}

static void write_place(const struct writer *writer, struct place place)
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

static void write_summary(struct writer *writer)
{
    const struct rt_comparison *comparison = writer->comparison;
    FILE *stream = writer->stream;

    retread_write_text(stream, name_of(writer, comparison->callees.items[0].function));
    fprintf(stream, ": %" PRIu64 " whole call%s%s\n\n", comparison->call_count,
            comparison->call_count > 1 ? "s" : "",
            !writer->timed     ? "; the trace has no time, so they are compared by instructions"
            : writer->emulated ? "; time is emulated"
                               : "");
    for (int side = 0; side < RT_SIDES; side++) {
        const struct rt_whole_call *call = &comparison->calls[side];
        fprintf(stream, "%-8s ", side_names[side]);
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

static void write_callees(struct writer *writer)
{
    FILE *stream = writer->stream;

    fprintf(stream, "\nCallees that make the difference:\n%12s  %10s  %10s  %15s  function\n", "difference",
            "slowest", "median", "calls");
    for (size_t i = 0; i < writer->callee_count; i++) {
        const struct rt_callee *callee = writer->callees[i];
        write_costs(writer, callee->total);
        fprintf(stream, "%7" PRIu64 " %7" PRIu64 "  %*s", callee->calls[RT_SLOWEST], callee->calls[RT_MEDIAN],
                2 * (int)callee->depth, "");
        retread_write_text(stream, name_of(writer, callee->function));
        fputc('\n', stream);
        if (llabs(rt_excess(callee->waited)) > llabs(rt_excess(writer->callees[0]->total)) / LEAST_SHARE) {
            write_costs(writer, callee->waited);
            fprintf(stream, "%*s(not traced: in the kernel, or waiting)\n", 19 + 2 * (int)callee->depth, "");
        }
    }
}

static void write_branches(struct writer *writer)
{
    const struct rt_comparison *comparison = writer->comparison;
    FILE *stream = writer->stream;

    if (comparison->fork) {
        fputs("\nThe calls first part in ", stream);
        write_place(writer, place_of_branch(writer, comparison->fork));
    }
    for (int side = 0; comparison->fork && side < RT_SIDES; side++) {
        fprintf(stream, "  the %s goes on in ", side_names[side]);
        write_place(writer,
                    place_at(writer, comparison->after_fork[side], comparison->after_fork[side]->offset));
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
        write_place(writer, place_of_branch(writer, branch->block));
    }
}

static void write_json_pair(FILE *stream, const char *key, const uint64_t pair[RT_SIDES])
{
    fprintf(stream, ",\"%s\":{\"slowest\":%" PRIu64 ",\"median\":%" PRIu64 "}", key, pair[RT_SLOWEST],
            pair[RT_MEDIAN]);
}

/* Leaves the object open. */
static void write_json_place(FILE *stream, struct place place)
{
    fputs("{\"name\":", stream);
    retread_write_json(stream, place.function);
    fprintf(stream, ",\"address\":%" PRIu64 ",\"file\":", place.address);
    retread_write_json(stream, place.line.file);
    fprintf(stream, ",\"line\":%" PRIu32, place.line.file ? place.line.number : 0);
}

static void write_json_summary(struct writer *writer)
{
    const struct rt_comparison *comparison = writer->comparison;
    FILE *stream = writer->stream;

    fputs("{\"name\":", stream);
    retread_write_json(stream, name_of(writer, comparison->callees.items[0].function));
    fprintf(stream, ",\"calls\":%" PRIu64 ",\"unit\":\"%s\",\"emulated_time\":%s", comparison->call_count,
            writer->timed ? "nanoseconds" : "instructions",
            writer->timed && writer->emulated ? "true" : "false");
    for (int side = 0; side < RT_SIDES; side++) {
        const struct rt_whole_call *call = &comparison->calls[side];
        fprintf(stream, ",\"%s\":{\"call\":%" PRIu64 ",\"tid\":%" PRId32 ",\"instructions\":%" PRIu64,
                side_names[side], call->ordinal + 1, call->tid, call->instructions);
        if (writer->timed)
            fprintf(stream, ",\"start_ns\":%" PRIu64 ",\"end_ns\":%" PRIu64 "}", call->start_time,
                    call->start_time + call->cost);
        else
            fputs(",\"start_ns\":null,\"end_ns\":null}", stream);
    }
}

static void write_json_differences(struct writer *writer)
{
    const struct rt_comparison *comparison = writer->comparison;
    FILE *stream = writer->stream;

    fputs(",\"callees\":[", stream);
    for (size_t i = 0; i < writer->callee_count; i++) {
        const struct rt_callee *callee = writer->callees[i];
        fputs(i ? ",{\"name\":" : "{\"name\":", stream);
        retread_write_json(stream, name_of(writer, callee->function));
        fprintf(stream, ",\"depth\":%" PRIu32, callee->depth);
        write_json_pair(stream, "total", callee->total);
        write_json_pair(stream, "untraced", callee->waited);
        write_json_pair(stream, "calls", callee->calls);
        fputc('}', stream);
    }
    fputs("],\"branches\":[", stream);
    for (size_t i = 0; i < writer->branch_count; i++) {
        const struct rt_branch *branch = &comparison->branches.items[i];
        fputs(i ? "," : "", stream);
        write_json_place(stream, place_of_branch(writer, branch->block));
        write_json_pair(stream, "taken", branch->taken);
        write_json_pair(stream, "not_taken", branch->not_taken);
        fputc('}', stream);
    }
    fputs("],\"first_difference\":", stream);
    if (comparison->fork)
        write_json_place(stream, place_of_branch(writer, comparison->fork));
    fputs(comparison->fork ? "}}\n" : "null}\n", stream);
}

static enum retread_status write_comparison(struct writer *writer, enum retread_calls_format format,
                                            struct retread_error *error)
{
    writer->timed = writer->comparison->walker.timed;
    choose_rows(writer);
    if (format == RETREAD_CALLS_JSON) {
        write_json_summary(writer);
        write_json_differences(writer);
    } else {
        write_summary(writer);
        write_callees(writer);
        write_branches(writer);
    }
    return writer->out_of_memory ? rt_fail_memory(error) : RETREAD_OK;
}

enum retread_status retread_write_slowest(const struct retread_recording *recording,
                                          struct retread_flow *flow, const char *function,
                                          enum retread_calls_format format, FILE *stream,
                                          struct retread_error *error)
{
    RT_REQUIRE(recording && flow && function && format <= RETREAD_CALLS_JSON && stream, error);
    struct rt_comparison comparison = { .walker.flow = flow };
    struct writer writer = { &comparison, stream,
                             .emulated = retread_recording_flags(recording) & RETREAD_RECORDING_EMULATED };
    enum retread_status status =
        rt_compare_calls(&comparison, function, error) ?: write_comparison(&writer, format, error);

    rt_comparison_release(&comparison);
    return status ?: retread_image_check(retread_recording_image(recording), error);
}
