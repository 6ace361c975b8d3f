/* The entries of .eh_frame and .debug_frame, and finding the one for an address. */
#include "unwind/cfi.h"

#include <dwarf.h>

enum {
    ENCODING_FORMAT = 0x0f,
    SEARCH_ENCODING = DW_EH_PE_datarel | DW_EH_PE_sdata4,
    SEARCH_ENTRY_SIZE = 8,
    /* Every function reads its common entry again, so a huge one would make the work quadratic. */
    LARGEST_COMMON_ENTRY = 1024,
};

static uint64_t read_number(struct rt_reader *reader, uint8_t encoding)
{
    switch (encoding & ENCODING_FORMAT) {
    case DW_EH_PE_uleb128: return rt_read_uleb(reader);
    case DW_EH_PE_sleb128: return rt_read_leb(reader, true);
    case DW_EH_PE_udata2: return rt_read_u16(reader);
    case DW_EH_PE_udata4: return rt_read_u32(reader);
    case DW_EH_PE_sdata2: return rt_read_signed(reader, 2);
    case DW_EH_PE_sdata4: return rt_read_signed(reader, 4);
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8: return rt_read_u64(reader);
    default: reader->failed = true; return 0;
    }
}

uint64_t rt_cfi_read_pointer(struct rt_reader *reader, uint8_t encoding, uint64_t address)
{
    uint8_t base = encoding & ~ENCODING_FORMAT;
    uint64_t origin = base == DW_EH_PE_pcrel ? address + reader->position : 0;

    reader->failed |= base != DW_EH_PE_pcrel && base != DW_EH_PE_absptr;
    return origin + read_number(reader, encoding);
}

/* A reader of what follows the length of the entry at `offset`. It has failed if that does not fit. */
static struct rt_reader open_entry(const struct rt_cfi *cfi, uint64_t offset)
{
    struct rt_reader reader = rt_cfi_reader(cfi, 0, cfi->frames.size);

    rt_reader_seek(&reader, offset);
    uint64_t length = rt_read_u32(&reader);
    if (length == UINT32_MAX)
        length = rt_read_u64(&reader);
    reader.failed |= length > rt_reader_left(&reader);
    if (!reader.failed)
        reader.size = reader.position + length;
    return reader;
}

/* The first field of the entry at `offset`. False for a common entry; else it gives the place of one. */
static bool read_common_pointer(const struct rt_cfi *cfi, uint64_t offset, struct rt_reader *entry,
                                uint64_t *common)
{
    uint64_t field = entry->position;

    if (!cfi->is_debug_frame) {
        *common = field - rt_read_u32(entry);
        return *common != field;
    }
    bool is_long = field - offset > sizeof(uint32_t);
    *common = rt_read_unsigned(entry, is_long ? sizeof(uint64_t) : sizeof(uint32_t));
    return *common != (is_long ? UINT64_MAX : UINT32_MAX);
}

static bool read_augmentation(struct rt_reader *reader, const char *letters, struct rt_cfi_function *function)
{
    uint64_t size = rt_read_uleb(reader);
    struct rt_reader data = *reader;

    rt_read_bytes(reader, size);
    data.size = reader->position;
    for (; *letters; letters++) {
        switch (*letters) {
        case 'R': function->pointer_encoding = rt_read_u8(&data); break;
        case 'P': read_number(&data, rt_read_u8(&data)); break;
        case 'L': function->call_sites_encoding = rt_read_u8(&data); break;
        case 'S': function->flags |= RETREAD_SFRAME_SIGNAL_FRAME; break;
        case 'B': function->flags |= RETREAD_SFRAME_KEY_B; break;
        case 'G': break; /* its stack has memory tags */
        default: return false;
        }
    }
    reader->failed |= data.failed;
    return true;
}

static struct rt_cfi_problem damage(const struct rt_cfi *cfi, uint64_t offset, const char *cause)
{
    return (struct rt_cfi_problem){ cfi->is_debug_frame ? "an entry of .debug_frame is damaged" : cause,
                                    cfi->frames.position + offset, true };
}

