/* A binary's DWARF, read one unit at a time. libdw is not thread-safe: hold the binary's lock throughout. */
#ifndef RT_IMAGE_UNITS_H
#define RT_IMAGE_UNITS_H

#include "base/map.h"
#include "image/binary.h"
#include "image/spans.h"

#include <elfutils/libdw.h>

struct rt_dwarf_file {
    uint8_t *copy; /* libelf writes to the headers when it decompresses a section */
    size_t size;
    Elf *elf;
    Dwarf *handle;
};

struct rt_dwarf_unit {
    Dwarf_Die die;
    bool has_rows, has_inlines;
    RT_ARRAY(struct retread_line_row) rows; /* in order of offset */
    struct rt_spans inlines;                /* of struct retread_inline */
    struct rt_map paths;                    /* from libdw's file names to ours */
};

struct rt_dwarf {
    struct retread_binary *binary;
    struct rt_dwarf_file main, shared;
    RT_ARRAY(struct rt_dwarf_unit *) units;
    struct rt_spans unit_spans; /* of struct rt_dwarf_unit */
    RT_ARRAY(struct retread_line_row) all_rows;
};

/* Missing or unreadable DWARF is no failure: it has no units. */
enum retread_status rt_binary_dwarf(struct retread_binary *binary, struct rt_dwarf **dwarf,
                                    struct retread_error *error);
void rt_dwarf_destroy(struct rt_dwarf *dwarf);

/* False if there is no code at the address, as when the linker has discarded it. */
bool rt_dwarf_offset(const struct rt_dwarf *dwarf, uint64_t address, uint64_t *offset);

/* A file name of the unit, joined to the folder that it was compiled in. NULL when memory runs out. */
const char *rt_unit_path(struct rt_dwarf *dwarf, struct rt_dwarf_unit *unit, const char *name);

struct rt_die_range {
    uint64_t start, end;
    size_t order;
    const void *owner;
};

/* The code of some entries, in file offsets. */
struct rt_die_ranges {
    RT_ARRAY(struct rt_die_range) all;
};

/* Both give false when memory runs out. Of ranges with one start, the one added last wins. */
bool rt_die_ranges_add(struct rt_die_ranges *ranges, const struct rt_dwarf *dwarf, Dwarf_Die *die,
                       const void *owner);
bool rt_die_ranges_flatten(struct rt_die_ranges *ranges, struct rt_spans *spans);

#endif
