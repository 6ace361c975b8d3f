/* A binary's DWARF, read one unit at a time. libdw is not thread-safe: hold the binary's lock throughout. */
#ifndef RT_IMAGE_UNITS_H
#define RT_IMAGE_UNITS_H

#include "base/map.h"
#include "base/reader.h"
#include "image/binary.h"
#include "image/debug_sections.h"
#include "image/spans.h"

/* An ELF file with DWARF. A zeroed one is safe to close. */
struct rt_dwarf_file {
    struct rt_elf elf; /* not open for the binary's main file, which the binary keeps */
    struct rt_debug_sections sections;
    struct rt_dwarf_handle handle;
};

/* The entries of a unit that -gsplit-dwarf put into a .dwo or .dwp file. */
struct rt_split_unit {
    struct rt_dwarf_file
        file;         /* for a part of a .dwp, its sections are slices and its ELF file is not open */
    const char *path; /* by which the file was asked for */
    Dwarf_Die die;
    uint64_t base_address, addresses_start, ranges_start; /* from its skeleton in the main file */
};

struct rt_dwarf_unit {
    Dwarf_Die die;
    bool is_skeleton, has_rows, has_scopes, sought_split;
    RT_ARRAY(struct retread_line_row) rows; /* in order of offset */
    RT_ARRAY(uint32_t) discriminators;      /* by row; those past its end are 0 */
    struct rt_spans inlines;                /* of struct retread_inline */
    struct rt_spans subprograms;            /* of struct rt_subprogram */
    struct rt_split_unit *split;            /* NULL until it has been found */
};

struct rt_dwarf {
    struct retread_binary *binary;
    const struct rt_elf *main_elf;
    struct rt_dwarf_file main;
    struct rt_dwarf_file shared;  /* into which dwz moved what several files have in common */
    struct rt_dwarf_file package; /* the .dwp, which has no handle of its own */
    struct rt_bytes package_index;
    void *package_index_buffer;
    const char *package_path;              /* NULL until it has been looked for */
    struct rt_dwarf_handle with_locations; /* on the main file; opened when it is needed */
    uint64_t first_code_address;           /* what the linker discarded has lower ones */
    RT_ARRAY(struct rt_dwarf_unit *) units;
    struct rt_spans unit_spans; /* of struct rt_dwarf_unit */
    struct rt_map line_headers; /* see line_program.c */
    RT_ARRAY(struct retread_line_row) all_rows;
    bool out_of_memory; /* in a call that has no other way to say so */
};

/* units.c */

/* Missing or unreadable DWARF is no failure: it has no units. */
enum retread_status rt_binary_dwarf(struct retread_binary *binary, struct rt_dwarf **dwarf,
                                    struct retread_error *error);
void rt_dwarf_destroy(struct rt_dwarf *dwarf);
void rt_dwarf_file_close(struct rt_dwarf_file *file);

/* False if there is no code at the address, as when the linker has discarded it. */
bool rt_dwarf_offset(const struct rt_dwarf *dwarf, uint64_t address, uint64_t *offset);

struct rt_die_range {
    uint64_t start, end;
    size_t order;
    const void *owner;
};

/* The code of some entries, in file offsets. */
struct rt_die_ranges {
    RT_ARRAY(struct rt_die_range) all;
};

/* These give false when memory runs out. `split` is the entry's split unit, or NULL. */
bool rt_die_ranges_add(struct rt_die_ranges *ranges, const struct rt_dwarf *dwarf,
                       const struct rt_split_unit *split, Dwarf_Die *die, const void *owner);
bool rt_die_ranges_add_addresses(struct rt_die_ranges *ranges, const struct rt_dwarf *dwarf, uint64_t start,
                                 uint64_t end, const void *owner);
/* Of ranges with one start, the one added last wins. */
bool rt_die_ranges_flatten(struct rt_die_ranges *ranges, struct rt_spans *spans);

/* line_program.c */

/* Fills the unit's rows. False when memory runs out. */
bool rt_read_line_program(struct rt_dwarf *dwarf, struct rt_dwarf_unit *unit);
/* The whole path of a file, by its number in the line table of a unit's entry. NULL if there is none. */
const char *rt_unit_file(struct rt_dwarf *dwarf, Dwarf_Die *unit_die, uint64_t number);

/* split_units.c */

/* Sets the `split` of a skeleton unit, if its file can be found. False when memory runs out. */
bool rt_find_split_unit(struct rt_dwarf *dwarf, struct rt_dwarf_unit *unit);
bool rt_split_ranges_add(struct rt_die_ranges *ranges, const struct rt_dwarf *dwarf,
                         const struct rt_split_unit *split, Dwarf_Die *die, const void *owner);

typedef enum retread_status rt_split_file_visitor(void *context, const char *path,
                                                  struct retread_section *file);

/* Visits the binary's .dwp and .dwo files, each with the path for which a `find` callback is asked. */
enum retread_status rt_visit_split_files(struct retread_binary *binary, rt_split_file_visitor *visit,
                                         void *context, struct retread_error *error);

/* scopes.c and signatures.c */

struct rt_subprogram {
    struct retread_subprogram public; /* its name is NULL until it is asked for */
    Dwarf_Die die;
    uint64_t entry; /* an offset */
};

/* Adds what is known to a signature that says nothing yet. False when memory runs out. */
bool rt_read_signature(struct rt_dwarf *dwarf, struct rt_dwarf_unit *unit,
                       const struct rt_subprogram *subprogram, struct retread_signature *signature);

#endif
