#include "analysis/unwind_info.h"

#include "base/reader.h"
#include "image/search.h"

#include <dwarf.h>

/* Reads the bytes of a load segment by their addresses. */
struct cursor {
    struct rt_reader reader;
    uint64_t base;
    unsigned pointer_size;
};

/* What a CIE says about the FDEs that use it. */
struct encodings {
    uint8_t address, call_sites;
    bool augmented;
};

static struct cursor cursor_at(const struct rt_elf *elf, uint64_t address)
{
    const struct rt_segment *segment = rt_elf_segment_at_address(elf, address);
    struct cursor cursor = { .reader.failed = true,
                             address,
                             elf->header.e_ident[EI_CLASS] == ELFCLASS32 ? 4 : 8 };

    if (segment && segment->offset <= elf->size) {
        cursor.reader =
            rt_reader_of(elf->bytes + segment->offset, RT_MIN(segment->size, elf->size - segment->offset));
        cursor.base = segment->address;
        rt_reader_seek(&cursor.reader, address - segment->address);
    }
    return cursor;
}

static uint64_t address_of(const struct cursor *cursor)
{
    return cursor->base + cursor->reader.position;
}

static uint64_t read_leb(struct rt_reader *reader, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned bits = 7; bits < 64; bits += 7) {
        uint8_t byte = rt_read_u8(reader);
        value |= (uint64_t)(byte & 0x7f) << (bits - 7);
        if (!(byte & 0x80))
            return is_signed ? (uint64_t)rt_sign_extend(value, bits) : value;
    }
    reader->failed = true;
    return 0;
}

static uint64_t read_encoded(struct cursor *cursor, uint8_t encoding)
{
    uint64_t place = address_of(cursor), value;
    unsigned format = encoding & 0x07;
    bool is_signed = encoding & DW_EH_PE_signed;

    if (encoding == DW_EH_PE_omit)
        return 0;
    if (format == DW_EH_PE_uleb128) {
        value = read_leb(&cursor->reader, is_signed);
    } else {
        size_t size = format == DW_EH_PE_absptr ? cursor->pointer_size : RT_MIN(1U << (format - 1), 8U);
        value = is_signed ? (uint64_t)rt_read_signed(&cursor->reader, size)
                          : rt_read_unsigned(&cursor->reader, size);
    }
    return value && (encoding & 0x70) == DW_EH_PE_pcrel ? place + value : value;
}

static bool read_cie(const struct rt_elf *elf, uint64_t address, struct encodings *encodings)
{
    struct cursor cie = cursor_at(elf, address);
    rt_read_bytes(&cie.reader, 9); /* length, id and version */
    const char *letters = rt_read_string(&cie.reader);

    *encodings = (struct encodings){ DW_EH_PE_absptr, DW_EH_PE_omit, letters && *letters == 'z' };
    if (!encodings->augmented)
        return letters && !*letters;
    for (int field = 0; field < 4; field++) /* two alignments, the return column, the data's size */
        read_leb(&cie.reader, false);
    for (int i = 1; i < 8 && letters[i]; i++) {
        if (letters[i] == 'R')
            encodings->address = rt_read_u8(&cie.reader);
        else if (letters[i] == 'L')
            encodings->call_sites = rt_read_u8(&cie.reader);
        else if (letters[i] == 'P')
            read_encoded(&cie, rt_read_u8(&cie.reader));
    }
    return !cie.reader.failed;
}

static bool read_fde(const struct rt_elf *elf, uint64_t address, struct rt_unwind_range *range)
{
    struct cursor fde = cursor_at(elf, address);
    uint64_t end = address + 4 + rt_read_u32(&fde.reader);
    uint32_t cie_distance = rt_read_u32(&fde.reader);
    struct encodings encodings;

    if (!cie_distance || !read_cie(elf, address + 4 - cie_distance, &encodings))
        return false;
    range->start = read_encoded(&fde, encodings.address);
    range->end = range->start + read_encoded(&fde, encodings.address & 0x0f);
    uint64_t data_size = encodings.augmented ? read_leb(&fde.reader, false) : 0;
    struct cursor data = fde;
    range->call_sites = read_encoded(&data, encodings.call_sites);
    rt_read_bytes(&fde.reader, data_size);

    uint8_t first_rule = address_of(&fde) < end ? rt_read_u8(&fde.reader) : DW_CFA_nop;
    range->continues = first_rule == DW_CFA_def_cfa || first_rule == DW_CFA_def_cfa_offset;
    return !fde.reader.failed && !data.reader.failed;
}

