/* A diff as a table, as JSON, and as folded stacks. */
#include "views/diff/diff.h"

#include "base/error.h"
#include "base/writer.h"
#include "symbolize/functions.h"
#include "views/profile/write.h"

enum { WIDEST_MODULE = 28 };

static const char *unit_of(const struct retread_diff *diff)
{
    static const char *const units[] = { "instructions", "nanoseconds", "samples" };
    return units[diff->options.weight];
}

static bool has_totals(const struct retread_diff *diff)
{
    return diff->options.detail != RETREAD_PROFILE_FLAT;
}

static uint32_t line_of(const struct retread_diff_row *row)
{
    return row->line[RETREAD_AFTER] ?: row->line[RETREAD_BEFORE];
}

/* A row's frames, outermost first. */
struct path {
    const struct retread_diff_row *frames[RT_LONGEST_WRITTEN_PATH + 1];
    const struct retread_diff_row **items;
    size_t count;
};

static void find_path(const struct retread_diff_row *row, struct path *path)
{
    path->items = path->frames + RT_COUNT(path->frames);
    for (path->count = 0; row && path->items > path->frames; row = row->caller, path->count++)
        *--path->items = row;
}

static void write_frame(struct rt_writer *writer, const struct retread_diff_row *row)
{
    if (!strcmp(row->name, RT_UNKNOWN_NAME) && strcmp(row->module, RT_UNKNOWN_NAME) != 0) {
        rt_write_char(writer, '[');
        rt_write_text(writer, row->module);
        rt_write_char(writer, ']');
    } else {
        rt_write_text(writer, row->name);
    }
    if (*row->file) {
        rt_write_string(writer, " (");
        rt_write_text(writer, rt_module_name(row->file));
        rt_write_format(writer, ":%u)", line_of(row));
    }
}

struct table {
    const struct retread_diff *diff;
    struct rt_writer *writer;
    int weight_width, calls_width, module_width;
};

static int width_of(uint64_t number)
{
    return snprintf(NULL, 0, "%lu", number);
}

static void write_change(const struct table *table, const uint64_t values[RETREAD_SIDES])
{
    uint64_t size = rt_size_of_change(values);
    const char *sign = !size ? " " : values[RETREAD_AFTER] > values[RETREAD_BEFORE] ? "+" : "-";

    rt_write_format(table->writer, "%*s%lu  ", table->weight_width + 1 - width_of(size), sign, size);
}

static void write_summary(const struct retread_diff *diff, struct rt_writer *writer)
{
    const uint64_t *total = diff->result.total;
    uint64_t size = rt_size_of_change(total);

    if (diff->emulated)
        rt_write_string(writer, "[" RETREAD_EMULATED_NOTE "]\n");
    rt_write_format(writer, "%lu %s before, %lu after: ", total[RETREAD_BEFORE], unit_of(diff),
                    total[RETREAD_AFTER]);
    if (!size) {
        rt_write_string(writer, "no change\n");
        return;
    }
    bool grew = total[RETREAD_AFTER] > total[RETREAD_BEFORE];
    rt_write_format(writer, "%lu %s", size, grew ? "more" : "fewer");
    if (total[RETREAD_BEFORE])
        rt_write_format(writer, " (%c%.2f%%)", grew ? '+' : '-',
                        100.0 * (double)size / (double)total[RETREAD_BEFORE]);
    rt_write_char(writer, '\n');
}

static void write_head(const struct table *table)
{
    const struct retread_diff *diff = table->diff;
    int width = table->weight_width;

    rt_write_format(table->writer, "\n%*s  %*s  %*s  ", width + 1, "change", width, "before", width, "after");
    if (has_totals(diff))
        rt_write_format(table->writer, "%*s  %*s%*s  ", width + 1, "in total", table->calls_width + 4,
                        "calls", table->calls_width, "");
    if (diff->options.by == RETREAD_BY_MODULE)
        rt_write_string(table->writer, "module\n");
    else
        rt_write_format(table->writer, "%-*s  %s\n", table->module_width, "module",
                        diff->by_path                         ? "call path"
                        : diff->options.by == RETREAD_BY_LINE ? "function and line"
                                                              : "function");
}

static void write_row(const struct table *table, const struct retread_diff_row *row)
{
    struct rt_writer *writer = table->writer;
    struct path path;

    write_change(table, row->self);
    rt_write_format(writer, "%*lu  %*lu  ", table->weight_width, row->self[RETREAD_BEFORE],
                    table->weight_width, row->self[RETREAD_AFTER]);
    if (has_totals(table->diff)) {
        write_change(table, row->total);
        rt_write_format(writer, "%*lu -> %-*lu  ", table->calls_width, row->calls[RETREAD_BEFORE],
                        table->calls_width, row->calls[RETREAD_AFTER]);
    }
    if (table->diff->options.by != RETREAD_BY_MODULE) {
        rt_write_text(writer, row->module);
        rt_write_spaces(writer,
                        2 + RT_MAX(table->module_width - (int)strnlen(row->module, WIDEST_MODULE), 0));
    }
    find_path(row, &path);
    RT_EACH (frame, &path) {
        write_frame(writer, *frame);
        rt_write_string(writer, (*frame)->inlined ? " (inlined)" : "");
        rt_write_string(writer, *frame == row ? "\n" : " > ");
    }
}

