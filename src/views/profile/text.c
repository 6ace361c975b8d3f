/* A profile as a table for people. */
#include "views/profile/write.h"

#include "symbolize/identity.h"
#include "symbolize/place.h"

#include <inttypes.h>

enum { WIDEST_MODULE = 28 };

struct table {
    const struct retread_profile *profile;
    struct rt_writer *out;
    int weight_width, calls_width, module_width;
    bool has_totals, has_calls;
};

static int width_of(uint64_t number)
{
    return snprintf(NULL, 0, "%" PRIu64, number);
}

static void write_weight(const struct table *table, uint64_t weight)
{
    uint64_t total = table->profile->total;
    unsigned hundredths = total ? ((unsigned __int128)weight * 10000 + total / 2) / total : 0;
    rt_write_format(table->out, "%3u.%02u%%  %*" PRIu64 "  ", hundredths / 100, hundredths % 100,
                    table->weight_width, weight);
}

static void write_head(const struct table *table)
{
    const struct retread_profile *profile = table->profile;
    struct rt_writer *out = table->out;

    rt_write_format(out, "%" PRIu64 " %s%s\n\n", profile->total, rt_profile_unit(profile),
                    profile->emulated ? "; " RETREAD_EMULATED_NOTE : "");
    rt_write_format(out, "%*s  ", table->weight_width + 9, "self");
    if (table->has_totals)
        rt_write_format(out, "%*s  ", table->weight_width + 9, "total");
    if (table->has_calls)
        rt_write_format(out, "%*s  ", table->calls_width, "calls");
    if (profile->options.by == RETREAD_BY_MODULE)
        rt_write_string(out, "module\n");
    else
        rt_write_format(out, "%-*s  function%s\n", table->module_width, "module",
                        profile->options.by == RETREAD_BY_LINE ? " and line" : "");
}

static void write_row(const struct table *table, const struct retread_profile_row *row)
{
    struct rt_writer *out = table->out;

    write_weight(table, row->self);
    if (table->has_totals)
        write_weight(table, row->total);
    if (table->has_calls && row->inlined)
        rt_write_format(out, "%*s  ", table->calls_width, "-");
    else if (table->has_calls)
        rt_write_format(out, "%*" PRIu64 "  ", table->calls_width, row->calls);

    if (table->profile->options.by == RETREAD_BY_MODULE) {
        rt_write_text(out, row->path);
    } else {
        rt_write_text(out, row->module);
        rt_write_format(out, "%*s",
                        2 + RT_MAX(table->module_width - (int)strnlen(row->module, WIDEST_MODULE), 0), "");
        rt_write_text(out, row->name);
    }
    if (row->inlined)
        rt_write_string(out, " (inlined)");
    if (*row->file) {
        rt_write_string(out, "  ");
        rt_write_source_line(out, row->file, row->line);
    }
    rt_write_folded_note(out, table->profile->sorted_folded_names.items[row - table->profile->sorted.items]);
    rt_write_char(out, '\n');
}

void rt_write_profile_text(const struct retread_profile *profile, size_t row_count, struct rt_writer *out)
{
    const struct retread_profile_row *rows = profile->sorted.items;
    struct table table = { profile, out, width_of(profile->total), .module_width = sizeof "module" - 1 };
    uint64_t most_calls = 0;

    table.has_totals = profile->options.detail != RETREAD_PROFILE_FLAT;
    table.has_calls = table.has_totals && profile->options.weight != RETREAD_WEIGHT_SAMPLES;
    for (size_t i = 0; i < row_count; i++) {
        most_calls = RT_MAX(most_calls, rows[i].calls);
        table.module_width = RT_MAX(table.module_width, (int)strnlen(rows[i].module, WIDEST_MODULE));
    }
    table.calls_width = RT_MAX(width_of(most_calls), (int)sizeof "calls" - 1);

    write_head(&table);
    for (size_t i = 0; i < row_count; i++)
        write_row(&table, &rows[i]);
    if (row_count < profile->sorted.count)
        rt_write_format(out, "(%zu more; --top 0 shows all)\n", profile->sorted.count - row_count);
}
