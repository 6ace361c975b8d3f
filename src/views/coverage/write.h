/* A coverage's formats. */
#ifndef RT_VIEWS_COVERAGE_WRITE_H
#define RT_VIEWS_COVERAGE_WRITE_H

#include "views/coverage/sources.h"

void rt_write_coverage_text(const struct retread_coverage *coverage, const struct rt_sources *sources,
                            struct rt_writer *out);
void rt_write_coverage_json(const struct retread_coverage *coverage, const struct rt_sources *sources,
                            struct rt_writer *out);
void rt_write_lcov(const struct rt_sources *sources, struct rt_writer *out);
void rt_write_edges(const struct retread_coverage *coverage, struct rt_writer *out);
enum retread_status rt_write_drcov(const struct retread_coverage *coverage, struct rt_writer *out,
                                   struct retread_error *error);

#endif
