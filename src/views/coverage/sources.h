/* A coverage's counts, set against its outlines: by function, by source line and by branch. */
#ifndef RT_VIEWS_COVERAGE_SOURCES_H
#define RT_VIEWS_COVERAGE_SOURCES_H

#include "views/coverage/coverage.h"

struct rt_covered_share {
    uint64_t reached, all;
};

static inline void rt_share_add(struct rt_covered_share *share, bool reached)
{
    share->reached += reached;
    share->all++;
}

struct rt_function_coverage {
    const struct rt_covered_module *module;
    const struct rt_outlined_part *entry;
    uint64_t calls;
    struct rt_covered_share bytes, lines, outcomes;
};

enum rt_source_item_kind { RT_SOURCE_FUNCTION, RT_SOURCE_BRANCH, RT_SOURCE_LINE };

struct rt_source_item {
    enum rt_source_item_kind kind;
    uint32_t file, line;
    uint32_t function;       /* an index, or RT_NO_FUNCTION */
    const char *linker_name; /* of a function */
    uint64_t runs, falls, taken;
    size_t order;
};

#define RT_NO_FUNCTION UINT32_MAX

struct rt_source_file {
    const char *path;
    const struct rt_source_item *items; /* by kind; then functions by name, and the others by line */
    size_t item_count;
    struct rt_covered_share functions, lines, outcomes;
};

/* A zeroed one is empty. */
struct rt_sources {
    RT_ARRAY(struct rt_function_coverage) functions; /* by module, then offset */
    RT_ARRAY(struct rt_source_file) files;           /* those that the view keeps, by path */
    RT_ARRAY(struct rt_source_item) items;
    bool has_lines; /* kept or not */
};

/* False when memory runs out. Release it either way. */
bool rt_sources_make(struct rt_sources *sources, const struct retread_coverage *coverage,
                     const struct retread_coverage_view *view);
void rt_sources_release(struct rt_sources *sources);

#endif
