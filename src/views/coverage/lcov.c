/*
 * The tracefile of lcov, as geninfo(1) describes it.
 *
 * lcov 2 refuses a line that ran if the function above it was never called, or if none of the line's branches
 * ran. Both are common in optimized code, and lcov 1 cannot read the records that say where a function ends.
 * So such a line gets an added function or branch, which stands for the code that did run.
 */
#include "image/demangle.h"
#include "views/coverage/write.h"

#include <inttypes.h>

/* A source file's items, which lie in this order. */
struct items {
    const struct rt_source_item *functions, *branches, *lines, *end;
};

struct item_list {
    RT_ARRAY(const struct rt_source_item *) all;
};

static int compare_lines(const void *a, const void *b)
{
    return RT_ORDER((*(const struct rt_source_item *const *)a)->line,
                    (*(const struct rt_source_item *const *)b)->line);
}

static bool is_lambda(const char *linker_name)
{
    struct rt_demangled demangled;

    return strstr(linker_name, "Ul") && rt_demangle(linker_name, true, &demangled) &&
           strstr(demangled.text, "{lambda(");
}

/*
 * Finds the lines at which a function must be added. To lcov, those that start on one line are one function.
 * A lambda ends the function above it, but not with --demangle-cpp, so both readings must hold.
 */
static bool find_added_functions(struct items items, struct item_list *added)
{
    struct item_list by_line = { 0 };
    bool fits = true, is_called = true, is_outer_called = true;
    size_t next = 0;

    for (const struct rt_source_item *function = items.functions; function < items.branches; function++)
        fits = fits && RT_PUSH(&by_line.all, function);
    RT_SORT(&by_line.all, compare_lines);
    for (const struct rt_source_item *line = items.lines; fits && line < items.end; line++) {
        /* Each function's first line is listed. */
        bool starts_any = false, starts_outer = false, starts_called = false;
        for (; next < by_line.all.count && by_line.all.items[next]->line <= line->line; next++) {
            starts_any = true;
            starts_outer |= !is_lambda(by_line.all.items[next]->linker_name);
            starts_called |= by_line.all.items[next]->runs != 0;
        }
        is_called = starts_any ? starts_called : is_called;
        is_outer_called = starts_outer ? starts_called : is_outer_called;
        if (line->runs && !(is_called && is_outer_called)) {
            fits = RT_PUSH(&added->all, line);
            is_called = is_outer_called = true;
        }
    }
    RT_RELEASE(&by_line.all);
    return fits;
}

/* A comma would end the name. */
static void write_name(struct rt_writer *out, const char *name, struct rt_writer *scratch)
{
    scratch->next = scratch->start;
    rt_write_text(scratch, name);
    for (const char *at = scratch->start; at < scratch->next; at++)
        if (*at == ',')
            rt_write_string(out, "\\x2c");
        else
            rt_write_char(out, *at);
}

static void start_function(struct rt_writer *out, const struct rt_source_item *item, bool with_count)
{
    rt_write_string(out, with_count ? "FNDA:" : "FN:");
    rt_write_decimal(out, with_count ? item->runs : item->line);
    rt_write_char(out, ',');
}

/* Names must be unique within a source file. The functions are in order of name. */
static void write_functions(struct rt_writer *out, struct items items, const struct item_list *added,
                            bool with_counts)
{
    RT_AUTO_WRITER struct rt_writer scratch = { 0 };

    for (const struct rt_source_item *function = items.functions; function < items.branches; function++) {
        const char *name = function->linker_name;
        start_function(out, function, with_counts);
        write_name(out, name, &scratch);
        if ((function > items.functions && !strcmp(name, function[-1].linker_name)) ||
            (function + 1 < items.branches && !strcmp(name, function[1].linker_name)))
            write_name(out, function->qualifier, &scratch);
        rt_write_char(out, '\n');
    }
    RT_EACH (line, &added->all) {
        start_function(out, *line, with_counts);
        rt_write_format(out, "[code at line %" PRIu32 "]\n", (*line)->line);
    }
    rt_writer_require(out, !scratch.failure);
}

/* Each instruction is a block of its line. Branch 0 falls through, and branch 1 is taken. */
static void write_branch(struct rt_writer *out, const struct rt_source_item *item, unsigned block)
{
    const uint64_t counts[] = { item->not_taken, item->taken };

    for (unsigned outcome = 0; outcome < RT_COUNT(counts); outcome++) {
        rt_write_format(out, "BRDA:%" PRIu32 ",%u,%u,", item->line, block, outcome);
        if (item->runs)
            rt_write_format(out, "%" PRIu64 "\n", counts[outcome]);
        else
            rt_write_string(out, "-\n");
    }
}

/* Returns the number of branches that it has added. Each branch's line is listed. */
static size_t write_branches(struct rt_writer *out, struct items items)
{
    const struct rt_source_item *branch = items.branches;
    size_t added = 0;

    for (const struct rt_source_item *line = items.lines; line < items.end; line++) {
        bool has_outcome = false;
        unsigned block = 0;
        for (; branch < items.lines && branch->line <= line->line; branch++) {
            write_branch(out, branch, block++);
            has_outcome |= branch->runs && (branch->taken || branch->not_taken);
        }
        if (block && line->runs && !has_outcome) {
            rt_write_format(out, "BRDA:%" PRIu32 ",%u,0,%" PRIu64 "\n", line->line, block, line->runs);
            added++;
        }
    }
    return added;
}

static void write_ratio(struct rt_writer *out, const char *key, struct rt_covered_ratio ratio, size_t added)
{
    rt_write_format(out, "%sF:%" PRIu64 "\n%sH:%" PRIu64 "\n", key, ratio.all + added, key,
                    ratio.reached + added);
}

static void write_file(struct rt_writer *out, const struct rt_source_file *file)
{
    const struct rt_source_item *end = file->items + file->item_count;
    struct items items = { file->items, file->items + file->functions.all, end - file->lines.all, end };
    struct item_list added = { 0 };

    rt_write_string(out, "TN:\nSF:");
    rt_write_text(out, file->path);
    rt_write_char(out, '\n');

    rt_writer_require(out, find_added_functions(items, &added));
    write_functions(out, items, &added, false);
    write_functions(out, items, &added, true);
    write_ratio(out, "FN", file->functions, added.all.count);
    RT_RELEASE(&added.all);

    write_ratio(out, "BR", file->branches, write_branches(out, items));

    for (const struct rt_source_item *line = items.lines; line < items.end; line++)
        rt_write_format(out, "DA:%" PRIu32 ",%" PRIu64 "\n", line->line, line->runs);
    write_ratio(out, "L", file->lines, 0);
    rt_write_string(out, "end_of_record\n");
}

void rt_write_lcov(const struct rt_sources *sources, struct rt_writer *out)
{
    RT_EACH (file, &sources->files)
        write_file(out, file);
}
