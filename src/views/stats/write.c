#include "views/stats/stats.h"

#include "base/error.h"
#include "base/writer.h"

static void write_gaps(const struct rt_summed_gaps *gaps, bool json, bool first, struct rt_writer *out)
{
    if (json) {
        rt_write_format(out, "%s\n    {\"cause\": \"%s\", \"count\": %lu, \"file\": ", first ? "" : ",",
                        retread_gap_name(gaps->cause), gaps->count);
        rt_write_quoted(out, gaps->file);
        rt_write_char(out, '}');
    } else {
        rt_write_format(out, "  %-15s %12lu%s", retread_gap_name(gaps->cause), gaps->count,
                        gaps->file ? "  " : "");
        rt_write_text(out, gaps->file);
        rt_write_char(out, '\n');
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
    struct rt_writer writer = { stream }, *out = &writer;

    rt_write_string(out, json ? "{\n" : "");
    for (size_t i = 0; i < RT_COUNT(rows); i++)
        rt_write_format(out, json ? "  \"%s\": %lu,\n" : "%-17s %12lu\n", rows[i].name, rows[i].value);
    rt_write_string(out, json ? "  \"gap_causes\": [" : "");
    RT_EACH (gaps, &stats->gaps.groups)
        write_gaps(gaps, json, gaps == stats->gaps.groups.items, out);
    rt_write_format(out, json ? "],\n  \"time\": \"%s\"\n}\n" : "time              %12s\n", time);
    return rt_writer_finish(out, "the summary", error);
}
