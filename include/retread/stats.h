/* A recording in a few numbers. */
#ifndef RETREAD_STATS_H
#define RETREAD_STATS_H

#include <retread/flow.h>

#include <stdio.h>

struct retread_stats;

enum retread_stats_format { RETREAD_STATS_TEXT, RETREAD_STATS_JSON };

RETREAD_API enum retread_status retread_stats_create(struct retread_stats **stats,
                                                     struct retread_error *error);
RETREAD_API void retread_stats_destroy(struct retread_stats *stats);

/* Counts the recording's flow, and adds it. The stats need neither afterwards. */
RETREAD_API enum retread_status retread_stats_add_flow(struct retread_stats *stats,
                                                       const struct retread_recording *recording,
                                                       struct retread_flow *flow,
                                                       struct retread_error *error);

RETREAD_API enum retread_status retread_stats_write(const struct retread_stats *stats,
                                                    enum retread_stats_format format, FILE *stream,
                                                    struct retread_error *error);

#endif
