/* How a coverage is shown, by `coverage` and by `merge`. */
#ifndef CLI_COVERAGE_VIEW_H
#define CLI_COVERAGE_VIEW_H

#include "cli.h"

#include <retread/coverage.h>

/* --source, --all-sources and --fail-under. */
extern const struct cli_option cli_source_options[];

enum retread_coverage_detail cli_coverage_detail(enum retread_coverage_format format);

/* Whether the format goes with those options and the output. Returns an exit status. */
int cli_check_coverage_format(enum retread_coverage_format format);

enum retread_status cli_write_coverage(const struct retread_coverage *coverage,
                                       enum retread_coverage_format format, FILE *stream,
                                       struct retread_error *error);

/* Applies --fail-under to what was written. Takes and returns the exit status. */
int cli_check_coverage_limit(int status);

#endif
