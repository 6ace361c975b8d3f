/*
 * A report is a fixed page around one JSON object, which report_page/model.js reads. Each part writes its
 * members as soon as it has them, and ends each with a comma; the functions that they refer to come last.
 */
#ifndef RT_VIEWS_REPORT_REPORT_H
#define RT_VIEWS_REPORT_REPORT_H

#include "base/interner.h"
#include "views/report/cutoff.h"

#include <retread/report.h>

struct rt_report_function {
    const char *name;
    uint32_t module;
    uint64_t longest; /* call, on the timeline's axis */
};

struct rt_report {
    const struct retread_recording *recording;
    struct retread_report_options options;
    FILE *json;
    struct rt_interner names, modules, identities;
    RT_ARRAY(struct rt_report_function) functions;
};

/* Gives a function one number for the whole report. False when memory runs out. */
bool rt_report_function(struct rt_report *report, const char *name, const char *linker_name, const char *path,
                        uint32_t *number);

/* Writes `"field":[...],` with one unsigned field of each item. */
#define RT_REPORT_COLUMN(report, array, field)                                                               \
    rt_report_column(report, #field, (array)->count ? &(array)->items->field : NULL,                         \
                     sizeof((array)->items->field), sizeof *(array)->items, (array)->count)
void rt_report_column(struct rt_report *report, const char *key, const void *first, size_t size,
                      size_t stride, size_t count);
/* Writes `"key":"text",`. */
void rt_report_text(struct rt_report *report, const char *key, const char *text);
/* Writes an item of the list of gaps. `text` describes the first of them. */
void rt_report_gap(struct rt_report *report, size_t index, const char *cause, const char *text,
                   uint64_t count);

/* One weight's call paths, and its lines. */
struct rt_report_profiles {
    enum retread_weight weight;
    struct retread_profile *paths, *lines;
};

/* Destroy them even after a failure. */
enum retread_status rt_report_profiles_create(struct rt_report_profiles *profiles, enum retread_weight weight,
                                              struct retread_error *error);
void rt_report_profiles_destroy(struct rt_report_profiles *profiles);
enum retread_status rt_report_write_profiles(struct rt_report *report,
                                             const struct rt_report_profiles *profiles,
                                             struct retread_error *error);
enum retread_status rt_report_write_lines(struct rt_report *report, struct retread_profile *profile,
                                          struct retread_error *error);

/* These write everything that comes from their input. */
enum retread_status rt_report_add_flow(struct rt_report *report, struct retread_flow *flow,
                                       struct retread_error *error);
enum retread_status rt_report_add_stacks(struct rt_report *report, struct retread_stacks *stacks,
                                         struct retread_error *error);

/* Starts the page, and gives a stream for its data; closing that ends the page. NULL when memory runs out. */
FILE *rt_report_open_page(FILE *stream);

#endif
