/* Every executed instruction, one a line. */
#ifndef RETREAD_LISTING_H
#define RETREAD_LISTING_H

#include <retread/flow.h>

#include <stdio.h>

enum retread_listing_format { RETREAD_LISTING_TEXT, RETREAD_LISTING_ADDRESSES, RETREAD_LISTING_JSON };

struct retread_listing_options {
    size_t size;
    enum retread_listing_format format;
    enum retread_syntax syntax;
    bool source_lines;
    bool all_events; /* and not only gaps, snapshots, transactions and PTWRITE */
};

/* Lists what is left of the recording's flow. `options` may be NULL. */
RETREAD_API enum retread_status retread_listing_write(const struct retread_recording *recording,
                                                      struct retread_flow *flow,
                                                      const struct retread_listing_options *options,
                                                      FILE *stream, struct retread_error *error);

#endif
