#include "sframe/container.h"

#include "base/error.h"
#include "image/debug_sections.h"

static enum retread_status fail_damaged(const struct rt_container *container, uint64_t position,
                                        const char *cause, struct retread_error *error)
{
    return rt_sframe_fail_damaged(error, container->sframe.name, position, cause);
}

/* What the file holds of a range. */
static struct rt_sframe_section clip(const struct rt_elf *elf, uint64_t offset, uint64_t size,
                                     uint64_t address)
{
    offset = RT_MIN(offset, elf->size);
    return (struct rt_sframe_section){ elf->bytes + offset, RT_MIN(size, elf->size - offset), address,
                                       offset };
}

/* The section may be empty. A debug file keeps the names of sections that it lacks. */
static bool is_present_as(const struct rt_elf_section *section, const char *name)
{
    return section->header.sh_type != SHT_NOBITS && !strcmp(section->name, name);
}

/* An index, or 0. */
static size_t section_named(const struct rt_elf *elf, const char *name)
{
    RT_EACH (section, &elf->sections)
        if (is_present_as(section, name))
            return section - elf->sections.items;
    return 0;
}

static enum retread_status take_section(const struct rt_container *container, size_t index,
                                        struct rt_sframe_section *section, struct retread_error *error)
{
    if (!index)
        return RETREAD_OK;
    const GElf_Shdr *header = &container->elf.sections.items[index].header;
    *section = clip(&container->elf, header->sh_offset, header->sh_size, header->sh_addr);
    if (section->size < header->sh_size)
        return fail_damaged(container, section->position, "a section reaches past the end of the file",
                            error);
    return RETREAD_OK;
}

static enum retread_status find_sframe_sections(struct rt_container *container, struct retread_error *error)
{
    struct rt_sframe_input *input = &container->sframe;
    uint64_t total = 0;

    for (size_t index = 1; index < container->elf.sections.count; index++) {
        struct rt_sframe_section section;
        if (!is_present_as(&container->elf.sections.items[index], ".sframe"))
            continue;
        RT_TRY(take_section(container, index, &section, error));
        if ((total += section.size) > container->elf.size)
            return fail_damaged(container, section.position, "the .sframe sections overlap", error);
        if (!input->section.size)
            input->section = section;
        else if (!RT_PUSH(&input->later_sections, section))
            return rt_fail_memory(error);
    }
    return RETREAD_OK;
}

bool rt_container_read_debug_frame(struct rt_container *container, const struct rt_elf *holder)
{
    const struct rt_elf_section *section = rt_elf_section(holder, ".debug_frame");
    struct rt_bytes contents;

    free(RT_TAKE(container->debug_cfi_buffer));
    if (!rt_read_debug_section(holder, ".debug_frame", &contents, &container->debug_cfi_buffer))
        return false;
    container->debug_cfi =
        (struct rt_cfi){ container->cfi.machine,
                         container->cfi.big_endian,
                         { contents.start, contents.size, 0, section ? section->header.sh_offset : 0 },
                         .is_debug_frame = true };
    return rt_cfi_prepare_search(&container->debug_cfi);
}

/* Without section headers, only the start of .eh_frame is known. Its last entry marks its end. */
static void use_search_table(struct rt_container *container, const struct rt_sframe_section *header)
{
    uint64_t address = rt_cfi_use_header(&container->cfi, header);
    const struct rt_segment *segment = rt_elf_segment_at_address(&container->elf, address);

    if (address && segment && !container->cfi.frames.bytes) {
        uint64_t skipped = address - segment->address;
        container->cfi.frames =
            clip(&container->elf, segment->offset + skipped, segment->size - skipped, address);
    }
}

static enum retread_status find_segments(struct rt_container *container, struct retread_error *error)
{
    GElf_Phdr header;

    for (int i = 0; gelf_getphdr(container->elf.handle, i, &header); i++) {
        struct rt_sframe_section segment =
            clip(&container->elf, header.p_offset, header.p_filesz, header.p_vaddr);
        if (header.p_type == PT_GNU_EH_FRAME)
            use_search_table(container, &segment);
        if (header.p_type != RT_PT_GNU_SFRAME || !header.p_filesz || container->sframe.section.bytes)
            continue;
        if (segment.size < header.p_filesz)
            return fail_damaged(container, segment.position, "a segment reaches past the end of the file",
                                error);
        container->sframe.section = segment;
    }
    return RETREAD_OK;
}

/* The size of a relocation's field, negated if it holds a distance from itself; 0 for any other. */
static int field_size(uint16_t machine, uint32_t type)
{
    static const struct {
        uint16_t machine, type;
        int size;
    } fields[] = {
        { EM_X86_64, R_X86_64_PC32, -4 },     { EM_X86_64, R_X86_64_PC64, -8 },
        { EM_X86_64, R_X86_64_32, 4 },        { EM_X86_64, R_X86_64_64, 8 },
        { EM_AARCH64, R_AARCH64_PREL32, -4 }, { EM_AARCH64, R_AARCH64_PREL64, -8 },
        { EM_AARCH64, R_AARCH64_ABS64, 8 },   { EM_S390, R_390_PC32, -4 },
        { EM_S390, R_390_PC64, -8 },          { EM_S390, R_390_64, 8 },
    };
    for (size_t i = 0; i < RT_COUNT(fields); i++)
        if (fields[i].machine == machine && fields[i].type == type)
            return fields[i].size;
    return 0;
}