static struct rt_cfi_problem read_common(const struct rt_cfi *cfi, uint64_t offset,
                                         struct rt_cfi_function *function, bool *is_augmented)
{
    struct rt_reader reader = open_entry(cfi, offset);

    if (read_common_pointer(cfi, offset, &reader, &(uint64_t){ 0 }) || reader.failed)
        return damage(cfi, function->entry, "an entry of .eh_frame points to no common entry");
    if (reader.size - offset > LARGEST_COMMON_ENTRY)
        return damage(cfi, offset, "a common entry of .eh_frame is larger than 1024 bytes");
    uint8_t version = rt_read_u8(&reader);
    const char *letters = rt_read_string(&reader) ?: "";
    if (version >= 4)
        rt_read_bytes(&reader, 2); /* the sizes of addresses and segments */
    function->code_factor = rt_read_uleb(&reader);
    function->data_factor = rt_read_leb(&reader, true);
    function->ra_column = version == 1 ? rt_read_u8(&reader) : rt_read_uleb(&reader);
    *is_augmented = *letters == 'z';
    bool is_known = *is_augmented ? read_augmentation(&reader, letters + 1, function) : !*letters;
    if (reader.failed)
        return damage(cfi, offset, "a common entry of .eh_frame is malformed");
    if (!is_known || (version != 1 && version != 3 && version != 4))
        return (struct rt_cfi_problem){ "its common entry has an unknown version or augmentation",
                                        cfi->frames.position + offset };
    function->common_program = reader.position;
    function->common_end = reader.size;
    return (struct rt_cfi_problem){ 0 };
}

static struct rt_cfi_problem read_function(const struct rt_cfi *cfi, uint64_t offset,
                                           struct rt_cfi_function *function)
{
    struct rt_reader reader = open_entry(cfi, offset);
    uint64_t common;
    bool is_augmented;

    read_common_pointer(cfi, offset, &reader, &common);
    *function = (struct rt_cfi_function){ .entry = offset, .call_sites_encoding = DW_EH_PE_omit };
    struct rt_cfi_problem problem = read_common(cfi, common, function, &is_augmented);
    if (problem.cause)
        return problem;
    function->address = rt_cfi_read_pointer(&reader, function->pointer_encoding, cfi->frames.address);
    function->size = read_number(&reader, function->pointer_encoding);
    uint64_t augmentation_size = is_augmented ? rt_read_uleb(&reader) : 0;
    function->augmentation = reader.position;
    rt_read_bytes(&reader, augmentation_size);
    if (reader.failed || function->size > UINT64_MAX - function->address)
        return damage(cfi, offset, "an entry of .eh_frame is malformed");
    function->program = reader.position;
    function->end = reader.size;
    return problem;
}

bool rt_cfi_next_function(const struct rt_cfi *cfi, uint64_t *cursor, struct rt_cfi_function *function,
                          struct rt_cfi_problem *problem)
{
    while (*cursor < cfi->frames.size) {
        uint64_t offset = *cursor;
        struct rt_reader reader = open_entry(cfi, offset);

        if (reader.failed) {
            *function = (struct rt_cfi_function){ .entry = offset };
            *problem = damage(cfi, offset, "an entry reaches past the end of .eh_frame");
            *cursor = cfi->frames.size;
            return true;
        }
        if (!rt_reader_left(&reader) && !cfi->is_debug_frame)
            break;
        *cursor = reader.size;
        if (!rt_reader_left(&reader) ||
            !(read_common_pointer(cfi, offset, &reader, &(uint64_t){ 0 }) || reader.failed))
            continue;
        *problem = read_function(cfi, offset, function);
        /* Linkers leave the entries of discarded functions in .debug_frame, at address 0. */
        if (problem->cause || function->address || !cfi->is_debug_frame)
            return true;
    }
    return false;
}

