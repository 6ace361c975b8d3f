#include "views/report/report.h"

#include "base/error.h"
#include "base/threads.h"
#include "flow/flow.h"
#include "views/report/ending.h"

enum { MOST_MARKERS = 5000 /* of each kind */, MOST_WAITS = 10000, LATE_SHARE = 20 };

void rt_report_init(struct rt_report *report, const struct retread_recording *recording, uint32_t flags,
                    const char *source_folder)
{
    report->recording = recording;
    report->quoting = (struct rt_quoting){ flags & RETREAD_REPORT_SOURCE, source_folder };
    report->names = RT_REPORT_NAMES_EMPTY;
    report->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    report->timeline.numbers.names = &report->names;
    report->timeline.markers.image = retread_recording_image(recording);
}

void rt_report_release(struct rt_report *report)
{
    rt_report_profile_release(&report->profile);
    rt_latencies_release(&report->latencies);
    RT_RELEASE(&report->waits.longest);
    rt_report_timeline_release(&report->timeline);
    rt_report_names_release(&report->names);
}

void rt_report_write_summary(const struct rt_report *report, struct rt_writer *json)
{
    const struct retread_error *warning;

    rt_json_string(json, "version", retread_version());
    rt_json_string(json, "recording", retread_recording_name(report->recording));
    rt_json_bool(json, "emulated", retread_recording_flags(report->recording) & RETREAD_RECORDING_EMULATED);
    rt_json_begin_array(json, "warnings");
    for (size_t i = 0; (warning = retread_recording_warning(report->recording, i)); i++)
        rt_json_string(json, NULL, warning->message);
    rt_json_end_array(json);
    rt_report_timeline_describe(&report->timeline, report->recording, json);
}

void rt_report_write_gap(struct rt_writer *json, const char *cause, const char *file, const char *text,
                         uint64_t count)
{
    rt_json_begin_object(json, NULL);
    rt_json_string(json, "cause", cause);
    rt_json_string(json, "file", file);
    rt_json_string(json, "text", text);
    rt_json_unsigned(json, "count", count);
    rt_json_end_object(json);
}

static void write_gap_group(const struct retread_gap_group *group, struct rt_writer *json)
{
    struct retread_binary *binary = group->first.binary;
    struct retread_section *section;
    struct retread_error error;
    char text[RETREAD_GAP_TEXT_SIZE];

    /* Where a missing file was first needed matters less than which file it is. */
    bool is_missing = binary && retread_binary_section(binary, &section, &error) != RETREAD_OK;
    retread_gap_describe(&group->first, text, sizeof text);
    rt_report_write_gap(json, retread_gap_name(group->first.cause),
                        binary ? retread_binary_path(binary) : NULL, is_missing ? error.message : text,
                        group->count);
}

void rt_report_write_gaps(const struct rt_report *report, struct retread_flow *flow, struct rt_writer *json)
{
    const struct retread_gap_group *group;
    uint64_t first, last;

    rt_json_unsigned(json, "wait_count", report->waits.count);
    rt_json_begin_array(json, "gaps");
    for (size_t i = 0; (group = retread_flow_gaps(flow, i)); i++)
        write_gap_group(group, json);
    rt_json_end_array(json);
    if (report->timeline.threads.count || !rt_flow_has_time_filter(flow) ||
        !retread_flow_span(flow, &first, &last))
        return;
    rt_json_begin_object(json, "outside");
    rt_json_hex(json, "first", first);
    rt_json_hex(json, "last", last);
    rt_json_end_object(json);
}

struct page {
    struct rt_report *report;
    struct retread_flow *flow; /* or else */
    struct retread_stacks *stacks;
    struct rt_writer ending;
    struct retread_error ending_error;
};

static void write_timeline(void *page, struct rt_report_output *output)
{
    const struct rt_report *report = ((struct page *)page)->report;
    const struct rt_report_timeline *timeline = &report->timeline;

    rt_json_begin_object(&output->json, "timeline");
    rt_kept_calls_write(&timeline->calls, timeline->origin, output);
    rt_markers_write(&timeline->markers, timeline->origin, &output->json);
    rt_report_waits_write(&report->waits, 0, UINT64_MAX, MOST_WAITS, timeline->origin, &output->json);
    rt_json_end_object(&output->json);
}

