/* The tracefile of lcov, as geninfo(1) describes it. */
#include "views/coverage/write.h"

#include <inttypes.h>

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

/* Names must be unique within a source file. The functions are in order of name. */
static void write_functions(struct rt_writer *out, const struct rt_source_file *file, bool with_counts)
{
    const struct rt_source_item *items = file->items;
    RT_AUTO_WRITER struct rt_writer scratch = { 0 };

    for (size_t i = 0; i < file->functions.all; i++) {
        const char *name = items[i].linker_name;
        rt_write_string(out, with_counts ? "FNDA:" : "FN:");
        rt_write_decimal(out, with_counts ? items[i].runs : items[i].line);
        rt_write_char(out, ',');
        write_name(out, name, &scratch);
        if ((i && !strcmp(name, items[i - 1].linker_name)) ||
            (i + 1 < file->functions.all && !strcmp(name, items[i + 1].linker_name)))
            write_name(out, items[i].qualifier, &scratch);
        rt_write_char(out, '\n');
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

static void write_ratio(struct rt_writer *out, const char *key, struct rt_covered_ratio ratio)
{
    rt_write_format(out, "%sF:%" PRIu64 "\n%sH:%" PRIu64 "\n", key, ratio.all, key, ratio.reached);
}

static void write_file(struct rt_writer *out, const struct rt_source_file *file)
{
    const struct rt_source_item *item = file->items + file->functions.all,
                                *end = file->items + file->item_count;

    rt_write_string(out, "TN:\nSF:");
    rt_write_text(out, file->path);
    rt_write_char(out, '\n');
    write_functions(out, file, false);
    write_functions(out, file, true);
    write_ratio(out, "FN", file->functions);

    for (uint32_t line = 0, block = 0; item < end && item->kind == RT_SOURCE_BRANCH; line = item++->line) {
        block = item->line == line ? block + 1 : 0;
        write_branch(out, item, block);
    }
    write_ratio(out, "BR", file->branches);

    for (; item < end; item++)
        rt_write_format(out, "DA:%" PRIu32 ",%" PRIu64 "\n", item->line, item->runs);
    write_ratio(out, "L", file->lines);
    rt_write_string(out, "end_of_record\n");
}

void rt_write_lcov(const struct rt_sources *sources, struct rt_writer *out)
{
    RT_EACH (file, &sources->files)
        write_file(out, file);
}
