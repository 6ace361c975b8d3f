#include "image/units.h"

#include "base/error.h"
#include "base/util.h"
#include "image/file.h"
#include "image/go_table.h"
#include "image/section.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <stdio.h>

bool rt_dwarf_offset(const struct rt_dwarf *dwarf, uint64_t address, uint64_t *offset)
{
    const struct rt_segment *segment = rt_elf_segment_at_address(&dwarf->binary->elf, address);
    if (!segment || !segment->executable)
        return false;
    *offset = segment->offset + (address - segment->address);
    return *offset >= sizeof(Elf32_Ehdr);
}

bool rt_die_ranges_add(struct rt_die_ranges *ranges, const struct rt_dwarf *dwarf, Dwarf_Die *die,
                       const void *owner)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;) {
        struct rt_die_range range = { .order = ranges->all.count, .owner = owner };
        if (end <= start || !rt_dwarf_offset(dwarf, start, &range.start))
            continue;
        range.end = range.start + RT_MIN(end - start, dwarf->binary->elf.size - range.start);
        if (!RT_PUSH(&ranges->all, range))
            return false;
    }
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

static const char *join_path(struct rt_arena *arena, const char *folder, const char *name)
{
    size_t size = strlen(folder) + strlen(name) + sizeof "/";
    char *path = rt_arena_alloc(arena, size);
    if (path)
        snprintf(path, size, "%s/%s", folder, name + (strncmp(name, "./", 2) == 0 ? 2 : 0));
    return path;
}

const char *rt_unit_path(struct rt_dwarf *dwarf, struct rt_dwarf_unit *unit, const char *name)
{
    if (name[0] == '/')
        return name;
    uint64_t *path = rt_map_insert(&unit->paths, (uintptr_t)name);
    if (path && !*path) {
        Dwarf_Attribute attribute;
        const char *folder = dwarf_formstring(dwarf_attr(&unit->die, DW_AT_comp_dir, &attribute));
        size_t length = folder ? strlen(folder) : 0;
        /* libdw has already joined the names of the unit's own folder, even if that is relative. */
        bool joined = !length || (strncmp(name, folder, length) == 0 && name[length] == '/');
        *path = (uintptr_t)(joined ? name : join_path(&dwarf->binary->arena, folder, name));
    }
    return path ? (const char *)*path : NULL;
}

static enum retread_status open_file(struct rt_dwarf_file *file, struct retread_section *section,
                                     struct retread_error *error)
{
    RT_TRY(rt_section_copy(section, &file->copy, error));
    file->size = retread_section_size(section);
    file->elf = elf_memory((char *)file->copy, file->size);
    file->handle = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
    return RETREAD_OK;
}

static void close_file(struct rt_dwarf_file *file)
{
    dwarf_end(file->handle);
    elf_end(file->elf);
    if (file->copy)
        rt_file_unmap(file->copy, file->size);
    *file = (struct rt_dwarf_file){ 0 };
}

static enum retread_status open_shared_file(struct rt_dwarf *dwarf, const struct rt_elf *user,
                                            struct retread_error *error)
{
    const char *link;
    const void *id_bytes;
    ssize_t id_size = dwelf_dwarf_gnu_debugaltlink(dwarf->main.handle, &link, &id_bytes);
    if (id_size <= 0)
        return RETREAD_OK;

    struct rt_build_id id = rt_build_id_of(id_bytes, id_size);
    struct retread_section *file = rt_find_shared_debug_file(dwarf->binary->finder, user, link, &id);
    enum retread_status status = file ? open_file(&dwarf->shared, file, error) : RETREAD_OK;
    retread_section_release(file);
    /* Left to itself, libdw would open whatever is there: a file with another id, or a FIFO. */
    if (dwarf->shared.handle)
        dwarf_setalt(dwarf->main.handle, dwarf->shared.handle);
    else if (access(link, F_OK) == 0)
        close_file(&dwarf->main);
    return status;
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
    unit->has_rows = unit->has_inlines = true;
    return gather_rows(dwarf->binary, unit) && rt_spans_add(&dwarf->unit_spans, 1, UINT64_MAX, unit) &&
           rt_spans_finish(&dwarf->unit_spans);
}

/* Reads the units' own ranges, because clang leaves out .debug_aranges. */
static bool gather_units(struct rt_dwarf *dwarf, struct rt_die_ranges *ranges)
{
    Dwarf_Die die;
    uint8_t type;
    for (Dwarf_CU *cu = NULL; dwarf_get_units(dwarf->main.handle, cu, &cu, NULL, &type, &die, NULL) == 0;) {
        if (type != DW_UT_compile && type != DW_UT_skeleton)
            continue;
        struct rt_dwarf_unit *unit = add_unit(dwarf);
        if (!unit)
            return false;
        unit->die = die;
    }
    /* Several units may claim one inline function. The linker kept the first one's code. */
    for (size_t i = dwarf->units.count; i--;)
        if (!rt_die_ranges_add(ranges, dwarf, &dwarf->units.items[i]->die, dwarf->units.items[i]))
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
    RT_TRY(open_file(&dwarf->main, elf->file, error));
    if (dwarf->main.handle)
        RT_TRY(open_shared_file(dwarf, elf, error));

    struct rt_die_ranges ranges = { 0 };
    bool fits = gather_units(dwarf, &ranges) && rt_die_ranges_flatten(&ranges, &dwarf->unit_spans);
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
        rt_map_release(&(*unit)->paths);
    }
    RT_RELEASE(&dwarf->units);
    RT_RELEASE(&dwarf->all_rows);
    rt_spans_release(&dwarf->unit_spans);
    close_file(&dwarf->main);
    close_file(&dwarf->shared);
    free(dwarf);
}
