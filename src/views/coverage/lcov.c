/* The tracefile of lcov, as geninfo(1) describes it. */
#include "base/pieces.h"
#include "views/coverage/write.h"

#include <retread/output.h>

#include <inttypes.h>

/* A comma would end the name. */
static bool write_function(FILE *stream, const char *key, uint64_t number, const char *linker_name)
{
    RT_AUTO_FREE char *name = rt_escaped(retread_write_text, linker_name);

    if (!name)
        return false;
    fprintf(stream, "%s:%" PRIu64 ",", key, number);
    for (const char *at = name; *at; at++)
        if (*at == ',')
            fputs("\\x2c", stream);
        else
            fputc(*at, stream);
    fputc('\n', stream);
    return true;
}

/* Each instruction is a block of its line. Branch 0 falls through, and branch 1 is taken. */
static void write_branch(FILE *stream, const struct rt_source_item *item, unsigned block)
{
    const uint64_t counts[] = { item->falls, item->taken };

    for (unsigned outcome = 0; outcome < RT_COUNT(counts); outcome++) {
        fprintf(stream, "BRDA:%" PRIu32 ",%u,%u,", item->line, block, outcome);
        if (item->runs)
            fprintf(stream, "%" PRIu64 "\n", counts[outcome]);
        else
            fputs("-\n", stream);
    }
}

static void write_share(FILE *stream, const char *key, struct rt_covered_share share)
{
    fprintf(stream, "%sF:%" PRIu64 "\n%sH:%" PRIu64 "\n", key, share.all, key, share.reached);
}

static bool write_file(FILE *stream, const struct rt_source_file *file)
{
    const struct rt_source_item *item = file->items, *end = item + file->item_count;

    fputs("TN:\nSF:", stream);
    retread_write_text(stream, file->path);
    fputc('\n', stream);
    for (size_t i = 0; i < file->functions.all; i++)
        if (!write_function(stream, "FN", item[i].line, item[i].linker_name))
            return false;
    for (; item < end && item->kind == RT_SOURCE_FUNCTION; item++)
        if (!write_function(stream, "FNDA", item->runs, item->linker_name))
            return false;
    write_share(stream, "FN", file->functions);

    for (uint32_t line = 0, block = 0; item < end && item->kind == RT_SOURCE_BRANCH; line = item++->line) {
        block = item->line == line ? block + 1 : 0;
        write_branch(stream, item, block);
    }
    write_share(stream, "BR", file->outcomes);

    for (; item < end; item++)
        fprintf(stream, "DA:%" PRIu32 ",%" PRIu64 "\n", item->line, item->runs);
    write_share(stream, "L", file->lines);
    fputs("end_of_record\n", stream);
    return true;
}

bool rt_write_lcov(const struct rt_sources *sources, FILE *stream)
{
    RT_EACH (file, &sources->files)
        if (!write_file(stream, file))
            return false;
    return true;
}
