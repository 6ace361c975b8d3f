/*
 * What the timeline marks besides calls. When there are too many of a kind, those of a thread that lie close
 * together become one marker with a count, so that they still show where they were dense.
 */
#ifndef RT_VIEWS_REPORT_MARKERS_H
#define RT_VIEWS_REPORT_MARKERS_H

#include "views/report/output.h"

#include <retread/calls.h>

/* Each cause of a gap is a kind of its own, from RT_MARKER_GAP on. */
enum rt_marker_kind {
    RT_MARKER_SNAPSHOT,
    RT_MARKER_PTWRITE,
    RT_MARKER_SIGNAL,
    RT_MARKER_PAUSE,
    RT_MARKER_ARGUMENTS,
    RT_MARKER_RESULT,
    RT_MARKER_GAP,
    RT_MARKER_KINDS = RT_MARKER_GAP + 16,
};

struct rt_report_marker {
    uint64_t at, last; /* the first and the last moment that it stands for */
    uint64_t count;
    uint64_t held; /* the length of all its pauses */
    uint32_t thread;
    struct retread_location function;        /* that took or gave the values */
    uint64_t values[RETREAD_ARGUMENT_COUNT]; /* of the first; all kinds but arguments have one at most */
};

struct rt_marker_list {
    RT_ARRAY(struct rt_report_marker) markers;
    RT_ARRAY(size_t) latest; /* by thread: an index + 1, or 0 */
    unsigned shift;          /* unless it is 0, markers with the same time >> shift are one */
};

/* Zero it, then set `room` and `image`. */
struct rt_markers {
    size_t room; /* for each kind */
    const struct retread_image *image;
    struct rt_marker_list lists[RT_MARKER_KINDS];
};

/* Leaves it empty. */
void rt_markers_release(struct rt_markers *markers);

/* A thread's markers must come in order. These two give false when memory runs out. */
bool rt_markers_add(struct rt_markers *markers, enum rt_marker_kind kind,
                    const struct rt_report_marker *marker);
/* Adds the marker for a record, if it has one. */
bool rt_markers_add_record(struct rt_markers *markers, uint32_t thread, uint64_t at,
                           const struct retread_record *record);

void rt_markers_write(const struct rt_markers *markers, uint64_t origin, struct rt_writer *json);

/* "SIGSEGV", or "signal 77". */
void rt_write_signal_name(struct rt_writer *writer, int number);

#endif
