#include "symbolize/unwind_info.h"

#include <dwarf.h>

static struct rt_sframe_section section_named(const struct rt_elf *elf, const char *name)
{
    const struct rt_elf_section *section = rt_elf_section(elf, name);
    return section ? (struct rt_sframe_section){ section->bytes, section->header.sh_size,
                                                 section->header.sh_addr }
                   : (struct rt_sframe_section){ 0 };
}

bool rt_unwind_info_open(struct rt_unwind_info *info, const struct rt_elf *elf)
{
    struct rt_sframe_section header = section_named(elf, ".eh_frame_hdr");

    info->elf = elf;
    info->cfi.frames = section_named(elf, ".eh_frame");
    rt_cfi_use_header(&info->cfi, &header);
    return rt_cfi_prepare_search(&info->cfi);
}

void rt_unwind_info_release(struct rt_unwind_info *info)
{
    RT_RELEASE(&info->cfi.places);
}

/* 0 for a field that is left out or null. `address` is that of the reader's first byte. */
static uint64_t read_pointer(const struct rt_unwind_info *info, struct rt_reader *reader, uint8_t encoding,
                             uint64_t address)
{
    uint64_t place = address + reader->position;

    if (encoding == DW_EH_PE_omit)
        return 0;
    if (encoding == DW_EH_PE_absptr && info->elf->header.e_ident[EI_CLASS] == ELFCLASS32)
        encoding = DW_EH_PE_udata4;
    uint64_t value = rt_cfi_read_pointer(reader, encoding, address);
    return reader->failed || (encoding & DW_EH_PE_pcrel && value == place) ? 0 : value;
}

bool rt_unwind_info_range(const struct rt_unwind_info *info, uint64_t address, struct rt_unwind_range *range)
{
    const struct rt_cfi *cfi = &info->cfi;
    struct rt_cfi_function function;
    struct rt_cfi_problem problem;

    if (!rt_cfi_find_function(cfi, address, &function, &problem)) {
        range->end = rt_cfi_next_address(cfi, address);
        return false;
    }
    struct rt_reader data = rt_cfi_reader(cfi, function.augmentation, function.program);
    struct rt_reader rules = rt_cfi_reader(cfi, function.program, function.end);
    uint8_t first_rule = rt_read_u8(&rules);

    range->start = function.address;
    range->end = function.address + function.size;
    range->call_sites = read_pointer(info, &data, function.call_sites_encoding, cfi->frames.address);
    range->continues = first_rule == DW_CFA_def_cfa || first_rule == DW_CFA_def_cfa_offset;
    return true;
}

bool rt_unwind_info_lands(const struct rt_unwind_info *info, const struct rt_unwind_range *range,
                          uint64_t call, uint64_t pad)
{
    const struct rt_elf *elf = info->elf;

    if (!range->call_sites || (call != RT_ANY_CALL && (call < range->start || call >= range->end)))
        return false;
    const struct rt_segment *segment = rt_elf_segment_at_address(elf, range->call_sites);
    if (!segment || segment->offset > elf->size)
        return false;

    struct rt_reader table =
        rt_reader_of(elf->bytes + segment->offset, RT_MIN(segment->size, elf->size - segment->offset));
    rt_reader_seek(&table, range->call_sites - segment->address);
    uint64_t pad_base = read_pointer(info, &table, rt_read_u8(&table), segment->address) ?: range->start;
    if (rt_read_u8(&table) != DW_EH_PE_omit)
        rt_read_uleb(&table); /* where the types are */
    uint8_t encoding = rt_read_u8(&table);
    uint64_t size = rt_read_uleb(&table);

    for (size_t first = table.position; table.position - first < size && !table.failed;) {
        uint64_t start = range->start + read_pointer(info, &table, encoding, 0);
        uint64_t length = read_pointer(info, &table, encoding, 0);
        uint64_t landing = read_pointer(info, &table, encoding, 0);
        rt_read_uleb(&table); /* the action */
        if (landing && pad_base + landing == pad && (call == RT_ANY_CALL || call - start < length))
            return true;
    }
    return false;
}
