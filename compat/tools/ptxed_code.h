/* Address spaces, and the code in them. */
#ifndef COMPAT_TOOLS_PTXED_CODE_H
#define COMPAT_TOOLS_PTXED_CODE_H

#include "base/map.h"
#include "flow/code/fetch.h"
#include "tool.h"

/* A zeroed one is empty. */
struct code_space {
    struct rt_space *mappings;
    uint64_t stamp; /* of the nodes that it shares with no copy; 0 for none */
    uint64_t view;  /* changes with every mapping */
};

/* Each replaces what was there. The last two end the program if they cannot. */
void code_map(struct code_space *space, const struct tool_file *file, uint64_t address);
void code_map_raw(struct code_space *space, const char *file_range_and_base);
void code_map_elf(struct code_space *space, const char *file_and_base);

struct code_space code_copy(struct code_space *space);

struct code_source {
    struct rt_code_source source;
    struct rt_code *code;
    const struct code_space *space; /* whatever the view: there is one at a time */
    struct rt_map regions;
};

/* Sets all but `space`. */
void code_source_init(struct code_source *source);

#endif
