/*
 * The call paths and lines of a run or a span. It differs from <retread/profile.h> in having both weights at
 * once, and lines without their call paths, which makes it several times quicker than the four profiles that
 * it replaces.
 */
#ifndef RT_VIEWS_REPORT_PROFILE_H
#define RT_VIEWS_REPORT_PROFILE_H

#include "views/report/names.h"
#include "views/report/paths.h"

/* Instructions in a row that have one weight. */
struct rt_weighed_code {
    struct retread_binary *binary;
    uint64_t offset;
    const struct retread_block
        *block; /* over whose instructions the weights are spread; NULL for one place */
    uint64_t self[RT_WEIGHTS];
};

struct rt_weighed_line {
    uint32_t function, line; /* the function's number in the report */
    const char *file;        /* its binary's */
    uint64_t self[RT_WEIGHTS];
};

/* A zeroed one is empty. */
struct rt_report_profile {
    bool is_timed, is_sampled;
    struct rt_weighed_paths
        paths; /* with ids of functions, and after rt_report_profile_finish(), their numbers */
    RT_ARRAY(struct rt_weighed_code) code;
    RT_ARRAY(struct rt_weighed_line) lines; /* by function, file and line */
};

struct rt_quoting {
    bool is_wanted;
    const char *folder; /* may be NULL */
};

void rt_report_profile_release(struct rt_report_profile *profile);

/* Numbers the functions. No path can then be added. False when memory runs out, here and below. */
bool rt_report_profile_finish(struct rt_report_profile *profile, struct rt_functions *functions,
                              struct rt_function_numbers *numbers);

/* Turns the code into lines. It needs the profile to be finished. */
bool rt_report_profile_find_lines(struct rt_report_profile *profile, struct rt_report_names *names);

/* The key of a weight: "instructions", "time" or "samples". NULL if the profile does not have it. */
const char *rt_report_profile_key(const struct rt_report_profile *profile, size_t weight);

/* These write "paths" and "lines", each with a member for each weight. They may run at the same time. */
void rt_report_write_paths(const struct rt_report_profile *profile, struct rt_report_output *output);
void rt_report_write_lines(const struct rt_report_profile *profile, struct rt_report_names *names,
                           struct rt_quoting quoting, struct rt_writer *json);

#endif