static void write_text(const struct retread_diff *diff, size_t top, struct rt_writer *writer)
{
    const struct retread_diff_result *result = &diff->result;
    struct table table = { diff, writer, sizeof "in total" - 2, .module_width = sizeof "module" - 1 };
    size_t changed = 0;

    while (changed < result->row_count && rt_size_of_change(result->rows[changed]->self))
        changed++;
    size_t shown = RT_MIN(changed, top);
    table.weight_width = RT_MAX(
        table.weight_width, width_of(RT_MAX(result->total[RETREAD_BEFORE], result->total[RETREAD_AFTER])));
    for (size_t i = 0; i < shown; i++) {
        const struct retread_diff_row *row = result->rows[i];
        table.calls_width = RT_MAX(table.calls_width, width_of(RT_MAX(row->calls[0], row->calls[1])));
        table.module_width = RT_MAX(table.module_width, (int)strnlen(row->module, WIDEST_MODULE));
    }
    write_summary(diff, writer);
    if (shown)
        write_head(&table);
    for (size_t i = 0; i < shown; i++)
        write_row(&table, result->rows[i]);
    if (shown < changed)
        rt_write_format(writer, "(%zu more changed; --top 0 shows all)\n", changed - shown);
}

static void json_pair(struct rt_writer *writer, const char *before, const char *after,
                      const uint64_t values[RETREAD_SIDES])
{
    rt_json_unsigned(writer, before, values[RETREAD_BEFORE]);
    rt_json_unsigned(writer, after, values[RETREAD_AFTER]);
}

static void write_json_row(const struct retread_diff *diff, const struct retread_diff_row *row,
                           struct rt_writer *writer)
{
    struct path path;

    rt_json_break(writer);
    rt_json_begin_object(writer, NULL);
    rt_json_string(writer, "name", row->name);
    rt_json_string(writer, "module", row->module);
    if (diff->options.by == RETREAD_BY_LINE) {
        rt_json_string(writer, "file", *row->file ? row->file : NULL);
        rt_json_unsigned(writer, "line", line_of(row));
        json_pair(writer, "line_before", "line_after", (uint64_t[]){ row->line[0], row->line[1] });
    }
    if (diff->options.inlined)
        rt_json_bool(writer, "inlined", row->inlined);
    json_pair(writer, "before", "after", row->self);
    if (has_totals(diff)) {
        json_pair(writer, "total_before", "total_after", row->total);
        json_pair(writer, "calls_before", "calls_after", row->calls);
    }
    if (diff->by_path) {
        find_path(row, &path);
        rt_json_begin_array(writer, "stack");
        RT_EACH (frame, &path)
            rt_json_string(writer, NULL, (*frame)->name);
        rt_json_end_array(writer);
    }
    rt_json_end_object(writer);
}

static void write_json(const struct retread_diff *diff, size_t top, struct rt_writer *writer)
{
    static const char *const units[] = { "function", "line", "module" };

    rt_json_begin_object(writer, NULL);
    rt_json_string(writer, "unit", unit_of(diff));
    rt_json_bool(writer, "emulated_time", diff->emulated);
    rt_json_string(writer, "by", diff->by_path ? "path" : units[diff->options.by]);
    json_pair(writer, "before", "after", diff->result.total);
    rt_json_begin_array(writer, "functions");
    for (size_t i = 0; i < RT_MIN(top, diff->result.row_count); i++)
        write_json_row(diff, diff->result.rows[i], writer);
    rt_json_break(writer);
    rt_json_end_array(writer);
    rt_json_end_object(writer);
    rt_json_end_line(writer);
}

/* The format has no way to quote its separator. "_[i]" is the mark that flamegraph.pl colours. */
static void write_folded_frame(struct rt_writer *writer, struct rt_writer *scratch,
                               const struct retread_diff_row *frame)
{
    scratch->next = scratch->start;
    write_frame(scratch, frame);
    if (!rt_writer_require(writer, rt_writer_text(scratch)))
        return;
    for (char *separator = scratch->start; (separator = strchr(separator, ';'));)
        *separator = ':';
    rt_write(writer, scratch->start, rt_writer_size(scratch));
    rt_write_string(writer, frame->inlined ? "_[i]" : "");
}

static void write_folded(const struct retread_diff *diff, struct rt_writer *writer)
{
    RT_AUTO_WRITER struct rt_writer scratch = { 0 };
    struct path path;

    RT_EACH (row, &diff->rows) {
        if (!row->self[RETREAD_BEFORE] && !row->self[RETREAD_AFTER])
            continue;
        find_path(row, &path);
        RT_EACH (frame, &path) {
            write_folded_frame(writer, &scratch, *frame);
            rt_write_char(writer, *frame == row ? ' ' : ';');
        }
        rt_write_format(writer, "%lu %lu\n", row->self[RETREAD_BEFORE], row->self[RETREAD_AFTER]);
    }
}

enum retread_status retread_diff_write(const struct retread_diff *diff, enum retread_diff_format format,
                                       size_t top, FILE *stream, struct retread_error *error)
{
    struct rt_writer writer = { stream };

    RT_REQUIRE(diff && stream && format <= RETREAD_DIFF_FOLDED, error);
    if (format == RETREAD_DIFF_FOLDED)
        write_folded(diff, &writer);
    else
        (format == RETREAD_DIFF_JSON ? write_json : write_text)(diff, top ?: SIZE_MAX, &writer);
    return rt_writer_finish(&writer, "the comparison", error);
}
