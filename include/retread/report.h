/* One HTML page that needs no network: a timeline, a flame graph, functions, hot lines and gaps. */
#ifndef RETREAD_REPORT_H
#define RETREAD_REPORT_H

#include <retread/stacks.h>

enum { RETREAD_REPORT_DEFAULT_CALLS = 500000, RETREAD_REPORT_MOST_CALLS = 5000000 };

enum retread_report_flag {
    RETREAD_REPORT_SOURCE = 1 << 0, /* quote the hot lines from the source files on this machine */
};

struct retread_report_options {
    size_t size;
    uint32_t flags;
    uint32_t calls;            /* the most that the timeline holds; 0 for the default */
    const char *source_folder; /* where to look for source files first; may be NULL */
};

/* Rewinds the flow, and reads it once. `options` may be NULL. */
RETREAD_API enum retread_status retread_write_report(const struct retread_recording *recording,
                                                     struct retread_flow *flow,
                                                     const struct retread_report_options *options,
                                                     FILE *stream, struct retread_error *error);

/* The same page for the remaining stacks of a sampled recording. */
RETREAD_API enum retread_status retread_write_sample_report(const struct retread_recording *recording,
                                                            struct retread_stacks *stacks,
                                                            const struct retread_report_options *options,
                                                            FILE *stream, struct retread_error *error);

#endif
