/*
 * The report's page, backed by the recording itself, so that it can show a trace of any size down to one
 * instruction. The library has no server: it answers the page's questions, which docs/view.md lists, as JSON.
 */
#ifndef RETREAD_VIEWER_H
#define RETREAD_VIEWER_H

#include <retread/report.h>

enum {
    RETREAD_VIEWER_DEFAULT_CALLS = 5000000,
    RETREAD_VIEWER_MOST_PIXELS = 16384,
    RETREAD_VIEWER_LONGEST_QUESTION = 1 << 20,
};

struct retread_viewer_options {
    size_t size;
    uint32_t flags;            /* enum retread_report_flag */
    uint32_t calls;            /* the most that the index holds, at 32 bytes each; 0 for the default */
    const char *source_folder; /* where to look for source files first; may be NULL */
};

struct retread_viewer;

/* It reads nothing yet. The flow must outlive the viewer. `options` may be NULL. */
RETREAD_API enum retread_status retread_viewer_open(const struct retread_recording *recording,
                                                    struct retread_flow *flow,
                                                    const struct retread_viewer_options *options,
                                                    struct retread_viewer **viewer,
                                                    struct retread_error *error);
/* No other call on it may be under way. */
RETREAD_API void retread_viewer_close(struct retread_viewer *viewer);

/* Asked every few milliseconds of long work, on the thread that started it. False ends it as cancelled. */
typedef bool retread_is_wanted(void *context);

/*
 * Reads the flow through: once for the timeline, and once more for the whole run's profiles. Meanwhile other
 * threads may ask questions, and get answers about the part that has been read. `is_wanted` may be NULL, here
 * and below.
 */
RETREAD_API enum retread_status retread_viewer_read(struct retread_viewer *viewer,
                                                    retread_is_wanted *is_wanted, void *context,
                                                    struct retread_error *error);

/*
 * Writes the answer to a question such as "calls?from=0&to=5000&width=800", or nothing if it fails. Any
 * number of threads may ask at once. The question is untrusted: an unknown one is RETREAD_ERR_NOT_FOUND, and
 * one that makes no sense for this recording is RETREAD_ERR_ARGUMENT.
 */
RETREAD_API enum retread_status retread_viewer_answer(struct retread_viewer *viewer, const char *question,
                                                      retread_is_wanted *is_wanted, void *context,
                                                      FILE *stream, struct retread_error *error);

/* Writes the page, which asks its questions at addresses relative to its own. */
RETREAD_API enum retread_status retread_viewer_write_page(FILE *stream, struct retread_error *error);

#endif
