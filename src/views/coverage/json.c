/* A coverage as one JSON object, with a line for each function and each source file. */
#include "symbolize/functions.h"
#include "views/coverage/write.h"

static void write_ratio(struct rt_writer *out, const char *key, struct rt_covered_ratio ratio)
{
    rt_json_begin_object(out, key);
    rt_json_unsigned(out, "covered", ratio.reached);
    rt_json_unsigned(out, "total", ratio.all);
    rt_json_end_object(out);
}

static void write_file_ratios(struct rt_writer *out, const struct rt_source_file *file)
{
    write_ratio(out, "functions", file->functions);
    write_ratio(out, "lines", file->lines);
    write_ratio(out, "branches", file->branches);
}

static void begin_row(struct rt_writer *out)
{
    rt_json_break(out);
    rt_json_begin_object(out, NULL);
}

static void write_modules(const struct retread_coverage *coverage, const struct rt_sources *sources,
                          struct rt_writer *out)
{
    size_t next = 0;

    rt_json_begin_array(out, "modules");
    RT_EACH (module, &coverage->modules) {
        struct rt_module_coverage sum = rt_sources_module(sources, *module, &next);
        if (!(*module)->blocks.count)
            continue;
        begin_row(out);
        rt_json_string(out, "path", (*module)->path);
        rt_json_string(out, "build_id", *(*module)->build_id ? (*module)->build_id : NULL);
        rt_json_unsigned(out, "blocks", (*module)->blocks.count);
        write_ratio(out, "functions", sum.functions);
        write_ratio(out, "bytes", sum.bytes);
        write_ratio(out, "branches", sum.branches);
        rt_json_end_object(out);
    }
    rt_json_end_array(out);
}

static void write_functions(const struct rt_sources *sources, struct rt_writer *out)
{
    RT_AUTO_WRITER struct rt_writer name = { 0 };

    rt_json_begin_array(out, "functions");
    RT_EACH (function, &sources->functions) {
        const struct rt_source_place *start = &function->entry->start;
        begin_row(out);
        rt_json_string(out, "name", rt_covered_function_name(function, &name));
        rt_json_folded_names(out, function->entry->folded_names);
        rt_json_string(out, "module", rt_module_name(function->module->path));
        rt_json_string(out, "path", function->module->path);
        rt_json_hex(out, "address", rt_covered_address(function->module, start->offset));
        rt_json_string(out, "file", start->file);
        rt_json_unsigned(out, "line", start->line);
        rt_json_unsigned(out, "calls", function->calls);
        write_ratio(out, "bytes", function->bytes);
        write_ratio(out, "lines", function->lines);
        write_ratio(out, "branches", function->branches);
        rt_json_end_object(out);
    }
    rt_json_end_array(out);
    rt_writer_require(out, !name.failure);
}

static void write_files(const struct rt_sources *sources, struct rt_writer *out)
{
    rt_json_begin_array(out, "files");
    RT_EACH (file, &sources->files) {
        begin_row(out);
        rt_json_string(out, "path", file->path);
        write_file_ratios(out, file);
        rt_json_begin_array(out, "line_counts");
        for (size_t i = file->item_count - file->lines.all; i < file->item_count; i++) {
            rt_json_begin_array(out, NULL);
            rt_json_unsigned(out, NULL, file->items[i].line);
            rt_json_unsigned(out, NULL, file->items[i].runs);
            rt_json_end_array(out);
        }
        rt_json_end_array(out);
        rt_json_end_object(out);
    }
    rt_json_end_array(out);
}

void rt_write_coverage_json(const struct retread_coverage *coverage, const struct rt_sources *sources,
                            struct rt_writer *out)
{
    struct rt_source_file total = rt_sources_total(sources);

    rt_json_begin_object(out, NULL);
    rt_json_bool(out, "complete", rt_coverage_is_complete(coverage));
    rt_json_unsigned(out, "gaps", coverage->gaps);
    rt_json_begin_object(out, "totals");
    write_file_ratios(out, &total);
    rt_json_end_object(out);
    write_modules(coverage, sources, out);
    write_functions(sources, out);
    write_files(sources, out);
    rt_json_end_object(out);
    rt_json_end_line(out);
}