uint64_t rt_cfi_use_header(struct rt_cfi *cfi, const struct rt_sframe_section *header)
{
    struct rt_reader reader = { header->bytes, header->size, 0, cfi->big_endian };
    uint8_t version = rt_read_u8(&reader), pointer_encoding = rt_read_u8(&reader);
    uint8_t count_encoding = rt_read_u8(&reader), search_encoding = rt_read_u8(&reader);
    uint64_t frames = rt_cfi_read_pointer(&reader, pointer_encoding, header->address);

    if (reader.failed || version != 1)
        return 0;
    uint64_t count = rt_cfi_read_pointer(&reader, count_encoding, header->address);
    if (!reader.failed && search_encoding == SEARCH_ENCODING &&
        count <= rt_reader_left(&reader) / SEARCH_ENTRY_SIZE) {
        cfi->search =
            (struct rt_sframe_section){ header->bytes + reader.position, count * SEARCH_ENTRY_SIZE };
        cfi->search_origin = header->address;
    }
    return frames;
}

static int by_address(const void *left, const void *right)
{
    const struct rt_cfi_place *a = left, *b = right;
    return RT_ORDER(a->address, b->address) ?: RT_ORDER(a->entry, b->entry);
}

bool rt_cfi_prepare_search(struct rt_cfi *cfi)
{
    struct rt_cfi_function function;
    struct rt_cfi_problem problem;

    if (cfi->search.size)
        return true;
    for (uint64_t cursor = 0; rt_cfi_next_function(cfi, &cursor, &function, &problem);)
        if (function.size &&
            !RT_PUSH(&cfi->places, (struct rt_cfi_place){ function.address, function.entry }))
            return false;
    RT_SORT(&cfi->places, by_address);
    return true;
}

RT_INLINE struct rt_cfi_place place_at(const struct rt_cfi *cfi, size_t index)
{
    if (!cfi->search.size)
        return cfi->places.items[index];
    struct rt_reader reader = { cfi->search.bytes + index * SEARCH_ENTRY_SIZE, SEARCH_ENTRY_SIZE, 0,
                                cfi->big_endian };
    uint64_t address = cfi->search_origin + rt_read_signed(&reader, 4);
    return (struct rt_cfi_place){ address,
                                  cfi->search_origin + rt_read_signed(&reader, 4) - cfi->frames.address };
}

static size_t place_count(const struct rt_cfi *cfi)
{
    return cfi->search.size / SEARCH_ENTRY_SIZE ?: cfi->places.count;
}

/* The last place that is not past the address, or else the first. There must be one. */
RT_INLINE size_t search(const struct rt_cfi *cfi, uint64_t address)
{
    size_t first = 0;
    for (size_t count = place_count(cfi); count > 1; count -= count / 2)
        first += place_at(cfi, first + count / 2).address <= address ? count / 2 : 0;
    return first;
}

uint64_t rt_cfi_next_address(const struct rt_cfi *cfi, uint64_t address)
{
    size_t count = place_count(cfi);
    for (size_t index = count ? search(cfi, address) : 0; index < count; index++)
        if (place_at(cfi, index).address > address)
            return place_at(cfi, index).address;
    return UINT64_MAX;
}

bool rt_cfi_find_function(const struct rt_cfi *cfi, uint64_t address, struct rt_cfi_function *function,
                          struct rt_cfi_problem *problem)
{
    *problem = (struct rt_cfi_problem){ 0 };
    if (!place_count(cfi) || !cfi->frames.size)
        return false;
    struct rt_cfi_place place = place_at(cfi, search(cfi, address));
    if (place.address > address)
        return false;
    if (place.entry >= cfi->frames.size)
        *problem = damage(cfi, 0, "the search table of .eh_frame_hdr points outside .eh_frame");
    else
        *problem = read_function(cfi, place.entry, function);
    return !problem->cause && address - function->address < function->size;
}
