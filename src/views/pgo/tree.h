/* The counts as compilers want them: by function, by inlined call within it, and by line. */
#ifndef RT_VIEWS_PGO_TREE_H
#define RT_VIEWS_PGO_TREE_H

#include "views/pgo/pgo.h"

struct rt_pgo_position {
    uint32_t line, discriminator;
};

/* Where a line's calls went. */
struct rt_pgo_callee {
    const char *name;
    uint64_t runs;
    uint32_t owner; /* the index of its line */
};

struct rt_pgo_line {
    struct rt_pgo_position position;
    uint64_t runs;
    uint32_t owner;                      /* the index of its body */
    const struct rt_pgo_callee *callees; /* by falling count */
    size_t callee_count;
};

/* A function, or one of the calls that were inlined into a body. */
struct rt_pgo_body {
    const char *name;
    struct rt_pgo_position call;
    uint32_t owner;
    uint64_t entries;                 /* of a function */
    uint64_t total;                   /* the sum of its lines, with those of the inlined bodies */
    struct rt_pgo_line *const *lines; /* by position */
    struct rt_pgo_body *const *inlined;
    size_t line_count, inlined_count;
};

/* The first body has no name, and the functions are its `inlined`. A zeroed one is empty. */
struct rt_pgo_tree {
    RT_ARRAY(struct rt_pgo_body) bodies;
    RT_ARRAY(struct rt_pgo_line) lines;
    RT_ARRAY(struct rt_pgo_callee) callees;
    RT_ARRAY(struct rt_pgo_body *) sorted_bodies;
    RT_ARRAY(struct rt_pgo_line *) sorted_lines;
};

/* For LLVM's or GCC's format. False when memory runs out. Release it either way. */
bool rt_pgo_tree_make(struct rt_pgo_tree *tree, const struct retread_pgo *pgo,
                      enum retread_pgo_format format);
void rt_pgo_tree_release(struct rt_pgo_tree *tree);

void rt_write_llvm(const struct rt_pgo_tree *tree, struct rt_writer *writer);
void rt_write_gcc(const struct rt_pgo_tree *tree, struct rt_writer *writer);

#endif
