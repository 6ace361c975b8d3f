/* What `profile` and `merge` share of the profiles for optimizers. */
#ifndef CLI_PGO_VIEW_H
#define CLI_PGO_VIEW_H

#include <retread/pgo.h>

/* In the order of enum retread_pgo_format. */
#define CLI_PGO_FORMATS "llvm|gcc|bolt"

/* Writes the profile, and its warning on standard error. */
enum retread_status cli_write_pgo(const struct retread_pgo *pgo, enum retread_pgo_format format, FILE *stream,
                                  struct retread_error *error);

/* Refuses to write a binary format to a terminal. Returns an exit status. */
int cli_check_pgo_format(enum retread_pgo_format format);

#endif
