/* The DWARF sections of an ELF file, decompressed as they are needed, and libdw handles on a choice of them.
 */
#ifndef RT_IMAGE_DEBUG_SECTIONS_H
#define RT_IMAGE_DEBUG_SECTIONS_H

#include "image/elf.h"

#include <elfutils/libdw.h>

struct rt_bytes {
    const uint8_t *start;
    size_t size;
};

/*
 * The contents of the section with this name, such as ".debug_frame", in any of the forms of compression.
 * They are empty if it is missing or damaged. Free `*buffer` afterwards. False when memory runs out.
 */
bool rt_read_debug_section(const struct rt_elf *elf, const char *name, struct rt_bytes *contents,
                           void **buffer);

/* The same for the ELF file that .gnu_debugdata holds. */
bool rt_read_mini_debug_file(const struct rt_elf *elf, struct rt_bytes *contents, void **buffer);

enum rt_debug_section {
    RT_DEBUG_INFO,
    RT_DEBUG_ABBREV,
    RT_DEBUG_STR,
    RT_DEBUG_STR_OFFSETS,
    RT_DEBUG_LINE,
    RT_DEBUG_LINE_STR,
    RT_DEBUG_ADDR,
    RT_DEBUG_RANGES,
    RT_DEBUG_RNGLISTS,
    RT_DEBUG_TYPES,
    /* These two are large and seldom needed. */
    RT_DEBUG_LOC,
    RT_DEBUG_LOCLISTS,
    RT_DEBUG_SECTIONS
};

/* A zeroed one is empty. */
struct rt_debug_sections {
    struct rt_bytes contents[RT_DEBUG_SECTIONS];
    void *buffers[RT_DEBUG_SECTIONS];
    bool is_split; /* the names end in ".dwo" */
};

/* Reads those from `first` to `last`. The ELF file must stay open. False when memory runs out. */
bool rt_debug_sections_read(struct rt_debug_sections *sections, const struct rt_elf *elf,
                            enum rt_debug_section first, enum rt_debug_section last);
void rt_debug_sections_release(struct rt_debug_sections *sections);

/* A zeroed one is safe to close. */
struct rt_dwarf_handle {
    Dwarf *dwarf; /* NULL if libdw refused the sections */
    Elf *elf;
    void *headers;
};

/* The sections' contents must outlive the handle. False when memory runs out. */
bool rt_dwarf_handle_open(struct rt_dwarf_handle *handle, const struct rt_debug_sections *sections);
void rt_dwarf_handle_close(struct rt_dwarf_handle *handle);

#endif
