#include "base/error.h"
#include "base/reader.h"
#include "image/debug_sections.h"
#include "image/go_table.h"
#include "image/symbols.h"

static uint32_t flags_of(const GElf_Sym *symbol)
{
    unsigned type = GELF_ST_TYPE(symbol->st_info), binding = GELF_ST_BIND(symbol->st_info);
    return (type == STT_GNU_IFUNC ? RETREAD_SYMBOL_IFUNC : 0) | (type == STT_NOTYPE ? RT_SYMBOL_LABEL : 0) |
           (binding == STB_LOCAL ? RT_SYMBOL_LOCAL : 0) | (binding == STB_WEAK ? RT_SYMBOL_WEAK : 0) |
           (symbol->st_size ? 0 : RT_SYMBOL_UNSIZED);
}

static bool names_code(const GElf_Sym *symbol, const char *name, const GElf_Shdr *section)
{
    switch (GELF_ST_TYPE(symbol->st_info)) {
    case STT_FUNC:
    case STT_GNU_IFUNC: return true;
    case STT_NOTYPE: return (section->sh_flags & SHF_EXECINSTR) && *name && strncmp(name, ".L", 2) != 0;
    default: return false;
    }
}

/* 0 if there is none. */
static size_t section_of_type(const struct rt_elf *elf, uint32_t type)
{
    RT_EACH (section, &elf->sections)
        if (section->header.sh_type == type && section->bytes)
            return section - elf->sections.items;
    return 0;
}

/* The version of each symbol of the table; empty if it has none. */
static struct rt_reader versions_of(const struct rt_elf *elf, size_t table_section)
{
    size_t index = section_of_type(elf, SHT_GNU_versym);
    const struct rt_elf_section *section = index ? &elf->sections.items[index] : NULL;
    bool applies = section && section->header.sh_link == table_section;
    struct rt_reader versions =
        rt_reader_of(applies ? section->bytes : NULL, applies ? section->header.sh_size : 0);

    versions.big_endian = elf->header.e_ident[EI_DATA] == ELFDATA2MSB;
    return versions;
}

static bool is_old_version(struct rt_reader versions, size_t symbol)
{
    enum { VERSION_HIDDEN = 0x8000 };
    return rt_reader_seek(&versions, symbol * sizeof(uint16_t)) && rt_read_u16(&versions) & VERSION_HIDDEN;
}

/* The table is in `holder`, which is `code` or its debug file. Only `code` has the true file offsets. */
static bool gather_table(const struct rt_elf *code, const struct rt_elf *holder, size_t table_section,
                         struct rt_symbols *symbols)
{
    struct rt_elf_symbols table = rt_elf_symbols(holder, table_section);
    struct rt_reader versions = versions_of(holder, table_section);
    uint32_t source = 0;

    if (!RT_RESERVE(&symbols->functions, symbols->functions.count + table.count))
        return false;

    for (size_t i = 1; i < table.count; i++) {
        GElf_Sym symbol = { 0 };
        uint32_t index;
        const char *name = rt_elf_symbol(&table, i, &symbol, &index);
        /* An object file's local symbols follow the one that names its source. */
        if (GELF_ST_TYPE(symbol.st_info) == STT_FILE) {
            if (!RT_PUSH(&symbols->sources, name ?: ""))
                return false;
            source = symbols->sources.count;
        }
        if (!name || !index || index >= holder->sections.count)
            continue;
        const GElf_Shdr *section = &holder->sections.items[index].header;
        uint64_t within = symbol.st_value - section->sh_addr;
        if (!names_code(&symbol, name, section) || within >= section->sh_size)
            continue;

        uint64_t size = symbol.st_size ? symbol.st_size : section->sh_size - within;
        struct rt_segment whole_section = { section->sh_addr, section->sh_offset, section->sh_size };
        const struct rt_segment *segment = code->header.e_type == ET_REL && code == holder
                                               ? &whole_section
                                               : rt_elf_segment_at_address(code, symbol.st_value);
        if (!segment)
            continue;
        within = symbol.st_value - segment->address;
        uint32_t flags = flags_of(&symbol) | (is_old_version(versions, i) ? RT_SYMBOL_OLD_VERSION : 0);
        symbols->functions.items[symbols->functions.count++] =
            (struct retread_symbol){ segment->offset + within, RT_MIN(size, segment->size - within), name,
                                     flags & RT_SYMBOL_LOCAL ? source : 0, flags };
    }
    return true;
}

/* Some distributions keep the symbols that .dynsym lacks in a compressed ELF file within the binary. */
static bool gather_mini_debug_table(struct retread_binary *binary, struct rt_symbols *symbols)
{
    struct rt_elf *holder = &binary->mini_debug_elf;
    struct retread_section *file;
    struct rt_bytes contents;
    void *buffer;
    bool fits = rt_read_mini_debug_file(&binary->elf, &contents, &buffer);

    if (!fits || !contents.size ||
        retread_section_open_memory(buffer, contents.size, free, binary->path, &file, NULL)) {
        free(buffer);
        return fits && !contents.size;
    }
    enum retread_status status = rt_elf_open(holder, file, NULL);
    retread_section_release(file);
    if (status != RETREAD_OK)
        return status != RETREAD_ERR_MEMORY;
    return gather_table(&binary->elf, holder, section_of_type(holder, SHT_SYMTAB), symbols);
}

/* Without section headers, the symbols that the dynamic loader uses are all that is left. */
static bool gather_exported(const struct rt_elf *code, struct rt_symbols *symbols)
{
    struct rt_elf_symbols table = rt_elf_dynamic_symbols(code);

    for (size_t i = 1; i < table.count; i++) {
        GElf_Sym symbol;
        uint32_t section;
        const char *name = rt_elf_symbol(&table, i, &symbol, &section);
        const struct rt_segment *segment =
            name && section ? rt_elf_segment_at_address(code, symbol.st_value) : NULL;
        if (!segment || !segment->executable || !symbol.st_size ||
            !names_code(&symbol, name, &(GElf_Shdr){ 0 }))
            continue;
        uint64_t within = symbol.st_value - segment->address;
        if (!rt_symbols_add(symbols, name, segment->offset + within,
                            RT_MIN(symbol.st_size, segment->size - within), flags_of(&symbol)))
            return false;
    }
    return true;
}

enum retread_status rt_gather_elf_symbols(struct retread_binary *binary, struct rt_symbols *symbols,
                                          struct retread_error *error)
{
    const struct rt_elf *code, *debug;
    struct retread_section *file;

    RT_TRY(retread_binary_section(binary, &file, error));
    enum retread_status status = rt_binary_elf(binary, &code, error);
    if (status != RETREAD_OK)
        return status == RETREAD_ERR_FORMAT ? RETREAD_OK : status;

    bool fits = gather_table(code, code, section_of_type(code, SHT_SYMTAB), symbols);
    if (!symbols->functions.count && rt_binary_debug_elf(binary, &debug, NULL) == RETREAD_OK)
        fits = fits && gather_table(code, debug, section_of_type(debug, SHT_SYMTAB), symbols);
    if (!symbols->functions.count)
        fits = fits && gather_mini_debug_table(binary, symbols);
    if (!symbols->functions.count)
        fits = fits && rt_gather_go_symbols(code, symbols);
    if (!code->sections.count)
        fits = fits && gather_exported(code, symbols);
    fits = fits && gather_table(code, code, section_of_type(code, SHT_DYNSYM), symbols) &&
           rt_gather_plt_stubs(code, symbols, &binary->arena);
    return fits ? RETREAD_OK : rt_fail_memory(error);
}
