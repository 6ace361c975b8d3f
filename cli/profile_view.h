/* How a profile is shown, by `profile` and by `merge`. */
#ifndef CLI_PROFILE_VIEW_H
#define CLI_PROFILE_VIEW_H

#include "cli.h"

#include <retread/profile.h>

/* --by and --top. */
extern const struct cli_option cli_row_options[];

/* Sets the rows and, unless it is flat, the detail that the format needs. */
void cli_shape_profile(enum retread_profile_format format, struct retread_profile_options *options);

/* Whether the format goes with those options. Returns an exit status. */
int cli_check_profile_format(enum retread_profile_format format);

enum retread_status cli_write_profile(struct retread_profile *profile, enum retread_profile_format format,
                                      bool has_emulated_time, FILE *stream, struct retread_error *error);

#endif
