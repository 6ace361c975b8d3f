/* A stub jumps through a slot of the GOT, and the relocation of that slot says to which function. */
#include "base/map.h"
#include "base/reader.h"
#include "image/symbols.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

enum { SHORT_STUB = 8, LONG_STUB = 16, LAZY_RETPOLINE_STUB = 32, LONGEST_NAME = 4096 };

struct stub {
    uint64_t offset, size;
    uint64_t slot; /* its address */
};

struct plt {
    const struct rt_elf *elf;
    struct rt_symbols *symbols;
    struct rt_arena *names;
    uint64_t got; /* what %ebx holds in 32-bit position-independent code */
    RT_ARRAY(struct stub) stubs;
    struct rt_map stub_of_slot;    /* to an index + 1, or to 0 once it has its name */
    struct rt_map ifunc_of_offset; /* to an index + 1 among the symbols */
    size_t unnamed;
};

static bool skip(struct rt_reader *code, const char *bytes)
{
    size_t size = strlen(bytes);
    bool matches = size <= rt_reader_left(code) && memcmp(code->bytes + code->position, bytes, size) == 0;
    code->position += matches ? size : 0;
    return matches;
}

static bool decode_stub(const struct plt *plt, const struct rt_elf_section *section, uint64_t start,
                        struct stub *stub)
{
    struct rt_reader code = rt_reader_of(section->bytes, section->header.sh_size);
    bool is_64_bit = plt->elf->header.e_machine == EM_X86_64;

    code.position = start;
    skip(&code, is_64_bit ? "\xf3\x0f\x1e\xfa" : "\xf3\x0f\x1e\xfb"); /* endbr */
    if (skip(&code, "\x41\xbb"))                                      /* mov $index, %r11d */
        rt_read_bytes(&code, 4);
    skip(&code, "\xf2"); /* bnd */
    bool through_ebx = !is_64_bit && skip(&code, "\xff\xa3");
    bool is_retpoline = is_64_bit && skip(&code, "\x4c\x8b\x1d"); /* mov slot(%rip), %r11 */
    if (!through_ebx && !is_retpoline && !skip(&code, "\xff\x25"))
        return false;
    uint64_t displacement = rt_read_signed(&code, 4);
    stub->slot = is_64_bit ? section->header.sh_addr + code.position + displacement
                           : (uint32_t)((through_ebx ? plt->got : 0) + displacement);

    bool padded = skip(&code, "\x66\x90") || skip(&code, "\x90");
    stub->offset = section->header.sh_offset + start;
    stub->size = padded && code.position - start == SHORT_STUB ? SHORT_STUB : LONG_STUB;
    if (is_retpoline && skip(&code, "\xe8"))
        stub->size = LAZY_RETPOLINE_STUB;
    return !code.failed && stub->size <= code.size - start;
}

static bool find_stubs(struct plt *plt, const struct rt_elf_section *section)
{
    const GElf_Shdr *header = &section->header;
    struct stub stub;

    /* The header, and the parts that only lazy binding runs, go by the section's name. */
    if (!decode_stub(plt, section, 0, &stub) &&
        !rt_symbols_add(plt->symbols, section->name, header->sh_offset, header->sh_size, RETREAD_SYMBOL_PLT))
        return false;
    for (uint64_t start = 0; start < header->sh_size;) {
        if (!decode_stub(plt, section, start, &stub)) {
            start += LONG_STUB;
            continue;
        }
        uint64_t *number = rt_map_insert(&plt->stub_of_slot, stub.slot);
        if (!number || !RT_PUSH(&plt->stubs, stub))
            return false;
        plt->unnamed += !*number;
        *number = plt->stubs.count;
        start += stub.size;
    }
    return true;
}

static bool index_ifuncs(struct plt *plt)
{
    const struct retread_symbol *all = plt->symbols->functions.items;
    RT_EACH (symbol, &plt->symbols->functions) {
        if (!(symbol->flags & RETREAD_SYMBOL_IFUNC))
            continue;
        uint64_t *number = rt_map_insert(&plt->ifunc_of_offset, symbol->offset);
        if (!number)
            return false;
        if (!*number || rt_symbol_is_better(symbol, &all[*number - 1]))
            *number = symbol - all + 1;
    }
    return true;
}

static const char *ifunc_name(const struct plt *plt, uint64_t address)
{
    const struct rt_segment *segment = rt_elf_segment_at_address(plt->elf, address);
    const uint64_t *number =
        segment ? rt_map_find(&plt->ifunc_of_offset, segment->offset + (address - segment->address)) : NULL;
    return number ? plt->symbols->functions.items[*number - 1].linker_name : NULL;
}

