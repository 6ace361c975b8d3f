/* A coverage as tables for people: functions, source files, and last, to stay on the screen, modules. */
#include "image/demangle.h"
#include "symbolize/functions.h"
#include "views/coverage/write.h"

#include <retread/output.h>

#include <inttypes.h>

enum { SHARE_WIDTH = 20, CALLS_WIDTH = 12 };

/* It is rounded down, so that only everything is 100%. */
static void write_share(FILE *stream, struct rt_covered_share share)
{
    char text[64] = "-     ";

    if (share.all)
        snprintf(text, sizeof text, "%" PRIu64 "/%" PRIu64 " %3u%%", share.reached, share.all,
                 (unsigned)((unsigned __int128)share.reached * 100 / share.all));
    fprintf(stream, "%*s  ", SHARE_WIDTH, text);
}

static void write_heads(FILE *stream, const char *first, const char *second, const char *third,
                        const char *subject)
{
    fprintf(stream, "%*s  %*s  %*s  %s\n", SHARE_WIDTH, first, SHARE_WIDTH, second, SHARE_WIDTH, third,
            subject);
}

static bool write_functions(const struct rt_sources *sources, FILE *stream)
{
    __attribute__((cleanup(rt_arena_release))) struct rt_arena names = { 0 };
    const struct rt_covered_module *module = NULL;

    RT_EACH (function, &sources->functions) {
        const char *name = rt_demangled_copy(function->entry->linker_name, &names);
        if (!name)
            return false;
        if (function->module != module) {
            fputs(module ? "\n" : "", stream);
            module = function->module;
            retread_write_text(stream, module->path);
            fprintf(stream, "\n%*s  ", CALLS_WIDTH, "calls");
            write_heads(stream, "bytes", "lines", "branches", "function");
        }
        fprintf(stream, "%*" PRIu64 "  ", CALLS_WIDTH, function->calls);
        write_share(stream, function->bytes);
        write_share(stream, function->lines);
        write_share(stream, function->outcomes);
        retread_write_text(stream, name);
        fputs(function->bytes.reached ? "\n" : "  [never ran]\n", stream);
    }
    fputs(module ? "\n" : "", stream);
    return true;
}

/* Such as ": 7, 12-19". A range goes on over lines that have no code. */
static void write_missed_lines(const struct rt_source_file *file, FILE *stream)
{
    const struct rt_source_item *end = file->items + file->item_count;
    const char *separator = ": ";

    for (const struct rt_source_item *item = end - file->lines.all; item < end; item++) {
        const struct rt_source_item *first = item;
        if (item->runs)
            continue;
        while (item + 1 < end && !item[1].runs)
            item++;
        fprintf(stream, "%s%" PRIu32, separator, first->line);
        if (item != first)
            fprintf(stream, "-%" PRIu32, item->line);
        separator = ", ";
    }
}

static void write_files(const struct rt_sources *sources, FILE *stream)
{
    if (!sources->files.count)
        return;
    write_heads(stream, "functions", "lines", "branches", "source file: lines that never ran");
    RT_EACH (file, &sources->files) {
        write_share(stream, file->functions);
        write_share(stream, file->lines);
        write_share(stream, file->outcomes);
        retread_write_text(stream, file->path);
        write_missed_lines(file, stream);
        fputc('\n', stream);
    }
    fputc('\n', stream);
}

static void add_share(struct rt_covered_share *sum, struct rt_covered_share share)
{
    sum->reached += share.reached;
    sum->all += share.all;
}

static void write_modules(const struct retread_coverage *coverage, const struct rt_sources *sources,
                          FILE *stream)
{
    size_t next = 0;

    fprintf(stream, "%*s  ", CALLS_WIDTH, "blocks");
    write_heads(stream, "functions", "bytes", "branches", "module");
    RT_EACH (module, &coverage->modules) {
        struct rt_covered_share functions = { 0 }, bytes = { 0 }, outcomes = { 0 };
        for (; next < sources->functions.count && sources->functions.items[next].module == *module; next++) {
            const struct rt_function_coverage *function = &sources->functions.items[next];
            rt_share_add(&functions, function->bytes.reached);
            add_share(&bytes, function->bytes);
            add_share(&outcomes, function->outcomes);
        }
        if (!(*module)->blocks.count)
            continue;
        fprintf(stream, "%*zu  ", CALLS_WIDTH, (*module)->blocks.count);
        write_share(stream, functions);
        write_share(stream, bytes);
        write_share(stream, outcomes);
        retread_write_text(stream, (*module)->path);
        fputc('\n', stream);
    }
}

bool rt_write_coverage_text(const struct retread_coverage *coverage, const struct rt_sources *sources,
                            FILE *stream)
{
    if (!write_functions(sources, stream))
        return false;
    write_files(sources, stream);
    write_modules(coverage, sources, stream);
    return true;
}
