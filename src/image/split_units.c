/*
 * Split DWARF. The binary has a skeleton of each unit, with its lines and addresses. The unit's entries are
 * in a .dwo file, or in a .dwp that packs many of those. libdw would open a .dwo only at its first path, so
 * the files are found here, and the addresses of their entries are read here too.
 */
#include "base/error.h"
#include "base/lock.h"
#include "image/units.h"

#include <dwarf.h>
#include <limits.h>
#include <stdio.h>

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr(die, name, &attribute));
}

/* An offset into another section, as it is stored. libdw would add a base to some. */
static uint64_t stored_offset(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Die unit;
    uint8_t size;

    if (!dwarf_attr(die, name, &attribute) || attribute.form != DW_FORM_sec_offset ||
        !dwarf_diecu(die, &unit, NULL, &size))
        return 0;
    return rt_load(attribute.valp, size);
}

static uint64_t id_of(Dwarf_Die *unit_die)
{
    uint64_t id = 0;

    dwarf_cu_info(unit_die->cu, NULL, NULL, NULL, NULL, &id, NULL, NULL);
    return id;
}

/* Sets the unit's `split` if the sections hold the unit that its skeleton names. */
static bool try_sections(struct rt_dwarf_unit *unit, struct rt_split_unit *split)
{
    Dwarf_Attribute attribute;
    Dwarf_Word id;
    uint8_t type;

    if (!rt_dwarf_handle_open(&split->file.handle, &split->file.sections))
        return false;
    for (Dwarf_CU *cu = NULL; !unit->split && dwarf_get_units(split->file.handle.dwarf, cu, &cu, NULL, &type,
                                                              &split->die, NULL) == 0;) {
        if (dwarf_formudata(dwarf_attr(&split->die, DW_AT_GNU_dwo_id, &attribute), &id))
            id = type == DW_UT_split_compile ? id_of(&split->die) : 0;
        if (id && id == id_of(&unit->die))
            unit->split = split;
    }
    if (!unit->split)
        rt_dwarf_file_close(&split->file);
    return true;
}

/* Takes over the caller's reference. A file that is not ELF leaves it empty. False when memory runs out. */
static bool open_file(struct rt_dwarf_file *file, struct retread_section *section)
{
    enum retread_status status = section ? rt_elf_open(&file->elf, section, NULL) : RETREAD_ERR_NOT_FOUND;

    retread_section_release(section);
    file->sections.is_split = true;
    if (status != RETREAD_OK)
        return status != RETREAD_ERR_MEMORY;
    return rt_debug_sections_read(&file->sections, &file->elf, RT_DEBUG_INFO, RT_DEBUG_TYPES);
}

static bool open_package(struct rt_dwarf *dwarf)
{
    const struct retread_binary *binary = dwarf->binary;
    char *path = rt_arena_alloc(&dwarf->binary->arena, strlen(binary->path) + sizeof ".dwp");

    if (!path)
        return false;
    memcpy(stpcpy(path, binary->path), ".dwp", sizeof ".dwp");
    dwarf->package_path = path;
    for (unsigned place = 0; place < RT_SPLIT_FILE_PLACES && !dwarf->package_index.size; place++) {
        rt_dwarf_file_close(&dwarf->package);
        free(RT_TAKE(dwarf->package_index_buffer));
        if (!open_file(&dwarf->package, rt_find_split_file(binary->finder, path, dwarf->main_elf, place)) ||
            !rt_read_debug_section(&dwarf->package.elf, ".debug_cu_index", &dwarf->package_index,
                                   &dwarf->package_index_buffer))
            return false;
    }
    return true;
}

/* The section that a column of a package's index is about. RT_DEBUG_SECTIONS for one that is not needed. */
static enum rt_debug_section section_of_column(uint32_t version, uint32_t column)
{
    enum { INFO = 1, ABBREV = 3, STR_OFFSETS = 6, RNGLISTS = 8 };

