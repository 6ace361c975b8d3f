#include "sframe/container.h"

#include "base/error.h"

#include <gelf.h>

struct opening {
    struct rt_container *container;
    struct rt_sframe_section file;
    const char *name;
    Elf *elf;
    GElf_Ehdr header;
    size_t sframe_index, frames_index;
    RT_ARRAY(uint64_t) section_addresses;
    struct retread_error *error;
};

/* What the file holds of a range. */
static struct rt_sframe_section clip(const struct opening *opening, uint64_t offset, uint64_t size,
                                     uint64_t address)
{
    offset = RT_MIN(offset, opening->file.size);
    return (struct rt_sframe_section){ opening->file.bytes + offset,
                                       RT_MIN(size, opening->file.size - offset), address, offset };
}

static enum retread_status fail_damaged(const struct opening *opening, uint64_t position, const char *cause)
{
    return rt_sframe_fail_damaged(opening->error, opening->name, position, cause);
}

static enum retread_status take_section(const struct opening *opening, const GElf_Shdr *header,
                                        struct rt_sframe_section *section)
{
    *section = clip(opening, header->sh_offset, header->sh_size, header->sh_addr);
    if (section->size < header->sh_size)
        return fail_damaged(opening, section->position, "a section reaches past the end of the file");
    return RETREAD_OK;
}

static enum retread_status find_sections(struct opening *opening)
{
    struct rt_container *container = opening->container;
    uint64_t next_address = 0;
    size_t names = 0;
    GElf_Shdr header;

    elf_getshdrstrndx(opening->elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(opening->elf, section));) {
        size_t index = elf_ndxscn(section);
        if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS)
            continue;
        const char *name = elf_strptr(opening->elf, names, header.sh_name) ?: "";
        if (!strcmp(name, ".sframe")) {
            opening->sframe_index = index;
            RT_TRY(take_section(opening, &header, &container->sframe.section));
        } else if (!strcmp(name, ".eh_frame")) {
            opening->frames_index = index;
            RT_TRY(take_section(opening, &header, &container->cfi.frames));
        } else if (header.sh_flags & SHF_EXECINSTR && opening->header.e_type == ET_REL) {
            if (!RT_EXTEND(&opening->section_addresses, index + 1))
                return rt_fail_memory(opening->error);
            opening->section_addresses.items[index] = next_address;
            next_address += header.sh_size;
        }
    }
    return RETREAD_OK;
}

/* A file without section headers says only where .eh_frame starts. Its last entry marks its end. */
static void find_frames_by_address(struct opening *opening, size_t segment_count, uint64_t address)
{
    GElf_Phdr header;

    for (size_t i = 0; i < segment_count && gelf_getphdr(opening->elf, i, &header); i++) {
        uint64_t skipped = address - header.p_vaddr;
        if (header.p_type == PT_LOAD && skipped < header.p_filesz)
            opening->container->cfi.frames =
                clip(opening, header.p_offset + skipped, header.p_filesz - skipped, address);
    }
}

static enum retread_status find_segments(struct opening *opening)
{
    struct rt_container *container = opening->container;
    uint64_t frames_address = 0;
    size_t count = 0;
    GElf_Phdr header;