/* A relocation without an addend keeps it in the slot. */
static uint64_t read_slot(const struct rt_elf *elf, uint64_t address)
{
    const struct rt_segment *segment = rt_elf_segment_at_address(elf, address);
    struct rt_reader reader = rt_reader_of(elf->bytes, elf->size);
    if (!segment)
        return 0;
    rt_reader_seek(&reader, segment->offset + (address - segment->address));
    return rt_read_u32(&reader);
}

static bool name_stub(struct plt *plt, const struct stub *stub, const struct rt_elf_symbols *table,
                      const GElf_Rela *relocation)
{
    char unknown[sizeof "*ABS*+0x" + 16];
    GElf_Sym symbol;
    uint32_t section;
    const char *target = rt_elf_symbol(table, GELF_R_SYM(relocation->r_info), &symbol, &section);
    if (!target)
        target = ifunc_name(plt, relocation->r_addend);
    if (!target) {
        snprintf(unknown, sizeof unknown, "*ABS*+0x%" PRIx64, relocation->r_addend);
        target = unknown;
    }

    size_t length = strnlen(target, LONGEST_NAME);
    char *name = rt_arena_alloc(plt->names, length + sizeof "@plt");
    if (!name)
        return false;
    memcpy(mempcpy(name, target, length), "@plt", sizeof "@plt");
    return rt_symbols_add(plt->symbols, name, stub->offset, stub->size, RETREAD_SYMBOL_PLT);
}

static bool read_relocation(Elf_Data *data, size_t index, GElf_Rela *relocation)
{
    GElf_Rel plain;
    if (data->d_type == ELF_T_RELA)
        return gelf_getrela(data, index, relocation);
    if (!gelf_getrel(data, index, &plain))
        return false;
    *relocation = (GElf_Rela){ plain.r_offset, plain.r_info };
    return true;
}

static bool name_stubs(struct plt *plt, const char *section_name)
{
    const struct rt_elf *elf = plt->elf;
    const struct rt_elf_section *section = plt->unnamed ? rt_elf_section(elf, section_name) : NULL;
    Elf_Data *data =
        section ? elf_getdata(elf_getscn(elf->handle, section - elf->sections.items), NULL) : NULL;
    if (!data || (data->d_type != ELF_T_RELA && data->d_type != ELF_T_REL))
        return true;
    struct rt_elf_symbols table = rt_elf_symbols(elf, section->header.sh_link);
    size_t count = data->d_size / gelf_fsize(elf->handle, data->d_type, 1, EV_CURRENT);

    /* Backwards, because linkers put the many relative relocations first. */
    for (size_t i = RT_MIN(count, (size_t)INT_MAX); i-- && plt->unnamed;) {
        GElf_Rela relocation;
        uint64_t *number = read_relocation(data, i, &relocation)
                               ? rt_map_find(&plt->stub_of_slot, relocation.r_offset)
                               : NULL;
        if (!number || !*number)
            continue;
        if (data->d_type == ELF_T_REL)
            relocation.r_addend = read_slot(elf, relocation.r_offset);
        if (!name_stub(plt, &plt->stubs.items[*number - 1], &table, &relocation))
            return false;
        *number = 0;
        plt->unnamed--;
    }
    return true;
}

bool rt_gather_plt_stubs(const struct rt_elf *elf, struct rt_symbols *symbols, struct rt_arena *names)
{
    static const char *const stub_sections[] = { ".plt", ".plt.sec", ".plt.got", ".plt.bnd", ".iplt" };
    static const char *const relocation_sections[] = { ".rela.plt", ".rel.plt", ".rela.iplt", ".rela.dyn",
                                                       ".rel.dyn" };
    const struct rt_elf_section *got = rt_elf_section(elf, ".got.plt") ?: rt_elf_section(elf, ".got");
    struct plt plt = { elf, symbols, names, .got = got ? got->header.sh_addr : 0 };

    bool fits = index_ifuncs(&plt);
    for (size_t i = 0; fits && i < RT_COUNT(stub_sections); i++) {
        const struct rt_elf_section *section = rt_elf_section(elf, stub_sections[i]);
        fits = !section || find_stubs(&plt, section);
    }
    for (size_t i = 0; fits && i < RT_COUNT(relocation_sections); i++)
        fits = name_stubs(&plt, relocation_sections[i]);

    RT_RELEASE(&plt.stubs);
    rt_map_release(&plt.stub_of_slot);
    rt_map_release(&plt.ifunc_of_offset);
    return fits;
}
