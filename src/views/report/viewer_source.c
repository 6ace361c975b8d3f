/* A function's source, with the weight of each line. Only files that its debug information names are read. */
#include "views/report/viewer.h"

#include "base/error.h"
#include "base/search.h"

enum { LONGEST_IDLE_RUN = 40 /* lines that never ran, between two that did */, LINES_BEFORE = 2 };

static int compare_lines(const void *left, const void *right)
{
    const struct rt_line_weight *a = left, *b = right;
    return RT_ORDER(a->function, b->function) ?: strcmp(a->file, b->file) ?: RT_ORDER(a->line, b->line);
}

static enum retread_status keep_rows(struct retread_viewer *viewer, size_t weight,
                                     struct retread_error *error)
{
    const struct retread_profile_row *rows;
    size_t count;

    RT_TRY(retread_profile_rows(viewer->report.profiles.items[weight].lines, &rows, &count, error));
    for (const struct retread_profile_row *row = rows; row < rows + count; row++) {
        struct rt_line_weight line = { .line = row->line };
        line.weights[weight] = row->self;
        if (*row->file && !((line.file = rt_intern_text(&viewer->files, row->file, strlen(row->file))) &&
                            rt_report_name(&viewer->report.names, row->name, row->linker_name, row->path,
                                           NULL, &line.function) &&
                            RT_PUSH(&viewer->lines, line)))
            return rt_fail_memory(error);
    }
    return RETREAD_OK;
}

enum retread_status rt_viewer_keep_lines(struct retread_viewer *viewer, struct retread_error *error)
{
    size_t count = 0;

    for (size_t weight = 0; weight < viewer->report.profiles.count; weight++)
        RT_TRY(keep_rows(viewer, weight, error));
    RT_SORT(&viewer->lines, compare_lines);
    RT_EACH (line, &viewer->lines) {
        struct rt_line_weight *last = count ? &viewer->lines.items[count - 1] : NULL;
        if (!last || compare_lines(last, line) != 0)
            viewer->lines.items[count++] = *line;
        else
            for (size_t weight = 0; weight < RT_COUNT(line->weights); weight++)
                last->weights[weight] += line->weights[weight];
    }
    viewer->lines.count = count;
    return RETREAD_OK;
}

static void write_line(struct rt_request *request, struct rt_source_files *sources,
                       const struct rt_line_weight *line)
{
    struct rt_report *report = &request->viewer->report;
    struct rt_writer *json = &request->output.json;
    struct rt_quotation quotation = { 0 };

    if (report->quoting.is_wanted)
        rt_writer_require(json,
                          rt_source_quote(sources, rt_report_names_binary(&report->names, line->function),
                                          line->file, line->line, &quotation));
    rt_json_begin_object(json, NULL);
    rt_json_string(json, "file", line->file);
    rt_json_unsigned(json, "line", line->line);
    rt_json_unsigned(json, "instructions", line->weights[0]);
    rt_json_unsigned(json, "time", line->weights[1]);
    rt_json_string(json, "text", quotation.text);
    rt_json_string(json, "refusal", quotation.refusal);
    rt_json_end_object(json);
}

enum retread_status rt_answer_source(struct rt_request *request)
{
    const __auto_type lines = &request->viewer->lines;
    uint64_t wanted = rt_question_number(&request->question, RT_FIELD_FUNCTION);
    size_t first = wanted ? RT_COUNT_UP_TO(lines->items, lines->count, function, wanted - 1) : 0;
    struct rt_source_files sources = { request->viewer->report.quoting.folder };

    RT_TRY(rt_request_check_function(request, wanted));
    rt_json_begin_array(&request->output.json, "lines");
    for (size_t i = first; i < lines->count && lines->items[i].function == wanted; i++) {
        const struct rt_line_weight *line = &lines->items[i];
        bool follows =
            i > first && line[-1].file == line->file && line->line - line[-1].line <= LONGEST_IDLE_RUN;
        struct rt_line_weight idle = { line->function,
                                       follows ? line[-1].line + 1
                                               : RT_MAX(line->line, LINES_BEFORE + 1) - LINES_BEFORE,
                                       line->file };
        for (; idle.line < line->line; idle.line++)
            write_line(request, &sources, &idle);
        write_line(request, &sources, line);
    }
    rt_json_end_array(&request->output.json);
    rt_source_files_release(&sources);
    return RETREAD_OK;
}
