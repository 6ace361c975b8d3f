/* What `latency` and `calls --slowest` share. */
#ifndef CLI_LATENCY_VIEW_H
#define CLI_LATENCY_VIEW_H

#include "decode.h"

#include <retread/latency.h>

/* For a choice of "time|instructions"; -1 if none was made. */
extern int cli_latency_weight;

/* It sets the size and the weight of the options. */
enum retread_status cli_write_latency(const struct cli_decoding *decoding,
                                      struct retread_latency_options options,
                                      enum retread_calls_format format, struct retread_error *error);

#endif
