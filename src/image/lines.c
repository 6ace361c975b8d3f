#include "base/error.h"
#include "base/lock.h"
#include "base/search.h"
#include "base/util.h"
#include "image/units.h"

static bool need_rows(struct rt_dwarf *dwarf, struct rt_dwarf_unit *unit)
{
    if (!unit->has_rows) {
        unit->rows.count = unit->discriminators.count = 0;
        unit->has_rows = rt_read_line_program(dwarf, unit);
    }
    return unit->has_rows;
}

bool retread_binary_line(struct retread_binary *binary, uint64_t offset, struct retread_line *line)
{
    struct rt_dwarf *dwarf = NULL;
    if (!binary || !line)
        return false;
    *line = (struct retread_line){ .end = UINT64_MAX };
    if (rt_binary_dwarf(binary, &dwarf, NULL) != RETREAD_OK)
        return false;

    RT_LOCK(&dwarf->binary->lock);
    struct rt_dwarf_unit *unit =
        (struct rt_dwarf_unit *)rt_spans_find(&dwarf->unit_spans, offset, &line->end);
    if (!unit)
        return false;
    if (!need_rows(dwarf, unit)) {
        rt_finder_note(binary->finder, RETREAD_ERR_MEMORY);
        return false;
    }
    const struct retread_line_row *rows = unit->rows.items;
    size_t next = RT_COUNT_UP_TO(rows, unit->rows.count, offset, offset);
    if (next < unit->rows.count)
        line->end = RT_MIN(line->end, rows[next].offset);
    const struct retread_line_row *row = next ? &rows[next - 1] : NULL;
    if (!row || offset - row->offset >= row->size)
        return false;
    *line =
        (struct retread_line){ row->file, row->number,
                               next <= unit->discriminators.count ? unit->discriminators.items[next - 1] : 0,
                               RT_MIN(line->end, row->offset + row->size) };
    return true;
}

/* Copies what the unit says about the offsets from `start` up to `end`. */
static bool copy_rows(struct rt_dwarf *dwarf, struct rt_dwarf_unit *unit, uint64_t start, uint64_t end)
{
    if (!need_rows(dwarf, unit))
        return false;
    const struct retread_line_row *rows = unit->rows.items;
    size_t i = RT_COUNT_UP_TO(rows, unit->rows.count, offset, start - 1);
    if (i && rows[i - 1].offset + rows[i - 1].size > start)
        i--;
    for (; i < unit->rows.count && rows[i].offset < end; i++) {
        struct retread_line_row row = rows[i];
        row.offset = RT_MAX(row.offset, start);
        row.size = RT_MIN(rows[i].offset + rows[i].size, end) - row.offset;
        if (!RT_PUSH(&dwarf->all_rows, row))
            return false;
    }
    return true;
}

static enum retread_status join_tables(struct retread_binary *binary, struct retread_error *error)
{
    struct rt_dwarf *dwarf = NULL;
    RT_TRY(rt_binary_dwarf(binary, &dwarf, error));
    /* The last span has no owner. */
    RT_EACH (span, &dwarf->unit_spans.flat)
        if (span->owner &&
            !copy_rows(dwarf, (struct rt_dwarf_unit *)span->owner, span[0].start, span[1].start))
            return rt_fail_memory(error);
    return RETREAD_OK;
}

enum retread_status retread_binary_lines(struct retread_binary *binary, const struct retread_line_row **rows,
                                         size_t *count, struct retread_error *error)
{
    RT_REQUIRE(binary && rows && count, error);
    *rows = NULL;
    *count = 0;
    binary = rt_binary_original(binary);
    RT_TRY(rt_binary_need(binary, RT_PART_LINE_TABLE, join_tables, error));
    *rows = binary->dwarf->all_rows.items;
    *count = binary->dwarf->all_rows.count;
    return RETREAD_OK;
}
