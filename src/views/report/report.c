/* The frame of a report, and what its parts share. */
#include "views/report/report.h"

#include "base/error.h"
#include "base/util.h"

#include <retread/output.h>

#include <inttypes.h>

bool rt_report_function(struct rt_report *report, const char *name, const char *linker_name, const char *path,
                        uint32_t *number)
{
    uint32_t identity[2];

    if (!rt_intern(&report->modules, path, strlen(path), &identity[0]) ||
        !rt_intern(&report->names, linker_name, strlen(linker_name), &identity[1]) ||
        !rt_intern(&report->identities, identity, sizeof identity, number))
        return false;
    if (*number < report->functions.count)
        return true;
    name = rt_intern_text(&report->names, name, strlen(name));
    return name && RT_PUSH(&report->functions, (struct rt_report_function){ name, identity[0] });
}

/* Columns hold millions of numbers, so this avoids printf. */
void rt_report_column(struct rt_report *report, const char *key, const void *first, size_t size,
                      size_t stride, size_t count)
{
    fprintf(report->json, "\"%s\":[", key);
    for (size_t i = 0; i < count; i++) {
        char text[24], *end = text + sizeof text, *at = end;
        uint64_t value = rt_load((const char *)first + i * stride, size);
        do
            *--at = (char)('0' + value % 10);
        while (value /= 10);
        if (i)
            *--at = ',';
        fwrite_unlocked(at, 1, end - at, report->json);
    }
    fputs("],", report->json);
}

void rt_report_text(struct rt_report *report, const char *key, const char *text)
{
    fprintf(report->json, "\"%s\":", key);
    retread_write_json(report->json, text);
    fputc(',', report->json);
}

void rt_report_gap(struct rt_report *report, size_t index, const char *cause, const char *text,
                   uint64_t count)
{
    fputs(index ? ",{" : "{", report->json);
    rt_report_text(report, "cause", cause);
    rt_report_text(report, "text", text);
    fprintf(report->json, "\"count\":%" PRIu64 "}", count);
}

static void write_recording(struct rt_report *report)
{
    const struct retread_error *warning;

    fprintf(report->json, "{\"emulated\":%d,",
            !!(retread_recording_flags(report->recording) & RETREAD_RECORDING_EMULATED));
    rt_report_text(report, "version", retread_version());
    rt_report_text(report, "recording", retread_recording_name(report->recording));
    fputs("\"warnings\":[", report->json);
    for (size_t i = 0; (warning = retread_recording_warning(report->recording, i)); i++) {
        fputs(i ? "," : "", report->json);
        retread_write_json(report->json, warning->message);
    }
    fputs("],", report->json);
}

static void write_functions(struct rt_report *report)
{
    fputs("\"functions\":{", report->json);
    RT_REPORT_COLUMN(report, &report->functions, module);
    RT_REPORT_COLUMN(report, &report->functions, longest);
    fputs("\"name\":[", report->json);
    for (size_t i = 0; i < report->functions.count; i++) {
        fputs(i ? "," : "", report->json);
        retread_write_json(report->json, report->functions.items[i].name);
    }
    fputs("]},\"modules\":[", report->json);
    for (size_t i = 0; i < report->modules.keys.count; i++) {
        fputs(i ? "," : "", report->json);
        retread_write_json(report->json, report->modules.keys.items[i].bytes);
    }
    fputs("]}", report->json);
}

static enum retread_status write_report(const struct retread_recording *recording, struct retread_flow *flow,
                                        struct retread_stacks *stacks,
                                        const struct retread_report_options *options, FILE *stream,
                                        struct retread_error *error)
{
    struct rt_report report = { recording };

    RT_TRY(rt_copy_options(&report.options, sizeof report.options, options, error));
    RT_REQUIRE(!(report.options.flags & ~RETREAD_REPORT_SOURCE), error);
    if (report.options.calls > RETREAD_REPORT_MOST_CALLS)
        return rt_fail(error, RETREAD_ERR_LIMIT, "a report holds at most %d calls",
                       RETREAD_REPORT_MOST_CALLS);
    report.options.calls = report.options.calls ?: RETREAD_REPORT_DEFAULT_CALLS;
    if (!(report.json = rt_report_open_page(stream)))
        return rt_fail_memory(error);

    write_recording(&report);
    enum retread_status status =
        flow ? rt_report_add_flow(&report, flow, error) : rt_report_add_stacks(&report, stacks, error);
    if (status == RETREAD_OK)
        write_functions(&report);
    fclose(report.json);
    rt_interner_release(&report.names);
    rt_interner_release(&report.modules);
    rt_interner_release(&report.identities);
    RT_RELEASE(&report.functions);
    return status ?: retread_image_check(retread_recording_image(recording), error);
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
