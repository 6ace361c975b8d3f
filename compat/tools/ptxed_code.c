/* All files stay in memory, so a mapping's `offset` is simply where its bytes are. */
#include "ptxed_code.h"

#include "image/space.h"
#include "ptxed.h"

#include <retread/output.h>

#include <gelf.h>

static struct rt_arena arena;
static uint64_t last_serial; /* for stamps and views */

void code_map(struct code_space *space, const struct tool_file *file, uint64_t address)
{
    uint64_t size = RT_MIN(file->size, UINT64_MAX - address);
    struct retread_mapping mapping = { address, address + size, (uintptr_t)file->bytes };

    if (!size)
        return;
    space->stamp = space->stamp ?: ++last_serial;
    space->view = ++last_serial;
    tool_need_memory(rt_space_map(&space->mappings, &mapping, space->stamp, &arena));
}

struct code_space code_copy(struct code_space *space)
{
    space->stamp = 0;
    return *space;
}

static void map_and_tell(struct code_space *space, const struct tool_file *file, uint64_t address)
{
    if (ptxed_settings.verbose) {
        retread_write_text(stdout, file->path);
        printf(": offset=0x%lx size=0x%lx vaddr=0x%lx.\n", file->offset, file->size, address);
    }
    code_map(space, file, address);
}

void code_map_raw(struct code_space *space, const char *file_range_and_base)
{
    char *range = rt_arena_text(&arena, file_range_and_base, strlen(file_range_and_base));
    uint64_t address;

    tool_need_memory(range);
    if (!tool_cut_number(range, &address))
        tool_misuse("--raw '%s': expected FILE[:FROM[-TO]]:BASE", file_range_and_base);
    struct tool_file file = tool_open_range(range);
    map_and_tell(space, &file, address);
}

static bool read_loaded_segment(Elf *elf, size_t index, GElf_Phdr *segment)
{
    return gelf_getphdr(elf, index, segment) && segment->p_type == PT_LOAD;
}

/* `base`, unless NULL, is the address of the lowest segment. Returns whether there was any. */
static bool map_segments(struct code_space *space, const struct tool_file *file, Elf *elf,
                         const uint64_t *base)
{
    uint64_t lowest = UINT64_MAX;
    GElf_Phdr segment;
    size_t count;
    bool any = false;

    if (elf_getphdrnum(elf, &count))
        return false;
    for (size_t i = 0; i < count; i++)
        if (read_loaded_segment(elf, i, &segment))
            lowest = RT_MIN(lowest, segment.p_vaddr);
    for (size_t i = 0; i < count; i++) {
        struct tool_file part = *file;
        if (!read_loaded_segment(elf, i, &segment) || !segment.p_filesz)
            continue;
        if (!tool_narrow(&part, segment.p_offset, segment.p_filesz)) {
            tool_note("%s is cut short: its segment at offset 0x%lx is missing", file->path,
                      segment.p_offset);
            continue;
        }
        map_and_tell(space, &part, base ? segment.p_vaddr - lowest + *base : segment.p_vaddr);
        any = true;
    }
    return any;
}

void code_map_elf(struct code_space *space, const char *file_and_base)
{
    char *path = rt_arena_text(&arena, file_and_base, strlen(file_and_base));
    struct retread_error error;
    struct tool_file file;
    uint64_t base;

    tool_need_memory(path);
    bool has_base = access(path, F_OK) && tool_cut_number(path, &base);
    if (tool_open(path, &file, &error))
        tool_fail("%s", error.message);

    elf_version(EV_CURRENT);
    Elf *elf = elf_memory((char *)file.bytes, file.size);
    bool mapped = map_segments(space, &file, elf, has_base ? &base : NULL);
    elf_end(elf);
    if (!mapped)
        tool_fail("%s is no ELF file with segments to load: for bare code, use --raw FILE:BASE", path);
}

static bool is_region_of(const struct rt_region *region, const struct retread_mapping *mapping)
{
    return region && region->start == mapping->start && region->size == mapping->end - mapping->start &&
           (uintptr_t)region->unit->bytes == mapping->offset;
}

static const struct rt_region *find_region(struct rt_code_source *generic, uint64_t view, uint64_t address,
                                           struct retread_binary **lacking)
{
    struct code_source *source = (struct code_source *)generic;
    const struct retread_mapping *mapping = rt_space_find(source->space->mappings, address);

    (void)view, (void)lacking;
    if (!mapping)
        return NULL;
    uint64_t *known = rt_map_insert(&source->regions, rt_hash_bytes(mapping, sizeof *mapping));
    tool_need_memory(known);
    if (!is_region_of((const struct rt_region *)*known, mapping)) {
        uint64_t size = mapping->end - mapping->start;
        struct rt_region *region = rt_arena_alloc(&arena, sizeof *region);
        struct rt_unit *unit =
            rt_code_add_unit(source->code, (const uint8_t *)mapping->offset, 0, size, NULL);
        tool_need_memory(region && unit);
        *region =
            (struct rt_region){ .start = mapping->start, .size = size, .bias = mapping->start, .unit = unit };
        *known = (uintptr_t)region;
    }
    return (const struct rt_region *)*known;
}

void code_source_init(struct code_source *source)
{
    *source = (struct code_source){ .source.find = find_region, .code = rt_code_create(false) };
    tool_need_memory(source->code);
}
