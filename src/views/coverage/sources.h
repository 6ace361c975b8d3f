/* What ran, compared with what could have run: by function, by source line and by branch. */
#ifndef RT_VIEWS_COVERAGE_SOURCES_H
#define RT_VIEWS_COVERAGE_SOURCES_H

#include "base/writer.h"
#include "views/coverage/coverage.h"

struct rt_covered_ratio {
    uint64_t reached, all;
};

static inline void rt_ratio_add(struct rt_covered_ratio *ratio, bool reached)
{
    ratio->reached += reached;
    ratio->all++;
}

struct rt_function_coverage {
    const struct rt_covered_module *module;
    const struct rt_outlined_part *entry;
    uint64_t calls;
    struct rt_covered_ratio bytes, lines, branches;
};

enum rt_source_item_kind { RT_SOURCE_FUNCTION, RT_SOURCE_BRANCH, RT_SOURCE_LINE };

struct rt_source_item {
    enum rt_source_item_kind kind;
    uint32_t file, line;
    uint32_t function;                   /* an index, or RT_NO_FUNCTION */
    const char *linker_name, *qualifier; /* of a function */
    uint64_t runs, not_taken, taken;
    size_t order;
};

#define RT_NO_FUNCTION UINT32_MAX

struct rt_source_file {
    const char *path;
    const struct rt_source_item *items; /* by kind; then functions by name, and the others by line */
    size_t item_count;
    struct rt_covered_ratio functions, lines, branches;
};

/* A zeroed one is empty. */
struct rt_sources {
    RT_ARRAY(struct rt_function_coverage) functions; /* by module, then offset */
    RT_ARRAY(struct rt_source_file) files;           /* those that the view keeps, by path */
    RT_ARRAY(struct rt_source_item) items;
    struct rt_interner names; /* of folded functions */
    bool has_lines;           /* kept or not */
};

/* What a module's functions add up to. */
struct rt_module_coverage {
    const struct rt_function_coverage *first;
    struct rt_covered_ratio functions, bytes, branches;
};

/* Call it for each module in order. `*next` is an index into the functions, and starts at 0. */
struct rt_module_coverage rt_sources_module(const struct rt_sources *sources,
                                            const struct rt_covered_module *module, size_t *next);

/* The sums over the source files that the view keeps. */
struct rt_source_file rt_sources_total(const struct rt_sources *sources);

/* The demangled name with its qualifier, valid until `scratch` is next used. "" if that writer has failed. */
const char *rt_covered_function_name(const struct rt_function_coverage *function, struct rt_writer *scratch);

/* False when memory runs out. Release it either way. */
bool rt_sources_make(struct rt_sources *sources, const struct retread_coverage *coverage,
                     const struct retread_coverage_view *view);
void rt_sources_release(struct rt_sources *sources);

#endif
