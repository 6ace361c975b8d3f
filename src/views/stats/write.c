#include "views/stats/stats.h"

#include <retread/output.h>

#include "base/error.h"
#include "base/util.h"

static void write_gaps(const struct rt_summed_gaps *gaps, bool json, bool first, FILE *stream)
{
    if (json) {
        fprintf(stream, "%s\n    {\"cause\": \"%s\", \"count\": %lu, \"file\": ", first ? "" : ",",
                retread_gap_name(gaps->cause), gaps->count);
        retread_write_json(stream, gaps->file);
        fputc('}', stream);
    } else {
        fprintf(stream, "  %-15s %12lu%s", retread_gap_name(gaps->cause), gaps->count,
                gaps->file ? "  " : "");
        retread_write_text(stream, gaps->file);
        fputc('\n', stream);
    }
}

static uint64_t count_gaps(const struct retread_stats *stats)
{
    uint64_t count = 0;

    RT_EACH (group, &stats->gaps.groups)
        count += group->count;
    return count;
}

enum retread_status retread_stats_write(const struct retread_stats *stats, enum retread_stats_format format,
                                        FILE *stream, struct retread_error *error)
{
    RT_REQUIRE(stats && stream && format <= RETREAD_STATS_JSON, error);
    const struct {
        const char *name;
        uint64_t value;
    } rows[] = {
        { "instructions", stats->instructions },
        { "conditionals", stats->conditionals },
        { "calls", stats->calls },
        { "returns", stats->returns },
        { "trace_bytes", stats->trace_bytes },
        { "threads", stats->threads },
        { "gaps", count_gaps(stats) },
    };
    const char *time = !stats->timed ? "none" : stats->emulated ? "emulated" : "recorded";
    bool json = format == RETREAD_STATS_JSON;

    fputs(json ? "{\n" : "", stream);
    for (size_t i = 0; i < RT_COUNT(rows); i++)
        fprintf(stream, json ? "  \"%s\": %lu,\n" : "%-17s %12lu\n", rows[i].name, rows[i].value);
    fputs(json ? "  \"gap_causes\": [" : "", stream);
    RT_EACH (gaps, &stats->gaps.groups)
        write_gaps(gaps, json, gaps == stats->gaps.groups.items, stream);
    fprintf(stream, json ? "],\n  \"time\": \"%s\"\n}\n" : "time              %12s\n", time);
    return ferror(stream) ? rt_fail_errno(error, "cannot write the summary") : RETREAD_OK;
}
