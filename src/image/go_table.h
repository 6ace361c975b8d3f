/* The table of functions and lines that the Go runtime keeps in every program, also in a stripped one. */
#ifndef RT_IMAGE_GO_TABLE_H
#define RT_IMAGE_GO_TABLE_H

#include "image/symbols.h"

/* Whether the file has such a table, in a layout of Go 1.2 or later. */
bool rt_has_go_table(const struct rt_elf *elf);

/* Both add nothing without a table, stop where it is damaged, and give false when memory runs out. */
bool rt_gather_go_symbols(const struct rt_elf *elf, struct rt_symbols *symbols);
bool rt_gather_go_rows(struct retread_binary *binary, struct rt_dwarf_unit *unit);

#endif