    switch (column) {
    case INFO: return RT_DEBUG_INFO;
    case ABBREV: return RT_DEBUG_ABBREV;
    case STR_OFFSETS: return RT_DEBUG_STR_OFFSETS;
    case RNGLISTS: return version >= 5 ? RT_DEBUG_RNGLISTS : RT_DEBUG_SECTIONS;
    default: return RT_DEBUG_SECTIONS;
    }
}

static uint64_t item_at(struct rt_reader index, uint64_t start, uint64_t number, size_t size)
{
    rt_reader_seek(&index, start + number * size);
    return rt_read_unsigned(&index, size);
}

/*
 * The index is a hash table from a unit's id to a row number, a row that names the columns, and then for each
 * unit a row of offsets into the sections, and for each a row of sizes. False if it lacks the unit.
 */
static bool slice_package(const struct rt_dwarf *dwarf, uint64_t id, struct rt_debug_sections *slices)
{
    enum { MOST_COLUMNS = 16, CELL = sizeof(uint32_t) };
    const struct rt_bytes *whole = dwarf->package.sections.contents;
    struct rt_reader index = rt_reader_of(dwarf->package_index.start, dwarf->package_index.size);
    uint32_t version = rt_read_u32(&index);
    uint64_t columns = rt_read_u32(&index), units = rt_read_u32(&index), slots = rt_read_u32(&index), row = 0;
    uint64_t ids = index.position, rows = ids + slots * sizeof id, heads = rows + slots * CELL;

    if (index.failed || heads > index.size || columns > MOST_COLUMNS)
        return false;
    for (uint64_t tries = 0, slot = id; tries < slots && !row; tries++, slot += id >> 32 | 1) {
        uint64_t number = item_at(index, rows, slot & (slots - 1), CELL);
        if (!number)
            return false;
        row = item_at(index, ids, slot & (slots - 1), sizeof id) == id ? number : 0;
    }
    *slices = (struct rt_debug_sections){ .contents[RT_DEBUG_STR] = whole[RT_DEBUG_STR], .is_split = true };
    for (uint64_t column = 0; row && column < columns; column++) {
        enum rt_debug_section section = section_of_column(version, item_at(index, heads, column, CELL));
        uint64_t offset = item_at(index, heads, row * columns + column, CELL);
        uint64_t size = item_at(index, heads, (units + row) * columns + column, CELL);
        if (section != RT_DEBUG_SECTIONS && size && offset + size <= whole[section].size)
            slices->contents[section] = (struct rt_bytes){ whole[section].start + offset, size };
    }
    return row;
}

static bool try_own_file(struct rt_dwarf *dwarf, struct rt_dwarf_unit *unit, struct rt_split_unit *split)
{
    const char *name = text_of(&unit->die, DW_AT_dwo_name) ?: text_of(&unit->die, DW_AT_GNU_dwo_name);
    const char *folder = name && *name != '/' ? text_of(&unit->die, DW_AT_comp_dir) : NULL;
    char path[PATH_MAX];

    if (!name ||
        (size_t)snprintf(path, sizeof path, "%s%s%s", folder ?: "", folder ? "/" : "", name) >= sizeof path)
        return true;
    if (!(split->path = rt_arena_text(&dwarf->binary->arena, path, strlen(path))))
        return false;
    for (unsigned place = 0; place < RT_SPLIT_FILE_PLACES && !unit->split; place++) {
        struct retread_section *file =
            rt_find_split_file(dwarf->binary->finder, path, dwarf->main_elf, place);
        if (file && !(open_file(&split->file, file) && try_sections(unit, split)))
            return false;
    }
    return true;
}

