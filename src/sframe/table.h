/* A table in memory, whichever section it came from. It is filled, then indexed, and then only read. */
#ifndef RT_SFRAME_TABLE_H
#define RT_SFRAME_TABLE_H

#include "base/array.h"
#include "base/map.h"

#include <retread/sframe.h>

/* The bytes of a section, where they are loaded, and where they lie in their file. */
struct rt_sframe_section {
    const uint8_t *bytes;
    uint64_t size, address, position;
};

struct rt_table_row {
    uint32_t start, rule;
};

struct rt_table_function {
    struct retread_sframe_function public;
    uint32_t first_row;
};

struct __attribute__((packed, aligned(4))) rt_table_range {
    uint64_t start;
    uint32_t answer; /* a rule, RT_TABLE_REPEATING and a function, or RT_TABLE_NOTHING */
};

/*
 * All addresses, cut into ranges wherever the answer changes. Each bucket of 2^shift addresses knows its
 * first range, so a lookup compares only a few starts.
 */
struct rt_table_index {
    struct rt_table_range *ranges;
    uint32_t *buckets; /* in the same pages */
    size_t count, size;
    uint64_t low, span;
    unsigned shift;
};

#define RT_TABLE_REPEATING 0x80000000U
#define RT_TABLE_NOTHING UINT32_MAX

struct retread_sframe {
    struct retread_sframe_format format;
    RT_ARRAY(struct rt_table_function) functions;
    RT_ARRAY(struct rt_table_row) rows;
    RT_ARRAY(struct retread_sframe_rule) rules; /* a program has few different ones */
    RT_ARRAY(struct retread_sframe_omission) omissions;
    RT_ARRAY(struct rt_sframe_section) object_code; /* by address, and without their bytes */
    struct rt_map rule_by_hash;
    struct rt_table_index index;
};

/* Each of these gives false when memory runs out. Rows belong to the function that was added last. */
bool rt_table_add_function(struct retread_sframe *table, struct retread_sframe_function function);
bool rt_table_add_row(struct retread_sframe *table, uint32_t start, struct retread_sframe_rule rule);
bool rt_table_build_index(struct retread_sframe *table);

/* Takes back the functions after the first `count`. */
void rt_table_truncate(struct retread_sframe *table, size_t count);

/* Where the next function begins, if they overlap. */
uint64_t rt_table_function_end(const struct retread_sframe *table, size_t function);

/* The end of the range that holds an address, and the period of the rules within it. */
uint64_t rt_table_range_end(const struct retread_sframe *table, uint64_t address, uint32_t *period);

#endif
