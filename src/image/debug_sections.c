#include "image/debug_sections.h"

#include "base/reader.h"

#include <libdeflate.h>
#include <lzma.h>
#include <stdio.h>
#include <zstd.h>
#include <zstd_errors.h>

enum { COMPRESS_ZSTD = 2, LONGEST_NAME = 32 };

/* DWARF shrinks to about a third, and zlib can reach a thousandth. Anything beyond is meant to use up memory.
 */
enum { LARGEST_RATIO = 1024, XZ_MEMORY = 128 << 20 };

static const char *const names[RT_DEBUG_SECTIONS] = {
    ".debug_info", ".debug_abbrev", ".debug_str",      ".debug_str_offsets", ".debug_line", ".debug_line_str",
    ".debug_addr", ".debug_ranges", ".debug_rnglists", ".debug_types",       ".debug_loc",  ".debug_loclists",
};

static bool decompress(struct rt_reader stored, uint32_t method, uint64_t size, struct rt_bytes *contents,
                       void **buffer)
{
    size_t stored_size = rt_reader_left(&stored), made = size;
    const uint8_t *from = rt_read_bytes(&stored, stored_size);
    bool is_sound = false, lacks_memory = false;

    if (!from || !size || size / LARGEST_RATIO > stored_size)
        return true;
    if (!(*buffer = malloc(size)))
        return false;
    if (method == ELFCOMPRESS_ZLIB) {
        struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
        lacks_memory = !inflater;
        is_sound = inflater && libdeflate_zlib_decompress(inflater, from, stored_size, *buffer, size,
                                                          &made) == LIBDEFLATE_SUCCESS;
        libdeflate_free_decompressor(inflater);
    } else if (method == COMPRESS_ZSTD) {
        made = ZSTD_decompress(*buffer, size, from, stored_size);
        is_sound = !ZSTD_isError(made);
        lacks_memory = ZSTD_getErrorCode(made) == ZSTD_error_memory_allocation;
    }
    if (is_sound)
        *contents = (struct rt_bytes){ *buffer, made };
    return !lacks_memory;
}

/* With -fdebug-types-section, a .dwo has a section for each type, and then one of that name for the unit. */
static const struct rt_elf_section *last_section_named(const struct rt_elf *elf, const char *name)
{
    for (size_t i = elf->sections.count; i--;)
        if (elf->sections.items[i].bytes && !strcmp(elf->sections.items[i].name, name))
            return &elf->sections.items[i];
    return NULL;
}

bool rt_read_debug_section(const struct rt_elf *elf, const char *name, struct rt_bytes *contents,
                           void **buffer)
{
    char old_name[LONGEST_NAME];
    snprintf(old_name, sizeof old_name, ".z%s", name + 1);
    const struct rt_elf_section *usual = last_section_named(elf, name),
                                *section = usual ?: rt_elf_section(elf, old_name);

    *contents = (struct rt_bytes){ 0 };
    *buffer = NULL;
    if (!section)
        return true;
    struct rt_reader stored = rt_reader_of(section->bytes, section->header.sh_size);
    if (!usual) {
        /* The older form starts with "ZLIB" and the size, big-endian. */
        stored.big_endian = true;
        rt_read_bytes(&stored, strlen("ZLIB"));
        uint64_t size = rt_read_u64(&stored);
        return decompress(stored, ELFCOMPRESS_ZLIB, size, contents, buffer);
    }
    if (!(section->header.sh_flags & SHF_COMPRESSED)) {
        *contents = (struct rt_bytes){ section->bytes, section->header.sh_size };
        return true;
    }
    size_t word = elf->header.e_ident[EI_CLASS] == ELFCLASS64 ? sizeof(uint64_t) : sizeof(uint32_t);
    stored.big_endian = elf->header.e_ident[EI_DATA] == ELFDATA2MSB;
    uint32_t method = rt_read_u32(&stored);
    rt_reader_seek(&stored, word);
    uint64_t size = rt_read_unsigned(&stored, word);
    rt_read_bytes(&stored, word); /* the alignment */
    return decompress(stored, method, size, contents, buffer);
}

bool rt_read_mini_debug_file(const struct rt_elf *elf, struct rt_bytes *contents, void **buffer)
{
    const struct rt_elf_section *section = rt_elf_section(elf, ".gnu_debugdata");
    lzma_stream stream = LZMA_STREAM_INIT;

    *contents = (struct rt_bytes){ 0 };
    *buffer = NULL;
    if (!section)
        return true;
    size_t stored_size = section->header.sh_size;
    lzma_ret status = lzma_stream_decoder(&stream, XZ_MEMORY, 0);
    stream.next_in = section->bytes;
    stream.avail_in = stored_size;
    for (size_t room = 8 * stored_size; status == LZMA_OK && room / LARGEST_RATIO <= stored_size; room *= 2) {
        uint8_t *larger = realloc(*buffer, room);
        if (!larger) {
            status = LZMA_MEM_ERROR;
            break;
        }
        *buffer = larger;
        stream.next_out = larger + stream.total_out;
        stream.avail_out = room - stream.total_out;
        status = lzma_code(&stream, LZMA_FINISH);
    }
    if (status == LZMA_STREAM_END)
        *contents = (struct rt_bytes){ *buffer, stream.total_out };
    lzma_end(&stream);
    return status != LZMA_MEM_ERROR;
}