static bool patch_frames(struct rt_container *container, const GElf_Rela *relocation, uint64_t target)
{
    const struct rt_cfi *cfi = &container->cfi;
    int field = field_size(container->elf.header.e_machine, GELF_R_TYPE(relocation->r_info));
    size_t size = abs(field);

    if (relocation->r_offset >= cfi->frames.size || size > cfi->frames.size - relocation->r_offset)
        return false;
    uint64_t value = target - (field < 0 ? cfi->frames.address + relocation->r_offset : 0);
    if (cfi->big_endian && size)
        value = __builtin_bswap64(value) >> (64 - 8 * size);
    memcpy(container->relocated_frames + relocation->r_offset, &value, size);
    return true;
}

static const struct rt_elf_section *relocations_of(const struct rt_elf *elf, size_t index)
{
    RT_EACH (section, &elf->sections)
        if (index && section->bytes && section->header.sh_type == SHT_RELA &&
            section->header.sh_info == index)
            return section;
    return NULL;
}

/* Those of .sframe are taken in order, because `ld -r` has been known to misplace them. */
static enum retread_status relocate_section(struct rt_container *container, size_t index, bool is_sframe,
                                            struct retread_error *error)
{
    const struct rt_elf *elf = &container->elf;
    const struct rt_elf_section *section = relocations_of(elf, index);

    if (!section)
        return RETREAD_OK;
    Elf_Data *relocations = elf_getdata(elf_getscn(elf->handle, section - elf->sections.items), NULL);
    struct rt_elf_symbols symbols = rt_elf_symbols(elf, section->header.sh_link);
    GElf_Rela relocation;

    for (int i = 0; gelf_getrela(relocations, i, &relocation); i++) {
        uint64_t position = section->header.sh_offset + i * sizeof relocation;
        GElf_Sym symbol = { 0 };
        uint32_t home = UINT32_MAX;

        rt_elf_symbol(&symbols, GELF_R_SYM(relocation.r_info), &symbol, &home);
        if (home >= container->section_addresses.count)
            return fail_damaged(container, position, "a relocation names no symbol", error);
        uint64_t target = container->section_addresses.items[home] + symbol.st_value + relocation.r_addend;
        if (is_sframe && !RT_PUSH(&container->function_addresses, target))
            return rt_fail_memory(error);
        if (!is_sframe && !patch_frames(container, &relocation, target))
            return fail_damaged(container, position, "a relocation lies outside .eh_frame", error);
    }
    return RETREAD_OK;
}

static enum retread_status relocate(struct rt_container *container, struct retread_error *error)
{
    struct rt_sframe_section *frames = &container->cfi.frames;
    uint64_t address = 0;

    RT_EACH (section, &container->elf.sections) {
        if (!RT_PUSH(&container->section_addresses, address))
            return rt_fail_memory(error);
        address += section->header.sh_flags & SHF_EXECINSTR ? section->header.sh_size : 0;
    }
    if (frames->size) {
        container->relocated_frames = malloc(frames->size);
        if (!container->relocated_frames)
            return rt_fail_memory(error);
        frames->bytes = memcpy(container->relocated_frames, frames->bytes, frames->size);
    }
    for (size_t index = 1; index < container->elf.sections.count; index++)
        if (is_present_as(&container->elf.sections.items[index], ".sframe"))
            RT_TRY(relocate_section(container, index, true, error));
    container->sframe.is_relocatable = true;
    container->sframe.addresses = container->function_addresses.items;
    container->sframe.address_count = container->function_addresses.count;
    return relocate_section(container, section_named(&container->elf, ".eh_frame"), false, error);
}

static enum retread_status find_tables(struct rt_container *container, struct retread_error *error)
{
    const struct rt_elf *elf = &container->elf;

    container->cfi.machine = rt_sframe_machine_of_elf(elf->header.e_machine);
    container->cfi.big_endian = elf->header.e_ident[EI_DATA] == ELFDATA2MSB;
    if (!container->cfi.machine || elf->header.e_ident[EI_CLASS] != ELFCLASS64)
        return rt_fail(error, RETREAD_ERR_UNSUPPORTED,
                       "%s: SFrame covers only 64-bit code for x86-64, AArch64 and s390x",
                       container->sframe.name);
    RT_TRY(find_sframe_sections(container, error));
    RT_TRY(take_section(container, section_named(elf, ".eh_frame"), &container->cfi.frames, error));
    RT_TRY(find_segments(container, error));
    if (!container->sframe.section.bytes && !container->cfi.frames.bytes && elf->header.e_shoff &&
        !elf->sections.count)
        return fail_damaged(container, elf->size, "the file ends before its section headers do", error);
    container->sframe.is_linked = elf->header.e_type != ET_REL;
    if (!container->sframe.is_linked)
        return relocate(container, error);
    return rt_container_read_debug_frame(container, elf) ? RETREAD_OK : rt_fail_memory(error);
}

enum retread_status rt_container_open(struct rt_container *container, struct retread_section *file,
                                      struct retread_error *error)
{
    *container = (struct rt_container){ .sframe.name = retread_section_name(file) };
    enum retread_status status = rt_elf_open(&container->elf, file, error) ?: find_tables(container, error);
    if (status)
        rt_container_close(container);
    return status;
}

void rt_container_close(struct rt_container *container)
{
    rt_elf_close(&container->elf);
    RT_RELEASE(&container->cfi.places);
    RT_RELEASE(&container->debug_cfi.places);
    RT_RELEASE(&container->sframe.later_sections);
    free(container->debug_cfi_buffer);
    RT_RELEASE(&container->section_addresses);
    RT_RELEASE(&container->function_addresses);
    free(container->relocated_frames);
    *container = (struct rt_container){ 0 };
}
