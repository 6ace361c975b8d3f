#include "image/elf.h"

#include "base/error.h"
#include "base/reader.h"

#include <elfutils/libdwelf.h>
#include <limits.h>
#include <pthread.h>

enum { MOST_SEGMENTS = 4096 };

static void start_libelf(void)
{
    elf_version(EV_CURRENT);
}

static enum retread_status read_segments(struct rt_elf *elf, struct retread_error *error)
{
    GElf_Phdr header;
    for (int i = 0; gelf_getphdr(elf->handle, i, &header); i++) {
        if (header.p_type != PT_LOAD)
            continue;
        if (elf->segments.count == MOST_SEGMENTS)
            return rt_fail(error, RETREAD_ERR_LIMIT, "%s has more than %d load segments",
                           retread_section_name(elf->file), MOST_SEGMENTS);
        uint64_t in_file = elf->size - RT_MIN(header.p_offset, elf->size);
        uint64_t size = RT_MIN(RT_MIN(header.p_filesz, in_file), UINT64_MAX - header.p_vaddr);
        struct rt_segment segment = { header.p_vaddr, header.p_offset, size, header.p_flags & PF_X };
        if (!RT_PUSH(&elf->segments, segment))
            return rt_fail_memory(error);
    }
    return RETREAD_OK;
}

/* A string table's bytes, if its last string is terminated. Then so is every other. */
static const char *strings_of(const struct rt_elf *elf, size_t index, size_t *size)
{
    const struct rt_elf_section *section = index < elf->sections.count ? &elf->sections.items[index] : NULL;
    bool sound = section && section->bytes && section->bytes[section->header.sh_size - 1] == '\0';
    *size = sound ? section->header.sh_size : 0;
    return sound ? (const char *)section->bytes : NULL;
}

static enum retread_status read_sections(struct rt_elf *elf, struct retread_error *error)
{
    size_t count, names_index, names_size;
    if (elf_getshdrnum(elf->handle, &count) || elf_getshdrstrndx(elf->handle, &names_index))
        return RETREAD_OK;
    if (!RT_EXTEND(&elf->sections, count))
        return rt_fail_memory(error);

    for (size_t i = 1; i < count; i++) {
        struct rt_elf_section *section = &elf->sections.items[i];
        GElf_Shdr *header = gelf_getshdr(elf_getscn(elf->handle, i), &section->header);
        if (header && header->sh_type != SHT_NOBITS && header->sh_size && header->sh_offset < elf->size &&
            header->sh_size <= elf->size - header->sh_offset)
            section->bytes = elf->bytes + header->sh_offset;
    }
    const char *names = strings_of(elf, names_index, &names_size);
    RT_EACH (section, &elf->sections)
        section->name = section->header.sh_name < names_size ? names + section->header.sh_name : "";
    return RETREAD_OK;
}

static enum retread_status read_headers(struct rt_elf *elf, struct retread_error *error)
{
    static pthread_once_t started = PTHREAD_ONCE_INIT;
    const char *name = retread_section_name(elf->file);

    if (elf->size < SELFMAG || memcmp(elf->bytes, ELFMAG, SELFMAG) != 0)
        return rt_fail(error, RETREAD_ERR_FORMAT, "%s is not an ELF file", name);
    pthread_once(&started, start_libelf);
    elf->handle = elf_memory((char *)elf->bytes, elf->size);
    if (!elf->handle || !gelf_getehdr(elf->handle, &elf->header))
        return rt_fail(error, RETREAD_ERR_FORMAT, "%s has a damaged ELF header: %s", name, elf_errmsg(-1));
    RT_TRY(read_segments(elf, error));
    RT_TRY(read_sections(elf, error));

    const void *id;
    ssize_t id_size = dwelf_elf_gnu_build_id(elf->handle, &id);
    if (id_size > 0)
        elf->build_id = rt_build_id_of(id, id_size);
    return RETREAD_OK;
}

enum retread_status rt_elf_open(struct rt_elf *elf, struct retread_section *file, struct retread_error *error)
{
    *elf = (struct rt_elf){ 0 };
    RT_TRY(retread_section_map(file, &elf->bytes, &elf->size, error));
    elf->file = retread_section_retain(file);
    enum retread_status status = read_headers(elf, error);
    if (status != RETREAD_OK)
        rt_elf_close(elf);
    return status;
}

void rt_elf_close(struct rt_elf *elf)
{
    if (!elf->file)
        return;
    elf_end(elf->handle);
    RT_RELEASE(&elf->segments);
    RT_RELEASE(&elf->sections);
    retread_section_unmap(elf->file, NULL);
    retread_section_release(elf->file);
    *elf = (struct rt_elf){ 0 };
}

const struct rt_elf_section *rt_elf_section(const struct rt_elf *elf, const char *name)
{
    RT_EACH (section, &elf->sections)
        if (section->bytes && strcmp(section->name, name) == 0)
            return section;
    return NULL;
}

const struct rt_segment *rt_elf_segment_at_offset(const struct rt_elf *elf, uint64_t offset)
{
    RT_EACH (segment, &elf->segments)
        if (offset - segment->offset < segment->size)
            return segment;
    return NULL;
}

const struct rt_segment *rt_elf_segment_at_address(const struct rt_elf *elf, uint64_t address)
{
    RT_EACH (segment, &elf->segments)
        if (address - segment->address < segment->size)
            return segment;
    return NULL;
}

