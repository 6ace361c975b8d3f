/* Writes a comparison of calls, and single calls, for `calls --slowest` and `latency`. */
#ifndef RT_VIEWS_SLOWEST_WRITE_H
#define RT_VIEWS_SLOWEST_WRITE_H

#include "base/durations.h"
#include "base/writer.h"

#include <retread/latency.h>

struct rt_comparison_style {
    const char
        *names[RETREAD_COMPARED_SIDES]; /* such as "slowest" and "median": headings, and keys in JSON */
    bool by_time, timed;
};

/* A duration or a number of instructions. */
struct rt_time_text rt_cost_text(uint64_t cost, bool by_time);

/* One line: its cost, its number, where and when it began, and its values. */
void rt_write_measured_call(struct rt_writer *out, const struct retread_measured_call *call, bool timed);
void rt_json_measured_call(struct rt_writer *out, const char *key, const struct retread_measured_call *call,
                           bool timed);

/* The callees, the fork and the branches. Figures are means over each side's calls. */
void rt_write_comparison(struct rt_writer *out, const struct retread_comparison *comparison,
                         const struct rt_comparison_style *style);
/* The same, as keys of the open object. */
void rt_json_comparison(struct rt_writer *out, const struct retread_comparison *comparison,
                        const struct rt_comparison_style *style);

#endif