/* The sorted table of .eh_frame_hdr, in the one encoding that linkers write. */
static bool read_index(struct rt_unwind_info *info, const struct rt_elf_section *section)
{
    uint64_t base = section->header.sh_addr;
    struct cursor index = cursor_at(info->elf, base);
    const uint8_t *head = rt_read_bytes(&index.reader, 4);

    if (!head || head[0] != 1 || head[3] != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        return true;
    read_encoded(&index, head[1]);
    uint64_t count = read_encoded(&index, head[2]);
    if (count > rt_reader_left(&index.reader) / 8)
        return true;
    if (!RT_EXTEND(&info->starts, count))
        return false;
    RT_EACH (start, &info->starts) {
        start->address = base + rt_read_signed(&index.reader, 4);
        start->description = base + rt_read_signed(&index.reader, 4);
    }
    return true;
}

static int compare_starts(const void *left, const void *right)
{
    const struct rt_unwind_start *a = left, *b = right;
    return RT_ORDER(a->address, b->address) ?: RT_ORDER(a->description, b->description);
}

/* Static programs have no index. */
static bool scan_descriptions(struct rt_unwind_info *info, const struct rt_elf_section *section)
{
    struct rt_reader entries = rt_reader_of(section->bytes, section->header.sh_size);

    while (rt_reader_left(&entries) && !entries.failed) {
        uint64_t address = section->header.sh_addr + entries.position;
        uint32_t length = rt_read_u32(&entries);
        struct rt_unwind_range range;
        if (length && rt_read_bytes(&entries, length) && read_fde(info->elf, address, &range) &&
            !RT_PUSH(&info->starts, (struct rt_unwind_start){ range.start, address }))
            return false;
    }
    RT_SORT(&info->starts, compare_starts);
    return true;
}

bool rt_unwind_info_open(struct rt_unwind_info *info, const struct rt_elf *elf)
{
    const struct rt_elf_section *index = rt_elf_section(elf, ".eh_frame_hdr");
    const struct rt_elf_section *descriptions = rt_elf_section(elf, ".eh_frame");

    info->elf = elf;
    if (index && !read_index(info, index))
        return false;
    return info->starts.count || !descriptions || scan_descriptions(info, descriptions);
}

void rt_unwind_info_release(struct rt_unwind_info *info)
{
    RT_RELEASE(&info->starts);
}

bool rt_unwind_info_range(const struct rt_unwind_info *info, uint64_t address, struct rt_unwind_range *range)
{
    size_t before = RT_COUNT_UP_TO(info->starts.items, info->starts.count, address, address);
    uint64_t next = before < info->starts.count ? info->starts.items[before].address : UINT64_MAX;
    bool found = before && read_fde(info->elf, info->starts.items[before - 1].description, range) &&
                 range->start <= address && address < range->end;

    range->end = found ? RT_MIN(range->end, next) : next;
    return found;
}

bool rt_unwind_info_lands(const struct rt_unwind_info *info, const struct rt_unwind_range *range,
                          uint64_t call, uint64_t pad)
{
    if (!range->call_sites || (call != RT_ANY_CALL && (call < range->start || call >= range->end)))
        return false;

    struct cursor table = cursor_at(info->elf, range->call_sites);
    uint64_t pad_base = read_encoded(&table, rt_read_u8(&table.reader)) ?: range->start;
    if (rt_read_u8(&table.reader) != DW_EH_PE_omit)
        read_leb(&table.reader, false); /* where the types are */
    uint8_t encoding = rt_read_u8(&table.reader);
    uint64_t size = read_leb(&table.reader, false);

    for (uint64_t first = address_of(&table); address_of(&table) - first < size && !table.reader.failed;) {
        uint64_t start = range->start + read_encoded(&table, encoding);
        uint64_t length = read_encoded(&table, encoding);
        uint64_t landing = read_encoded(&table, encoding);
        read_leb(&table.reader, false); /* the action */
        if (landing && pad_base + landing == pad && (call == RT_ANY_CALL || call - start < length))
            return true;
    }
    return false;
}