/* libdw takes a string that starts within its section to end there too. */
static void cut_at_last_terminator(struct rt_bytes *strings)
{
    const uint8_t *last = strings->size ? memrchr(strings->start, '\0', strings->size) : NULL;
    strings->size = last ? last + 1 - strings->start : 0;
}

bool rt_debug_sections_read(struct rt_debug_sections *sections, const struct rt_elf *elf,
                            enum rt_debug_section first, enum rt_debug_section last)
{
    for (enum rt_debug_section i = first; i <= last && elf->header.e_ident[EI_DATA] == ELFDATA2LSB; i++) {
        char name[LONGEST_NAME];
        snprintf(name, sizeof name, "%s%s", names[i], sections->is_split ? ".dwo" : "");
        if (!rt_read_debug_section(elf, name, &sections->contents[i], &sections->buffers[i]))
            return false;
        if (i == RT_DEBUG_STR || i == RT_DEBUG_LINE_STR)
            cut_at_last_terminator(&sections->contents[i]);
    }
    return true;
}

void rt_debug_sections_release(struct rt_debug_sections *sections)
{
    for (size_t i = 0; i < RT_DEBUG_SECTIONS; i++)
        free(sections->buffers[i]);
    *sections = (struct rt_debug_sections){ 0 };
}

/*
 * libdw reads only ELF files. So it gets one that has nothing but headers, and libelf's descriptors of that
 * file's sections are then pointed at the true contents. That way it decompresses nothing that is not needed,
 * reads zstd and the parts of a .dwp in any version, and learns of no other file that it would open by
 * itself.
 */
struct headers {
    Elf64_Ehdr file;
    Elf64_Shdr sections[RT_DEBUG_SECTIONS + 2]; /* after the null section and that of the names */
    char names[RT_DEBUG_SECTIONS + 1][LONGEST_NAME];
};

enum { NAMES_SECTION = 1, FIRST_SECTION };

static void fill_headers(struct headers *headers, const struct rt_debug_sections *sections)
{
    headers->file = (Elf64_Ehdr){
        .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
        .e_type = ET_EXEC,
        .e_machine = EM_X86_64,
        .e_version = EV_CURRENT,
        .e_shoff = offsetof(struct headers, sections),
        .e_ehsize = sizeof headers->file,
        .e_shentsize = sizeof *headers->sections,
        .e_shnum = RT_COUNT(headers->sections),
        .e_shstrndx = NAMES_SECTION,
    };
    headers->sections[NAMES_SECTION] = (Elf64_Shdr){ .sh_type = SHT_STRTAB,
                                                     .sh_offset = offsetof(struct headers, names),
                                                     .sh_size = sizeof headers->names };
    for (size_t i = 0; i < RT_DEBUG_SECTIONS; i++) {
        if (!sections->contents[i].size)
            continue;
        snprintf(headers->names[i + 1], LONGEST_NAME, "%s%s", names[i], sections->is_split ? ".dwo" : "");
        headers->sections[FIRST_SECTION + i] =
            (Elf64_Shdr){ .sh_name = (i + 1) * LONGEST_NAME, .sh_type = SHT_PROGBITS, .sh_size = 1 };
    }
}

static bool point_at(Elf_Data *descriptor, struct rt_bytes contents)
{
    if (descriptor) {
        descriptor->d_buf = (void *)contents.start;
        descriptor->d_size = contents.size;
    }
    return descriptor;
}

bool rt_dwarf_handle_open(struct rt_dwarf_handle *handle, const struct rt_debug_sections *sections)
{
    *handle = (struct rt_dwarf_handle){ .headers = calloc(1, sizeof(struct headers)) };
    if (!handle->headers)
        return false;
    fill_headers(handle->headers, sections);
    if (!(handle->elf = elf_memory(handle->headers, sizeof(struct headers))))
        return false;
    /* Some versions of libdw take the converted data, and some the raw. */
    for (size_t i = 0; i < RT_DEBUG_SECTIONS; i++) {
        Elf_Scn *section = elf_getscn(handle->elf, FIRST_SECTION + i);
        if (sections->contents[i].size && !(point_at(elf_getdata(section, NULL), sections->contents[i]) &&
                                            point_at(elf_rawdata(section, NULL), sections->contents[i])))
            return false;
    }
    handle->dwarf = dwarf_begin_elf(handle->elf, DWARF_C_READ, NULL);
    return true;
}

void rt_dwarf_handle_close(struct rt_dwarf_handle *handle)
{
    dwarf_end(handle->dwarf);
    elf_end(handle->elf);
    free(handle->headers);
    *handle = (struct rt_dwarf_handle){ 0 };
}
