/* Every call on a time axis, with a track for each thread, for Perfetto and other viewers. */
#ifndef RETREAD_TIMELINE_H
#define RETREAD_TIMELINE_H

#include <retread/calls.h>

enum retread_timeline_format { RETREAD_TIMELINE_PERFETTO, RETREAD_TIMELINE_JSON };

struct retread_timeline_view {
    size_t size;
    enum retread_timeline_format format;
    uint64_t levels;                           /* of the call tree to show; 0 for all */
    uint64_t min_duration;                     /* in nanoseconds; a call that holds a marker is always kept */
    const struct retread_calls_options *calls; /* may be NULL */
};

/*
 * Rewinds the flow and writes it as it is decoded. A trace without timing packets is RETREAD_ERR_UNSUPPORTED.
 * `view` may be NULL.
 */
RETREAD_API enum retread_status retread_write_timeline(const struct retread_recording *recording,
                                                       struct retread_flow *flow,
                                                       const struct retread_timeline_view *view, FILE *stream,
                                                       struct retread_error *error);

#endif
