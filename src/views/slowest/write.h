/* What the two formats of a comparison of calls share. */
#ifndef RT_VIEWS_SLOWEST_WRITE_H
#define RT_VIEWS_SLOWEST_WRITE_H

#include "views/slowest/slowest.h"

enum {
    RT_MOST_CALLEES_SHOWN = 40,
    RT_LEAST_CALLEE_SHARE = 50, /* a callee is shown if it makes one part in so many of the difference */
};

struct rt_slowest_writer {
    struct rt_comparison *comparison;
    FILE *stream;
    bool timed, emulated, out_of_memory;
    const struct rt_callee *callees[RT_MOST_CALLEES_SHOWN];
    size_t callee_count, branch_count;
};

/* An instruction, as people find it. */
struct rt_code_place {
    const char *function;
    uint64_t address; /* in its binary's own terms */
    struct retread_line line;
};

static inline const char *rt_side_name(int side)
{
    return side == RT_SLOWEST ? "slowest" : "median";
}

const char *rt_slowest_name(struct rt_slowest_writer *writer, uint32_t function);
struct rt_code_place rt_slowest_place(struct rt_slowest_writer *writer, const struct retread_block *block,
                                      uint64_t offset);
struct rt_code_place rt_slowest_branch_place(struct rt_slowest_writer *writer,
                                             const struct retread_block *block);

void rt_write_slowest_text(struct rt_slowest_writer *writer);
void rt_write_slowest_json(struct rt_slowest_writer *writer);

#endif
