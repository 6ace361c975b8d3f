/* A coverage's formats. */
#ifndef RT_VIEWS_COVERAGE_WRITE_H
#define RT_VIEWS_COVERAGE_WRITE_H

#include "views/coverage/sources.h"

/* Those that return a bool give false when memory runs out. */
bool rt_write_coverage_text(const struct retread_coverage *coverage, const struct rt_sources *sources,
                            FILE *stream);
bool rt_write_lcov(const struct rt_sources *sources, FILE *stream);
bool rt_write_edges(const struct retread_coverage *coverage, FILE *stream);
enum retread_status rt_write_drcov(const struct retread_coverage *coverage, FILE *stream,
                                   struct retread_error *error);

#endif
