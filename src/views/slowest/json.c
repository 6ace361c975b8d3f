#include "views/slowest/write.h"

#include <retread/output.h>

#include <inttypes.h>

static void write_pair(FILE *stream, const char *key, const uint64_t pair[RT_SIDES])
{
    fprintf(stream, ",\"%s\":{\"slowest\":%" PRIu64 ",\"median\":%" PRIu64 "}", key, pair[RT_SLOWEST],
            pair[RT_MEDIAN]);
}

/* Leaves the object open. */
static void write_place(FILE *stream, struct rt_code_place place)
{
    fputs("{\"name\":", stream);
    retread_write_json(stream, place.function);
    fprintf(stream, ",\"address\":%" PRIu64 ",\"file\":", place.address);
    retread_write_json(stream, place.line.file);
    fprintf(stream, ",\"line\":%" PRIu32, place.line.file ? place.line.number : 0);
}

static void write_summary(struct rt_slowest_writer *writer)
{
    const struct rt_comparison *comparison = writer->comparison;
    FILE *stream = writer->stream;

    fputs("{\"name\":", stream);
    retread_write_json(stream, rt_slowest_name(writer, comparison->callees.items[0].function));
    fprintf(stream, ",\"calls\":%" PRIu64 ",\"unit\":\"%s\",\"emulated_time\":%s", comparison->call_count,
            writer->timed ? "nanoseconds" : "instructions",
            writer->timed && writer->emulated ? "true" : "false");
    for (int side = 0; side < RT_SIDES; side++) {
        const struct rt_whole_call *call = &comparison->calls[side];
        fprintf(stream, ",\"%s\":{\"call\":%" PRIu64 ",\"tid\":%" PRId32 ",\"instructions\":%" PRIu64,
                rt_side_name(side), call->ordinal + 1, call->tid, call->instructions);
        if (writer->timed)
            fprintf(stream, ",\"start_ns\":%" PRIu64 ",\"end_ns\":%" PRIu64 "}", call->start_time,
                    call->start_time + call->cost);
        else
            fputs(",\"start_ns\":null,\"end_ns\":null}", stream);
    }
}

static void write_differences(struct rt_slowest_writer *writer)
{
    const struct rt_comparison *comparison = writer->comparison;
    FILE *stream = writer->stream;

    fputs(",\"callees\":[", stream);
    for (size_t i = 0; i < writer->callee_count; i++) {
        const struct rt_callee *callee = writer->callees[i];
        fputs(i ? ",{\"name\":" : "{\"name\":", stream);
        retread_write_json(stream, rt_slowest_name(writer, callee->function));
        fprintf(stream, ",\"depth\":%" PRIu32, callee->depth);
        write_pair(stream, "total", callee->total);
        write_pair(stream, "untraced", callee->waited);
        write_pair(stream, "calls", callee->calls);
        fputc('}', stream);
    }
    fputs("],\"branches\":[", stream);
    for (size_t i = 0; i < writer->branch_count; i++) {
        const struct rt_branch *branch = &comparison->branches.items[i];
        fputs(i ? "," : "", stream);
        write_place(stream, rt_slowest_branch_place(writer, branch->block));
        write_pair(stream, "taken", branch->taken);
        write_pair(stream, "not_taken", branch->not_taken);
        fputc('}', stream);
    }
    fputs("],\"first_difference\":", stream);
    if (comparison->fork)
        write_place(stream, rt_slowest_branch_place(writer, comparison->fork));
    fputs(comparison->fork ? "}}\n" : "null}\n", stream);
}

void rt_write_slowest_json(struct rt_slowest_writer *writer)
{
    write_summary(writer);
    write_differences(writer);
}
