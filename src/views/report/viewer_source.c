/* A function's source, with the weight of each line. Only files that its debug information names are read. */
#include "views/report/viewer.h"

#include "base/error.h"
#include "base/search.h"
#include "symbolize/source_files.h"

enum { LONGEST_IDLE_RUN = 40 /* lines that never ran, between two that did */, LINES_BEFORE = 2 };

static void write_line(struct rt_request *request, struct rt_source_files *sources,
                       const struct rt_weighed_line *line)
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
    rt_json_unsigned(json, "instructions", line->self[RT_BY_INSTRUCTIONS]);
    rt_json_unsigned(json, "time", line->self[RT_BY_TIME]);
    rt_json_string(json, "text", quotation.text);
    rt_json_string(json, "refusal", quotation.refusal);
    rt_json_end_object(json);
}

enum retread_status rt_answer_source(struct rt_request *request)
{
    const __auto_type lines = &request->viewer->report.profile.lines;
    uint64_t wanted = rt_question_number(&request->question, RT_FIELD_FUNCTION);
    size_t first = wanted ? RT_COUNT_UP_TO(lines->items, lines->count, function, wanted - 1) : 0;
    struct rt_source_files sources = { request->viewer->report.quoting.folder };

    RT_TRY(rt_request_check_function(request, wanted));
    rt_json_begin_array(&request->output.json, "lines");
    for (size_t i = first; i < lines->count && lines->items[i].function == wanted; i++) {
        const struct rt_weighed_line *line = &lines->items[i];
        bool follows =
            i > first && !strcmp(line[-1].file, line->file) && line->line - line[-1].line <= LONGEST_IDLE_RUN;
        struct rt_weighed_line idle = { line->function,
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