/* How the program ended is found here too, since both wait for the same debug information. */
static void write_lines(void *context, struct rt_report_output *output)
{
    struct page *page = context;
    struct rt_report *report = page->report;

    if (page->flow)
        rt_writer_require(&output->json,
                          rt_report_write_ending(&report->timeline, page->flow, report->quoting,
                                                 &page->ending, &page->ending_error) == RETREAD_OK);
    if (rt_writer_require(&output->json, rt_report_profile_find_lines(&report->profile, &report->names)))
        rt_report_write_lines(&report->profile, &report->names, report->quoting, &output->json);
}

static void write_paths(void *page, struct rt_report_output *output)
{
    rt_report_write_paths(&((struct page *)page)->report->profile, output);
}

static void write_latencies(void *page, struct rt_report_output *output)
{
    const struct rt_report *report = ((struct page *)page)->report;
    rt_latencies_write(&report->latencies, &report->timeline.thread_numbers, report->timeline.origin, output);
}

static void write_summary(void *context, struct rt_report_output *output)
{
    const struct page *page = context;
    struct rt_writer *json = &output->json;

    rt_report_write_summary(page->report, json);
    if (page->flow)
        rt_report_write_gaps(page->report, page->flow, json);
    else
        rt_report_write_short_stacks(page->stacks, json);
    rt_report_add_members(json, &page->ending);
    rt_json_bool(json, "sampled", !page->flow);
    rt_json_unsigned(json, "sample_count", page->report->sample_count);
    rt_json_bool(json, "done", true);
    rt_json_bool(json, "counted", true);
    rt_report_names_write(&page->report->names, 0, output);
    rt_writer_require(json, retread_image_check(retread_recording_image(page->report->recording), NULL) ==
                                RETREAD_OK);
}

static enum retread_status write_page(struct page page, FILE *stream, struct retread_error *error)
{
    rt_section_writer *const sections[] = { write_lines, write_timeline, write_paths, write_latencies,
                                            write_summary };

    RT_TRY(page.flow ? rt_report_read_flow(page.report, page.flow, true, &page.report->profile, error)
                     : rt_report_read_stacks(page.report, page.stacks, error));
    enum retread_status status = rt_report_write_page(sections, RT_COUNT(sections), &page,
                                                      page.flow ? page.flow->options.jobs : 1, stream, error);
    if (status && page.ending_error.code)
        status = rt_fail_at(error, page.ending_error.code, page.ending_error.position, "%s",
                            page.ending_error.message);
    rt_writer_release(&page.ending);
    return status;
}

static enum retread_status write_report(const struct retread_recording *recording, struct retread_flow *flow,
                                        struct retread_stacks *stacks,
                                        const struct retread_report_options *options, FILE *stream,
                                        struct retread_error *error)
{
    struct retread_report_options wanted;

    RT_TRY(rt_copy_options(&wanted, sizeof wanted, options, error));
    RT_REQUIRE(!(wanted.flags & ~RETREAD_REPORT_SOURCE), error);
    if (wanted.calls > RETREAD_REPORT_MOST_CALLS)
        return rt_fail(error, RETREAD_ERR_LIMIT, "a report holds at most %d calls",
                       RETREAD_REPORT_MOST_CALLS);
    RT_AUTO_FREE struct rt_report *report = calloc(1, sizeof *report);
    if (!report)
        return rt_fail_memory(error);

    uint32_t room = wanted.calls ?: RETREAD_REPORT_DEFAULT_CALLS;
    rt_report_init(report, recording, wanted.flags, wanted.source_folder);
    report->waits.room = MOST_WAITS;
    report->timeline.timed = !flow || retread_flow_is_timed(flow);
    report->late_room = room / LATE_SHARE;
    report->timeline.calls.rule = RT_KEEP_LONGEST;
    report->timeline.calls.room = room - room / LATE_SHARE;
    report->timeline.markers.room = MOST_MARKERS;
    enum retread_status status = write_page((struct page){ report, flow, stacks }, stream, error);
    rt_report_release(report);
    return status;
}

enum retread_status retread_write_report(const struct retread_recording *recording, struct retread_flow *flow,
                                         const struct retread_report_options *options, FILE *stream,
                                         struct retread_error *error)
{
    RT_REQUIRE(recording && flow && stream, error);
    return write_report(recording, flow, NULL, options, stream, error);
}

enum retread_status retread_write_sample_report(const struct retread_recording *recording,
                                                struct retread_stacks *stacks,
                                                const struct retread_report_options *options, FILE *stream,
                                                struct retread_error *error)
{
    RT_REQUIRE(recording && stacks && stream, error);
    return write_report(recording, NULL, stacks, options, stream, error);
}
