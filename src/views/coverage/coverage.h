/*
 * What a coverage holds. Counts are only ever added, so the order of merging does not matter; all that is
 * not a sum, such as a line's count, is worked out when it is written. Places are file offsets.
 */
#ifndef RT_VIEWS_COVERAGE_COVERAGE_H
#define RT_VIEWS_COVERAGE_COVERAGE_H

#include <retread/coverage.h>

#include "base/interner.h"
#include "image/elf.h"
#include "views/modules/modules.h"

struct rt_covered_module;

/* Blocks may overlap. */
struct rt_covered_block {
    uint64_t offset, runs;
    uint8_t size;
};

/* A direct jump or call, or a conditional branch. */
struct rt_covered_branch {
    uint64_t offset, runs, taken;
    int32_t displacement; /* from its end */
    uint8_t length;
    uint8_t kind; /* enum retread_branch */
};

/* One target of an indirect jump or call, or that of a direct one which leaves its mapping. */
struct rt_covered_target {
    uint64_t offset, runs;
    const struct rt_covered_module *module; /* NULL if nothing was mapped there; `to` is then an address */
    uint64_t to;
    uint8_t kind; /* enum retread_branch */
};

struct rt_source_place {
    uint64_t offset;
    const char *file; /* NULL if it is not known */
    uint32_t line;
};

/* A function's first piece of code, a cold part of it, or another compilation of a JIT function. */
struct rt_outlined_part {
    struct rt_source_place start;
    uint64_t size;
    const char *linker_name;  /* of the function */
    const char *qualifier;    /* see rt_identity_qualifier() */
    const char *folded_names; /* see rt_write_folded_names() */
    uint32_t owner;           /* the index of the function's first part */
    bool is_entry;            /* calls of the function arrive at its start */
};

/* What could have run. It depends only on the file, so it is the same in every recording. Each array is in
 * order of offset. */
struct rt_outline {
    const char
        *path; /* of the copy that it was read from, and that names functions without a symbol; or NULL */
    bool joins_namesakes; /* it is from a shard of version 1 */
    RT_ARRAY(struct rt_outlined_part) parts;
    RT_ARRAY(struct rt_source_place) statements;
    RT_ARRAY(struct rt_source_place) conditionals;
};

struct rt_covered_module {
    const char *path;
    const char *build_id; /* in hex; may be empty */
    uint32_t checksum;    /* of the file, if it has no build id */
    RT_ARRAY(struct rt_segment) segments;
    /* Once sorted, each is in order of offset and has no two items for the same thing. */
    RT_ARRAY(struct rt_covered_block) blocks; /* empty if the module is only the target of an edge */
    RT_ARRAY(struct rt_covered_branch) branches;
    RT_ARRAY(struct rt_covered_target) targets;
    struct rt_outline outline;
};

struct rt_wanted_module {
    const char *name;
    bool ran; /* its module may be shown under the path of another copy */
};

struct retread_coverage {
    enum retread_coverage_detail detail;
    RT_ARRAY(struct rt_wanted_module) wanted;     /* in order and each once; none for all */
    RT_ARRAY(struct rt_covered_module *) modules; /* once sorted, in order of path and build id */
    uint64_t gaps;                                /* in the traces; code may have run in them */
    bool is_excerpt;   /* a trace starts late or ends early, or some threads or times were left out */
    bool is_one_shard; /* of several */
    struct rt_map by_identity;
    struct rt_interner texts; /* every string is from here, so equal ones are the same pointer */
};

/* Whether code that the traces do not show is known not to have run. */
static inline bool rt_coverage_is_complete(const struct retread_coverage *coverage)
{
    return !coverage->gaps && !coverage->is_excerpt && !coverage->is_one_shard;
}

/* The one copy of a text. NULL when memory runs out, here and below. */
const char *rt_coverage_text(struct retread_coverage *coverage, const char *text);
/* Finds or adds the module with this path, build id and checksum. */
struct rt_covered_module *rt_coverage_module(struct retread_coverage *coverage,
                                             const struct rt_covered_module *like);
/* Sorts what was appended, and adds up what is there twice. */
void rt_coverage_sort(struct retread_coverage *coverage);

/* Reads the module's outline from its binary. False when memory runs out. */
bool rt_outline_read(struct retread_coverage *coverage, struct rt_outline *outline,
                     struct retread_binary *binary);

/* The address that the file itself gives to an offset; without one, the offset. */
static inline uint64_t rt_covered_address(const struct rt_covered_module *module, uint64_t offset)
{
    RT_EACH (segment, &module->segments)
        if (offset - segment->offset < segment->size)
            return segment->address + (offset - segment->offset);
    return offset;
}

/* How often the instruction at the offset ran. */
uint64_t rt_covered_runs(const struct rt_covered_module *module, uint64_t offset);
/* How often a conditional branch is known not to have been taken. */
uint64_t rt_covered_not_taken(const struct rt_covered_module *module, const struct rt_covered_branch *branch);

#endif
