#include "image/units.h"

#include "base/error.h"
#include "image/go_table.h"

#include <dwarf.h>

bool rt_dwarf_offset(const struct rt_dwarf *dwarf, uint64_t address, uint64_t *offset)
{
    const struct rt_segment *segment = rt_elf_segment_at_address(&dwarf->binary->elf, address);
    if (!segment || !segment->executable || address < dwarf->first_code_address)
        return false;
    *offset = segment->offset + (address - segment->address);
    return *offset >= sizeof(Elf32_Ehdr);
}

bool rt_die_ranges_add_addresses(struct rt_die_ranges *ranges, const struct rt_dwarf *dwarf, uint64_t start,
                                 uint64_t end, const void *owner)
{
    struct rt_die_range range = { .order = ranges->all.count, .owner = owner };

    if (end <= start || !rt_dwarf_offset(dwarf, start, &range.start))
        return true;
    range.end = range.start + RT_MIN(end - start, dwarf->binary->elf.size - range.start);
    return RT_PUSH(&ranges->all, range);
}

bool rt_die_ranges_add(struct rt_die_ranges *ranges, const struct rt_dwarf *dwarf,
                       const struct rt_split_unit *split, Dwarf_Die *die, const void *owner)
{
    Dwarf_Addr base, start, end;

    if (split)
        return rt_split_ranges_add(ranges, dwarf, split, die, owner);
    for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;)
        if (!rt_die_ranges_add_addresses(ranges, dwarf, start, end, owner))
            return false;
    return true;
}

static int compare_ranges(const void *first, const void *second)
{
    const struct rt_die_range *a = first, *b = second;
    return RT_ORDER(a->start, b->start) ?: RT_ORDER(a->order, b->order);
}

bool rt_die_ranges_flatten(struct rt_die_ranges *ranges, struct rt_spans *spans)
{
    RT_SORT(&ranges->all, compare_ranges);
    RT_EACH (range, &ranges->all)
        if (!rt_spans_add(spans, range->start, range->end, range->owner))
            return false;
    return rt_spans_finish(spans);
}

static bool open_file(struct rt_dwarf_file *file, const struct rt_elf *elf)
{
    return rt_debug_sections_read(&file->sections, elf, RT_DEBUG_INFO, RT_DEBUG_TYPES) &&
           rt_dwarf_handle_open(&file->handle, &file->sections);
}

void rt_dwarf_file_close(struct rt_dwarf_file *file)
{
    rt_dwarf_handle_close(&file->handle);
    rt_debug_sections_release(&file->sections);
    rt_elf_close(&file->elf);
}

/* False when memory runs out. */
static bool open_shared_file(struct rt_dwarf *dwarf)
{
    if (!dwarf->main.handle.dwarf)
        return true;
    struct rt_shared_debug_link link;
    struct retread_section *file = rt_find_shared_debug_file(dwarf->binary->finder, dwarf->main_elf, &link);
    enum retread_status status = file ? rt_elf_open(&dwarf->shared.elf, file, NULL) : RETREAD_ERR_NOT_FOUND;
    retread_section_release(file);
    if (status != RETREAD_OK)
        return status != RETREAD_ERR_MEMORY;
    if (!open_file(&dwarf->shared, &dwarf->shared.elf))
        return false;
    if (dwarf->shared.handle.dwarf)
        dwarf_setalt(dwarf->main.handle.dwarf, dwarf->shared.handle.dwarf);
    return true;
}

static struct rt_dwarf_unit *add_unit(struct rt_dwarf *dwarf)
{
    struct rt_dwarf_unit *unit = rt_arena_alloc(&dwarf->binary->arena, sizeof *unit);
    return unit && RT_PUSH(&dwarf->units, unit) ? unit : NULL;
}

/* Lines that come from elsewhere than DWARF make one unit, which holds every offset. */
static bool add_given_unit(struct rt_dwarf *dwarf, rt_row_gatherer *gather_rows)
{
    struct rt_dwarf_unit *unit = add_unit(dwarf);
    if (!unit)
        return false;
    unit->has_rows = unit->has_scopes = true;
    return gather_rows(dwarf->binary, unit) && rt_spans_add(&dwarf->unit_spans, 1, UINT64_MAX, unit) &&
           rt_spans_finish(&dwarf->unit_spans);
}