uint64_t rt_elf_first_code_address(const struct rt_elf *elf)
{
    uint64_t first = UINT64_MAX;

    RT_EACH (section, &elf->sections)
        if (section->header.sh_flags & SHF_EXECINSTR)
            first = RT_MIN(first, section->header.sh_addr);
    return first == UINT64_MAX ? 0 : first;
}

struct rt_elf_symbols rt_elf_symbols(const struct rt_elf *elf, size_t section)
{
    struct rt_elf_symbols table = { 0 };
    if (section >= elf->sections.count || !elf->sections.items[section].bytes)
        return table;
    const GElf_Shdr *header = &elf->sections.items[section].header;
    table.strings = strings_of(elf, header->sh_link, &table.strings_size);
    table.entries = elf_getdata(elf_getscn(elf->handle, section), NULL);
    if (table.strings && table.entries && table.entries->d_type == ELF_T_SYM)
        table.count = RT_MIN(table.entries->d_size / gelf_fsize(elf->handle, ELF_T_SYM, 1, EV_CURRENT),
                             (size_t)INT_MAX);
    RT_EACH (other, &elf->sections)
        if (other->header.sh_type == SHT_SYMTAB_SHNDX && other->header.sh_link == section)
            table.large_indexes = elf_getdata(elf_getscn(elf->handle, other - elf->sections.items), NULL);
    return table;
}

/* From an address to the end of its segment. */
static struct rt_reader loaded_bytes(const struct rt_elf *elf, uint64_t address)
{
    const struct rt_segment *segment = address ? rt_elf_segment_at_address(elf, address) : NULL;
    uint64_t within = segment ? address - segment->address : 0;

    return (struct rt_reader){ segment ? elf->bytes + segment->offset + within : NULL,
                               segment ? segment->size - within : 0, 0,
                               elf->header.e_ident[EI_DATA] == ELFDATA2MSB };
}

/* 0 if there is no such entry. */
static uint64_t dynamic_value(const struct rt_elf *elf, uint64_t tag)
{
    size_t word = gelf_fsize(elf->handle, ELF_T_ADDR, 1, EV_CURRENT);
    struct rt_reader entries = { 0 };
    GElf_Phdr header;

    for (int i = 0; !entries.bytes && gelf_getphdr(elf->handle, i, &header); i++)
        if (header.p_type == PT_DYNAMIC)
            entries = loaded_bytes(elf, header.p_vaddr);
    for (uint64_t found; (found = rt_read_unsigned(&entries, word));) {
        uint64_t value = rt_read_unsigned(&entries, word);
        if (found == tag)
            return value;
    }
    return 0;
}

/* Only a hash table says how many symbols there are. In GNU's, the last one ends the chain that starts last.
 */
static uint64_t dynamic_symbol_count(const struct rt_elf *elf)
{
    struct rt_reader table = loaded_bytes(elf, dynamic_value(elf, DT_HASH));

    if (rt_read_bytes(&table, sizeof(uint32_t)))
        return rt_read_u32(&table);
    table = loaded_bytes(elf, dynamic_value(elf, DT_GNU_HASH));
    uint64_t buckets = rt_read_u32(&table), first_hashed = rt_read_u32(&table),
             filter_words = rt_read_u32(&table);
    uint64_t last = 0;
    rt_read_bytes(&table,
                  sizeof(uint32_t) + filter_words * gelf_fsize(elf->handle, ELF_T_ADDR, 1, EV_CURRENT));
    while (buckets-- && !table.failed) {
        uint64_t start = rt_read_u32(&table);
        last = RT_MAX(last, start);
    }
    if (last < first_hashed)
        return 0;
    rt_read_bytes(&table, (last - first_hashed) * sizeof(uint32_t));
    while (!(rt_read_u32(&table) & 1) && !table.failed)
        last++;
    return table.failed ? 0 : last + 1;
}

struct rt_elf_symbols rt_elf_dynamic_symbols(const struct rt_elf *elf)
{
    struct rt_reader entries = loaded_bytes(elf, dynamic_value(elf, DT_SYMTAB));
    struct rt_reader strings = loaded_bytes(elf, dynamic_value(elf, DT_STRTAB));
    size_t entry_size = gelf_fsize(elf->handle, ELF_T_SYM, 1, EV_CURRENT);
    uint64_t count = dynamic_symbol_count(elf), size = dynamic_value(elf, DT_STRSZ);

    if (!count || count > RT_MIN(entries.size / entry_size, (size_t)INT_MAX) || !size ||
        size > strings.size || strings.bytes[size - 1])
        return (struct rt_elf_symbols){ 0 };
    Elf_Data *data =
        elf_getdata_rawchunk(elf->handle, entries.bytes - elf->bytes, count * entry_size, ELF_T_SYM);
    return (struct rt_elf_symbols){ data, NULL, data ? count : 0, (const char *)strings.bytes, size };
}

const char *rt_elf_symbol(const struct rt_elf_symbols *table, size_t index, GElf_Sym *symbol,
                          uint32_t *section)
{
    if (index >= table->count ||
        !gelf_getsymshndx(table->entries, table->large_indexes, index, symbol, section))
        return NULL;
    if (symbol->st_shndx != SHN_XINDEX)
        *section = symbol->st_shndx < SHN_LORESERVE ? symbol->st_shndx : 0;
    return symbol->st_name && symbol->st_name < table->strings_size ? table->strings + symbol->st_name : NULL;
}
