#include "latency_view.h"

int cli_latency_weight = -1;

enum retread_status cli_write_latency(const struct cli_decoding *decoding,
                                      struct retread_latency_options options,
                                      enum retread_calls_format format, struct retread_error *error)
{
    struct retread_latency *latency = NULL;

    options.size = sizeof options;
    options.weight = cli_latency_weight < 0 ? RETREAD_LATENCY_TIME_IF_ANY
                     : cli_latency_weight   ? RETREAD_LATENCY_INSTRUCTIONS
                                            : RETREAD_LATENCY_TIME;
    enum retread_status status = retread_latency_create(decoding->flow, &options, &latency, error)
                                     ?: retread_latency_write(latency, format, decoding->output, error);

    retread_latency_destroy(latency);
    return status;
}