bool rt_find_split_unit(struct rt_dwarf *dwarf, struct rt_dwarf_unit *unit)
{
    if (!unit->is_skeleton || unit->sought_split)
        return true;
    struct rt_split_unit *split = rt_arena_alloc(&dwarf->binary->arena, sizeof *split);
    if (!split || (!dwarf->package_path && !open_package(dwarf)))
        return false;

    unit->sought_split = true;
    dwarf_lowpc(&unit->die, &split->base_address);
    split->addresses_start =
        stored_offset(&unit->die, DW_AT_addr_base) ?: stored_offset(&unit->die, DW_AT_GNU_addr_base);
    split->ranges_start = stored_offset(&unit->die, DW_AT_GNU_ranges_base);
    bool fits = !slice_package(dwarf, id_of(&unit->die), &split->file.sections) || try_sections(unit, split);
    fits = fits && (unit->split || try_own_file(dwarf, unit, split));
    if (!unit->split)
        rt_dwarf_file_close(&split->file);
    return fits;
}

/* This saves reading the DWARF of most binaries. */
static bool has_address_table(struct retread_binary *binary)
{
    const struct rt_elf *elf;

    return (!rt_binary_elf(binary, &elf, NULL) && rt_elf_section(elf, ".debug_addr")) ||
           (!rt_binary_debug_elf(binary, &elf, NULL) && rt_elf_section(elf, ".debug_addr"));
}

enum retread_status rt_visit_split_files(struct retread_binary *binary, rt_split_file_visitor *visit,
                                         void *context, struct retread_error *error)
{
    struct rt_dwarf *dwarf;
    bool visited_package = false;
    enum retread_status status =
        has_address_table(binary) ? rt_binary_dwarf(binary, &dwarf, NULL) : RETREAD_END;

    if (status != RETREAD_OK)
        return status == RETREAD_ERR_MEMORY ? rt_fail_memory(error) : RETREAD_OK;
    RT_LOCK(&dwarf->binary->lock);
    RT_EACH (unit, &dwarf->units) {
        if (!rt_find_split_unit(dwarf, *unit))
            return rt_fail_memory(error);
        const struct rt_split_unit *split = (*unit)->split;
        if (split && split->file.elf.file) {
            RT_TRY(visit(context, split->path, split->file.elf.file));
        } else if (split && !visited_package) {
            visited_package = true;
            RT_TRY(visit(context, dwarf->package_path, dwarf->package.elf.file));
        }
    }
    return RETREAD_OK;
}

struct range_reader {
    struct rt_die_ranges *ranges;
    const struct rt_dwarf *dwarf;
    const struct rt_split_unit *split;
    const void *owner;
    uint8_t address_size, offset_size;
    bool out_of_memory;
};

static struct rt_reader reader_at(struct rt_bytes section, uint64_t offset)
{
    struct rt_reader reader = rt_reader_of(section.start, section.size);

    rt_reader_seek(&reader, offset);
    return reader;
}

/* A split unit gives addresses by their index in a table of the main file. */
static uint64_t address_at(const struct range_reader *reader, uint64_t index)
{
    struct rt_reader table = reader_at(reader->dwarf->main.sections.contents[RT_DEBUG_ADDR],
                                       reader->split->addresses_start + index * reader->address_size);
    return rt_read_unsigned(&table, reader->address_size);
}

/* False if the attribute is not an index into the table of addresses or of range lists. */
static bool read_index(const struct range_reader *reader, const Dwarf_Attribute *attribute, uint64_t *index)
{
    struct rt_bytes entries = reader->split->file.sections.contents[RT_DEBUG_INFO];
    struct rt_reader value = reader_at(entries, (uintptr_t)attribute->valp - (uintptr_t)entries.start);

    if (attribute->form >= DW_FORM_addrx1 && attribute->form <= DW_FORM_addrx4)
        *index = rt_read_unsigned(&value, attribute->form - DW_FORM_addrx1 + 1);
    else if (attribute->form == DW_FORM_addrx || attribute->form == DW_FORM_GNU_addr_index ||
             attribute->form == DW_FORM_rnglistx)
        *index = rt_read_uleb(&value);
    else
        return false;
    return !value.failed;
}

static void add_range(struct range_reader *reader, uint64_t start, uint64_t end)
{
    reader->out_of_memory |=
        !rt_die_ranges_add_addresses(reader->ranges, reader->dwarf, start, end, reader->owner);
}

