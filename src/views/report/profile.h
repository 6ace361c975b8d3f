/* The functions, call paths and lines of a run or a span, by each weight that it has. */
#ifndef RT_VIEWS_REPORT_PROFILE_H
#define RT_VIEWS_REPORT_PROFILE_H

#include "symbolize/source_files.h"
#include "views/report/names.h"

#include <retread/profile.h>

struct rt_quoting {
    bool is_wanted;
    const char *folder; /* may be NULL */
};

/* A zeroed one is empty. */
struct rt_report_profiles {
    struct rt_weighed_profiles {
        enum retread_weight weight;
        struct retread_profile *paths, *lines;
    } items[2];
    size_t count;
};

/* Release them even after a failure. */
enum retread_status rt_report_profiles_add(struct rt_report_profiles *profiles, enum retread_weight weight,
                                           struct retread_error *error);
void rt_report_profiles_release(struct rt_report_profiles *profiles);

/* "instructions", "time" or "samples". */
const char *rt_weight_key(enum retread_weight weight);

/* Writes a member for each weight. */
enum retread_status rt_report_profiles_write(const struct rt_report_profiles *profiles,
                                             struct rt_report_names *names, struct rt_quoting quoting,
                                             struct rt_report_output *output, struct retread_error *error);

/* Writes "lines", "files" and "unplaced". `sources` is NULL if nothing is to be quoted. */
enum retread_status rt_report_write_lines(struct retread_profile *profile, struct rt_report_names *names,
                                          struct rt_source_files *sources, struct rt_writer *json,
                                          struct retread_error *error);

#endif
