/* A coverage as tables for people: functions, source files, and last, to stay on the screen, modules. */
#include "symbolize/identity.h"
#include "views/coverage/write.h"

#include <inttypes.h>

enum { RATIO_WIDTH = 20, CALLS_WIDTH = 12 };

/* It is rounded down, so that only everything is 100%. */
static void write_ratio(struct rt_writer *out, struct rt_covered_ratio ratio)
{
    char text[64] = "-     ";

    if (ratio.all)
        snprintf(text, sizeof text, "%" PRIu64 "/%" PRIu64 " %3u%%", ratio.reached, ratio.all,
                 (unsigned)((unsigned __int128)ratio.reached * 100 / ratio.all));
    rt_write_format(out, "%*s  ", RATIO_WIDTH, text);
}

static void write_heads(struct rt_writer *out, const char *first, const char *second, const char *third,
                        const char *subject)
{
    rt_write_format(out, "%*s  %*s  %*s  %s\n", RATIO_WIDTH, first, RATIO_WIDTH, second, RATIO_WIDTH, third,
                    subject);
}

static void write_functions(const struct rt_sources *sources, bool is_complete, struct rt_writer *out)
{
    RT_AUTO_WRITER struct rt_writer name = { 0 };
    const struct rt_covered_module *module = NULL;

    RT_EACH (function, &sources->functions) {
        if (function->module != module) {
            rt_write_string(out, module ? "\n" : "");
            module = function->module;
            rt_write_text(out, module->path);
            rt_write_format(out, "\n%*s  ", CALLS_WIDTH, "calls");
            write_heads(out, "bytes", "lines", "branches", "function");
        }
        rt_write_format(out, "%*" PRIu64 "  ", CALLS_WIDTH, function->calls);
        write_ratio(out, function->bytes);
        write_ratio(out, function->lines);
        write_ratio(out, function->branches);
        rt_write_text(out, rt_covered_function_name(function, &name));
        rt_write_folded_note(out, function->entry->folded_names);
        rt_write_string(out, function->bytes.reached ? "\n"
                             : is_complete           ? "  [never ran]\n"
                                                     : "  [not seen]\n");
    }
    rt_write_string(out, module ? "\n" : "");
    rt_writer_require(out, !name.failure);
}

/* Such as ": 7, 12-19". A range goes on over lines that have no code. */
static void write_missed_lines(const struct rt_source_file *file, struct rt_writer *out)
{
    const struct rt_source_item *end = file->items + file->item_count;
    const char *separator = ": ";

    for (const struct rt_source_item *item = end - file->lines.all; item < end; item++) {
        const struct rt_source_item *first = item;
        if (item->runs)
            continue;
        while (item + 1 < end && !item[1].runs)
            item++;
        rt_write_format(out, "%s%" PRIu32, separator, first->line);
        if (item != first)
            rt_write_format(out, "-%" PRIu32, item->line);
        separator = ", ";
    }
}

static void write_files(const struct rt_sources *sources, bool is_complete, struct rt_writer *out)
{
    if (!sources->files.count)
        return;
    write_heads(out, "functions", "lines", "branches",
                is_complete ? "source file: lines that never ran" : "source file: lines not seen");
    RT_EACH (file, &sources->files) {
        write_ratio(out, file->functions);
        write_ratio(out, file->lines);
        write_ratio(out, file->branches);
        rt_write_text(out, file->path);
        write_missed_lines(file, out);
        rt_write_char(out, '\n');
    }
    rt_write_char(out, '\n');
}

static void write_modules(const struct retread_coverage *coverage, const struct rt_sources *sources,
                          struct rt_writer *out)
{
    size_t next = 0;

    rt_write_format(out, "%*s  ", CALLS_WIDTH, "blocks");
    write_heads(out, "functions", "bytes", "branches", "module");
    RT_EACH (module, &coverage->modules) {
        struct rt_module_coverage sum = rt_sources_module(sources, *module, &next);
        if (!(*module)->blocks.count)
            continue;
        rt_write_format(out, "%*zu  ", CALLS_WIDTH, (*module)->blocks.count);
        write_ratio(out, sum.functions);
        write_ratio(out, sum.bytes);
        write_ratio(out, sum.branches);
        rt_write_text(out, (*module)->path);
        rt_write_char(out, '\n');
    }
}

static void write_losses(const struct retread_coverage *coverage, struct rt_writer *out)
{
    rt_write_string(out, "\nCode that was not seen may have run.");
    if (coverage->gaps)
        rt_write_format(out, " The trace has %" PRIu64 " gap%s.", coverage->gaps,
                        coverage->gaps == 1 ? "" : "s");
    if (coverage->is_excerpt || coverage->is_one_shard)
        rt_write_string(out, " Only a part of the run was recorded or selected.");
    rt_write_char(out, '\n');
}

void rt_write_coverage_text(const struct retread_coverage *coverage, const struct rt_sources *sources,
                            struct rt_writer *out)
{
    bool is_complete = rt_coverage_is_complete(coverage);

    write_functions(sources, is_complete, out);
    write_files(sources, is_complete, out);
    write_modules(coverage, sources, out);
    if (!is_complete)
        write_losses(coverage, out);
}