    elf_getphdrnum(opening->elf, &count);
    for (size_t i = 0; i < count && gelf_getphdr(opening->elf, i, &header); i++) {
        struct rt_sframe_section segment = clip(opening, header.p_offset, header.p_filesz, header.p_vaddr);
        if (header.p_type == PT_LOAD && header.p_flags & PF_X && !RT_PUSH(&container->code, segment))
            return rt_fail_memory(opening->error);
        if (header.p_type == RT_PT_GNU_SFRAME && header.p_filesz && !container->sframe.section.bytes) {
            if (segment.size < header.p_filesz)
                return fail_damaged(opening, segment.position, "a segment reaches past the end of the file");
            container->sframe.section = segment;
        }
        if (header.p_type == PT_GNU_EH_FRAME)
            frames_address = rt_cfi_use_header(&container->cfi, &segment);
    }
    if (frames_address && !container->cfi.frames.bytes)
        find_frames_by_address(opening, count, frames_address);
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

static bool patch_frames(const struct opening *opening, const GElf_Rela *relocation, uint64_t target)
{
    const struct rt_cfi *cfi = &opening->container->cfi;
    int field = field_size(opening->header.e_machine, GELF_R_TYPE(relocation->r_info));
    size_t size = abs(field);

    if (relocation->r_offset > cfi->frames.size || size > cfi->frames.size - relocation->r_offset)
        return false;
    uint64_t value = target - (field < 0 ? cfi->frames.address + relocation->r_offset : 0);
    if (cfi->big_endian && size)
        value = __builtin_bswap64(value) >> (64 - 8 * size);
    memcpy(opening->container->relocated_frames + relocation->r_offset, &value, size);
    return true;
}

/* Those of .sframe are taken in order, because `ld -r` has been known to misplace them. */
static enum retread_status apply_relocations(struct opening *opening, Elf_Scn *section,
                                             const GElf_Shdr *header)
{
    Elf_Data *relocations = elf_getdata(section, NULL);
    Elf_Data *symbols = elf_getdata(elf_getscn(opening->elf, header->sh_link), NULL);
    GElf_Rela relocation;
    GElf_Sym symbol;

    for (int i = 0; gelf_getrela(relocations, i, &relocation); i++) {
        uint64_t position = header->sh_offset + i * sizeof relocation;
        if (!gelf_getsym(symbols, GELF_R_SYM(relocation.r_info), &symbol))
            return fail_damaged(opening, position, "a relocation names no symbol");
        uint64_t target = symbol.st_value + relocation.r_addend;
        if (symbol.st_shndx < opening->section_addresses.count)
            target += opening->section_addresses.items[symbol.st_shndx];

        if (header->sh_info == opening->sframe_index) {
            if (!RT_PUSH(&opening->container->function_addresses, target))
                return rt_fail_memory(opening->error);
        } else if (!patch_frames(opening, &relocation, target)) {
            return fail_damaged(opening, position, "a relocation lies outside .eh_frame");
        }
    }
    return RETREAD_OK;
}

static enum retread_status relocate(struct opening *opening)
{
    struct rt_container *container = opening->container;
    struct rt_sframe_section *frames = &container->cfi.frames;
    size_t targets[] = { opening->sframe_index, opening->frames_index };
    GElf_Shdr header;

    if (frames->size) {
        container->relocated_frames = malloc(frames->size);
        if (!container->relocated_frames)
            return rt_fail_memory(opening->error);
        frames->bytes = memcpy(container->relocated_frames, frames->bytes, frames->size);
    }
    for (size_t i = 0; i < RT_COUNT(targets); i++) {
        Elf_Scn *section = NULL;
        while (
            (section = elf_nextscn(opening->elf, section)) &&
            !(gelf_getshdr(section, &header) && header.sh_type == SHT_RELA && header.sh_info == targets[i]))
            continue;
        if (section && targets[i])
            RT_TRY(apply_relocations(opening, section, &header));
    }
    container->sframe.is_relocatable = true;
    container->sframe.addresses = container->function_addresses.items;
    container->sframe.address_count = container->function_addresses.count;
    return RETREAD_OK;
}

static enum retread_status read_container(struct opening *opening)
{
    struct rt_container *container = opening->container;
    const GElf_Ehdr *header = &opening->header;

    if (!opening->elf || !gelf_getehdr(opening->elf, &opening->header))
        return rt_fail_at(opening->error, RETREAD_ERR_FORMAT, 0,
                          "%s: not an ELF file, or one that is cut short", opening->name);
    container->cfi.machine = rt_sframe_machine_of_elf(header->e_machine);
    container->cfi.big_endian = header->e_ident[EI_DATA] == ELFDATA2MSB;
    if (!container->cfi.machine || header->e_ident[EI_CLASS] != ELFCLASS64)
        return rt_fail(opening->error, RETREAD_ERR_UNSUPPORTED,
                       "%s: SFrame covers only 64-bit code for x86-64, AArch64 and s390x", opening->name);
    RT_TRY(find_sections(opening));
    RT_TRY(find_segments(opening));
    if (!container->sframe.section.bytes && !container->cfi.frames.bytes &&
        header->e_shoff >= opening->file.size)
        return fail_damaged(opening, opening->file.size, "the file ends before its section headers");
    container->sframe.is_linked = header->e_type != ET_REL;
    return container->sframe.is_linked ? RETREAD_OK : relocate(opening);
}

enum retread_status rt_container_open(struct rt_container *container, const uint8_t *bytes, size_t size,
                                      const char *name, struct retread_error *error)
{
    struct opening opening = { container, { bytes, size }, name, .error = error };

    *container = (struct rt_container){ .sframe.name = name };
    elf_version(EV_CURRENT);
    opening.elf = elf_memory((char *)bytes, size);
    enum retread_status status = read_container(&opening);
    elf_end(opening.elf);
    RT_RELEASE(&opening.section_addresses);
    return status;
}

void rt_container_release(struct rt_container *container)
{
    RT_RELEASE(&container->code);
    RT_RELEASE(&container->cfi.places);
    RT_RELEASE(&container->function_addresses);
    free(RT_TAKE(container->relocated_frames));
}