/* Reads the units' own ranges, because clang leaves out .debug_aranges. */
static bool gather_units(struct rt_dwarf *dwarf, struct rt_die_ranges *ranges)
{
    Dwarf_Die die;
    uint8_t type;
    for (Dwarf_CU *cu = NULL;
         dwarf_get_units(dwarf->main.handle.dwarf, cu, &cu, NULL, &type, &die, NULL) == 0;) {
        if (type != DW_UT_compile && type != DW_UT_skeleton)
            continue;
        struct rt_dwarf_unit *unit = add_unit(dwarf);
        if (!unit)
            return false;
        unit->die = die;
        unit->is_skeleton = type == DW_UT_skeleton;
    }
    /* Several units may claim one inline function. The linker kept the first one's code. */
    for (size_t i = dwarf->units.count; i--;)
        if (!rt_die_ranges_add(ranges, dwarf, NULL, &dwarf->units.items[i]->die, dwarf->units.items[i]))
            return false;
    return true;
}

static bool has_lines(const struct rt_elf *elf)
{
    return rt_elf_section(elf, ".debug_line") || rt_elf_section(elf, ".zdebug_line");
}

static enum retread_status load(struct retread_binary *binary, struct retread_error *error)
{
    struct retread_section *file;
    const struct rt_elf *elf;
    struct rt_dwarf *dwarf = binary->dwarf = calloc(1, sizeof *dwarf);
    if (!dwarf)
        return rt_fail_memory(error);
    dwarf->binary = binary;
    if (binary->kind.gather_rows)
        return add_given_unit(dwarf, binary->kind.gather_rows) ? RETREAD_OK : rt_fail_memory(error);

    RT_TRY(retread_binary_section(binary, &file, error));
    enum retread_status status = rt_binary_elf(binary, &elf, error);
    if (status == RETREAD_OK && !has_lines(elf))
        status = rt_binary_debug_elf(binary, &elf, error);
    if (status == RETREAD_ERR_NOT_FOUND && rt_has_go_table(&binary->elf))
        return add_given_unit(dwarf, rt_gather_go_rows) ? RETREAD_OK : rt_fail_memory(error);
    if (status != RETREAD_OK)
        return status == RETREAD_ERR_FORMAT || status == RETREAD_ERR_NOT_FOUND ? RETREAD_OK : status;
    dwarf->main_elf = elf;
    dwarf->first_code_address = rt_elf_first_code_address(&binary->elf);

    struct rt_die_ranges ranges = { 0 };
    bool fits = open_file(&dwarf->main, elf) && open_shared_file(dwarf) && gather_units(dwarf, &ranges) &&
                rt_die_ranges_flatten(&ranges, &dwarf->unit_spans);
    RT_RELEASE(&ranges.all);
    return fits ? RETREAD_OK : rt_fail_memory(error);
}

enum retread_status rt_binary_dwarf(struct retread_binary *binary, struct rt_dwarf **dwarf,
                                    struct retread_error *error)
{
    binary = rt_binary_original(binary);
    RT_TRY(rt_binary_need(binary, RT_PART_DWARF, load, error));
    *dwarf = binary->dwarf;
    return RETREAD_OK;
}

void rt_dwarf_destroy(struct rt_dwarf *dwarf)
{
    if (!dwarf)
        return;
    RT_EACH (unit, &dwarf->units) {
        RT_RELEASE(&(*unit)->rows);
        rt_spans_release(&(*unit)->inlines);
        rt_spans_release(&(*unit)->subprograms);
        RT_RELEASE(&(*unit)->discriminators);
        if ((*unit)->split)
            rt_dwarf_file_close(&(*unit)->split->file);
    }
    RT_RELEASE(&dwarf->units);
    RT_RELEASE(&dwarf->all_rows);
    rt_spans_release(&dwarf->unit_spans);
    rt_map_release(&dwarf->line_headers);
    rt_dwarf_handle_close(&dwarf->with_locations);
    rt_dwarf_file_close(&dwarf->main);
    rt_dwarf_file_close(&dwarf->shared);
    rt_dwarf_file_close(&dwarf->package);
    free(dwarf->package_index_buffer);
    free(dwarf);
}
