/* An ELF file of either class, read in place. */
#ifndef RT_IMAGE_ELF_H
#define RT_IMAGE_ELF_H

#include "base/array.h"
#include "image/build_id.h"

#include <retread/section.h>

#include <gelf.h>

/* A load segment. Only the part that is in the file counts. */
struct rt_segment {
    uint64_t address, offset, size;
    bool executable;
};

struct rt_elf_section {
    const char *name;
    const uint8_t *bytes; /* NULL if they are not in the file; as stored, so perhaps compressed */
    GElf_Shdr header;
};

struct rt_elf {
    struct retread_section *file; /* mapped while this is open */
    const uint8_t *bytes;
    uint64_t size;
    Elf *handle; /* libelf fills it lazily, so only one thread at a time may use it */
    GElf_Ehdr header;
    struct rt_build_id build_id;
    RT_ARRAY(struct rt_segment) segments;
    RT_ARRAY(struct rt_elf_section) sections; /* by their index */
};

/* A failed or zeroed one is safe to close. */
enum retread_status rt_elf_open(struct rt_elf *elf, struct retread_section *file,
                                struct retread_error *error);
void rt_elf_close(struct rt_elf *elf);

#define RT_AUTO_ELF __attribute__((cleanup(rt_elf_close)))

/* These three are safe from any thread. The first gives only a section that has bytes, or NULL. */
const struct rt_elf_section *rt_elf_section(const struct rt_elf *elf, const char *name);
const struct rt_segment *rt_elf_segment_at_offset(const struct rt_elf *elf, uint64_t offset);
const struct rt_segment *rt_elf_segment_at_address(const struct rt_elf *elf, uint64_t address);

/* Of the first section of code, or 0. A segment of code may start lower, with the file's headers. */
uint64_t rt_elf_first_code_address(const struct rt_elf *elf);

/* A symbol table with its strings. */
struct rt_elf_symbols {
    Elf_Data *entries, *large_indexes;
    size_t count;
    const char *strings;
    size_t strings_size;
};

/* The table is empty if the section is not a sound one. */
struct rt_elf_symbols rt_elf_symbols(const struct rt_elf *elf, size_t section);

/* The dynamic loader's table, found through the program headers alone. */
struct rt_elf_symbols rt_elf_dynamic_symbols(const struct rt_elf *elf);

/* Returns the name, or NULL if there is none. *section is 0 unless the symbol lies in one. */
const char *rt_elf_symbol(const struct rt_elf_symbols *table, size_t index, GElf_Sym *symbol,
                          uint32_t *section);

#endif