/* Before DWARF 5: pairs of addresses in the main file. */
static void read_pairs(struct range_reader *reader, uint64_t offset)
{
    struct rt_reader list = reader_at(reader->dwarf->main.sections.contents[RT_DEBUG_RANGES],
                                      reader->split->ranges_start + offset);
    uint64_t base = reader->split->base_address,
             new_base_mark = UINT64_MAX >> (64 - 8 * reader->address_size);

    while (!reader->out_of_memory) {
        uint64_t start = rt_read_unsigned(&list, reader->address_size);
        uint64_t end = rt_read_unsigned(&list, reader->address_size);
        if (list.failed || (!start && !end))
            return;
        if (start == new_base_mark)
            base = end;
        else
            add_range(reader, base + start, base + end);
    }
}

static void read_range_list(struct range_reader *reader, uint64_t offset)
{
    struct rt_reader list = reader_at(reader->split->file.sections.contents[RT_DEBUG_RNGLISTS], offset);
    uint64_t base = reader->split->base_address;

    while (!reader->out_of_memory) {
        uint8_t kind = rt_read_u8(&list);
        uint64_t first = rt_read_uleb(&list), second = kind == DW_RLE_base_addressx ? 0 : rt_read_uleb(&list);
        switch (list.failed ? DW_RLE_end_of_list : kind) {
        case DW_RLE_base_addressx: base = address_at(reader, first); break;
        case DW_RLE_startx_endx:
            add_range(reader, address_at(reader, first), address_at(reader, second));
            break;
        case DW_RLE_startx_length:
            add_range(reader, address_at(reader, first), address_at(reader, first) + second);
            break;
        case DW_RLE_offset_pair: add_range(reader, base + first, base + second); break;
        default: return; /* the other kinds hold addresses, which a file that is never linked cannot know */
        }
    }
}

/* The offsets of the lists follow the header, and count from its end. */
static uint64_t list_offset(const struct range_reader *reader, uint64_t index)
{
    enum { HEADER_SIZE = 12, LONG_HEADER_SIZE = 20 };
    uint64_t start = reader->offset_size == sizeof(uint64_t) ? LONG_HEADER_SIZE : HEADER_SIZE;
    struct rt_reader table = reader_at(reader->split->file.sections.contents[RT_DEBUG_RNGLISTS],
                                       start + index * reader->offset_size);
    uint64_t offset = rt_read_unsigned(&table, reader->offset_size);

    return table.failed ? UINT64_MAX : start + offset;
}

bool rt_split_ranges_add(struct rt_die_ranges *ranges, const struct rt_dwarf *dwarf,
                         const struct rt_split_unit *split, Dwarf_Die *die, const void *owner)
{
    struct range_reader reader = { ranges, dwarf, split, owner };
    Dwarf_Attribute low, high, list;
    Dwarf_Half version;
    uint64_t index;

    if (dwarf_cu_info(die->cu, &version, NULL, NULL, NULL, NULL, &reader.address_size, &reader.offset_size) ||
        (reader.address_size != sizeof(uint32_t) && reader.address_size != sizeof(uint64_t)))
        return true;
    if (dwarf_attr(die, DW_AT_ranges, &list)) {
        if (read_index(&reader, &list, &index))
            read_range_list(&reader, list_offset(&reader, index));
        else if (list.form == DW_FORM_sec_offset)
            (version >= 5 ? read_range_list : read_pairs)(&reader, stored_offset(die, DW_AT_ranges));
    } else if (dwarf_attr(die, DW_AT_low_pc, &low) && dwarf_attr(die, DW_AT_high_pc, &high) &&
               read_index(&reader, &low, &index)) {
        uint64_t start = address_at(&reader, index), size;
        if (read_index(&reader, &high, &index))
            add_range(&reader, start, address_at(&reader, index));
        else if (dwarf_formudata(&high, &size) == 0)
            add_range(&reader, start, start + size);
    }
    return !reader.out_of_memory;
}
